package snowflake

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// The columns of the positions table: a row's key, and its values.
var (
	keyColumns   = []string{"READER", "OUTPUT", "SOURCE", "SOURCE_ID", "PARTITION"}
	valueColumns = []string{"EPOCH", "OFFSET", "ROW", "MESSAGES"}
)

const positionsColumns = `(
  "READER" varchar, "OUTPUT" varchar, "SOURCE" varchar, "SOURCE_ID" varchar, "PARTITION" number(38,0),
  "EPOCH" number(38,0) not null, "OFFSET" number(38,0) not null, "ROW" number(38,0) not null, "MESSAGES" number(38,0) not null,
  "FORMAT" number(38,0) not null, "UPDATED_AT" timestamp_ltz not null,
  primary key ("READER", "OUTPUT", "SOURCE", "SOURCE_ID", "PARTITION"))`

// positionsPart is the number under which positions are loaded.
const positionsPart = -1

func (d *dialect) OpenPositions(ctx context.Context, create bool) (sql string, oid int64, err error) {
	if d.positions != "" {
		return d.positions, 0, nil
	}
	name, err := d.search(ctx, "tables", d.conf.Positions.Table, "schema "+tables.Quote(d.workSchema))
	if err == nil && name == "" {
		if !create {
			return "", 0, nil
		}
		name = naming.Fold(d.conf.Positions.Table)
		_, err = d.session.Exec(ctx, "create table if not exists "+tables.Quote(d.workSchema, name)+" "+positionsColumns+" "+noCollation)
	}
	if err != nil { // not wrapped, as it is never a bad message
		return "", 0, fmt.Errorf("creating the positions table in schema %s: %s: grant the privilege, or set positions_table to a schema.table that this role may create",
			d.workSchema, err.Error())
	}
	d.positions = tables.Quote(d.workSchema, name)
	return d.positions, 0, nil
}

func (d *dialect) ScanPositions(ctx context.Context, reader string, _ []tables.PositionKey) (stored []tables.StoredPosition, err error) {
	found, err := d.session.Query(ctx, "select * from "+d.positions+` where "READER" in ('', `+literal(reader)+")")
	for _, r := range found {
		readable := true
		number := func(name string) int64 {
			n, err := strconv.ParseInt(r[name], 10, 64)
			readable = readable && err == nil
			return n
		}
		source := message.Source{Name: r["SOURCE"], ID: r["SOURCE_ID"], Partition: int32(number("PARTITION"))}
		row := tables.StoredPosition{
			Key:    tables.PositionKey{Output: r["OUTPUT"], Key: dedup.Key{Group: r["READER"], Source: source}},
			Values: tables.PositionValues{number("EPOCH"), number("OFFSET"), number("ROW"), number("MESSAGES")},
			Format: int(number("FORMAT")),
		}
		if !readable { // no release so far writes such a row
			row.Format = max(row.Format, tables.PositionsFormat+1)
		}
		stored = append(stored, row)
	}
	return stored, err
}

// addSwaps writes a line for each row: its key, its new values, and the old ones or nulls.
func addSwaps(swaps []tables.Swap, out *lines) {
	for _, s := range swaps {
		texts, values := []string{s.Key.Group, s.Key.Output, s.Key.Source.Name, s.Key.Source.ID, fmt.Sprint(s.Key.Source.Partition)}, s.New[:]
		if s.Old != nil {
			values = append(values, s.Old[:]...)
		}
		for _, n := range values {
			texts = append(texts, strconv.FormatInt(n, 10))
		}
		cells := make([][]byte, len(keyColumns)+2*len(valueColumns))
		for i, text := range texts {
			cells[i], _ = jsontext.AppendQuote(nil, text) // a config's and Kafka's names are UTF-8
		}
		out.add(positionsPart, []byte{upsert}, cells)
	}
}

// swapPositions stores the loaded positions where the stored ones are as we read them. It
// comes last: its lock is then short, and its rows are there only if the
// transaction that loaded them still is.
func (d *dialect) swapPositions(ctx context.Context, keys int) error {
	number := parseType("NUMBER(38,0)")
	var source, same, unmoved, set, names, values []string
	for i, name := range slices.Concat(keyColumns, valueColumns) {
		cell := cellText(i)
		if i >= len(keyColumns)-1 {
			cell = number.from(cell)
		}
		name, value := tables.Quote(name), fmt.Sprint("s.c", i)
		source, names, values = append(source, fmt.Sprint(cell, " as c", i)), append(names, name), append(values, value)
		if i < len(keyColumns) {
			same = append(same, "t."+name+" = "+value)
			continue
		}
		source = append(source, fmt.Sprint(number.from(cellText(i+len(valueColumns))), " as was", i))
		unmoved, set = append(unmoved, fmt.Sprint("t.", name, " = s.was", i)), append(set, name+" = "+value)
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	changed, err := d.session.Exec(ctx, fmt.Sprintf(`merge into %s as t using (select %s from %s) as s on %s
when matched and %s then update set %s, "FORMAT" = %[7]d, "UPDATED_AT" = current_timestamp()
when not matched and s.was%d is null then insert (%s, "FORMAT", "UPDATED_AT") values (%s, %[7]d, current_timestamp())`,
		d.positions, list(source), d.loaded(positionsPart), strings.Join(same, " and "), strings.Join(unmoved, " and "), list(set),
		tables.PositionsFormat, len(keyColumns), list(names), list(values)))
	if err != nil { // not wrapped, as it is never a bad message
		return fmt.Errorf("writing the positions table, %s: %s", d.positions, err.Error())
	} else if changed < int64(keys) {
		return tables.ErrPositionsMoved
	}
	return nil
}
