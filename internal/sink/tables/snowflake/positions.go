package snowflake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// The columns of the positions table: a row's key, and its mark.
var (
	keyColumns  = []string{"READER", "OUTPUT", "SOURCE", "SOURCE_ID", "PARTITION"}
	markColumns = []string{"EPOCH", "OFFSET", "ROW", "MESSAGES"}
)

const positionsColumns = `(
  "READER" varchar, "OUTPUT" varchar, "SOURCE" varchar, "SOURCE_ID" varchar, "PARTITION" number(38,0),
  "EPOCH" number(38,0) not null, "OFFSET" number(38,0) not null, "ROW" number(38,0) not null, "MESSAGES" number(38,0) not null,
  "FORMAT" number(38,0) not null, "UPDATED_AT" timestamp_ltz not null,
  primary key ("READER", "OUTPUT", "SOURCE", "SOURCE_ID", "PARTITION"))`

// positionsPart is the number under which marks are loaded.
const positionsPart = -1

// errOvertaken means that the marks are not as we read them, or that the transaction was aborted.
var errOvertaken = errors.New("another consumer has written the same partition meanwhile")

// findPositions reports whether the table exists, which with create it then does.
func (w *Writer) findPositions(ctx context.Context, create bool) (found bool, err error) {
	if w.positions != "" {
		return true, nil
	}
	name, err := w.search(ctx, "tables", w.conf.Positions.Table, "schema "+quote(w.home))
	if err == nil && name == "" {
		if !create {
			return false, nil
		}
		name = naming.Fold(w.conf.Positions.Table)
		_, err = w.session.Exec(ctx, "create table if not exists "+quote(w.home, name)+" "+positionsColumns+" "+noCollation)
	}
	if err != nil { // not wrapped: it is never a message's own fault
		return false, fmt.Errorf("creating the table of positions in schema %s: %s: allow it, or set positions_table to a schema.table that this role may create",
			w.home, err.Error())
	}
	w.positions = quote(w.home, name)
	return true, nil
}

// readPositions brings our copy of a reader's rows up to date, and returns them; nil if there is no table.
func (w *Writer) readPositions(ctx context.Context, reader string, create bool) (tables.Rows, error) {
	if found, err := w.findPositions(ctx, create); !found {
		return nil, err
	}
	found, err := w.session.Query(ctx, "select * from "+w.positions+` where "READER" in ('', `+literal(reader)+")")
	if err != nil {
		return nil, fmt.Errorf("reading the table of positions, %s: %w", w.positions, err)
	}
	rows := tables.Rows{}
	for _, r := range found {
		number := func(name string) int64 {
			n, bad := strconv.ParseInt(r[name], 10, 64)
			err = errors.Join(err, bad)
			return n
		}
		key := tables.RowKey{Output: r["OUTPUT"], Key: dedup.Key{
			Group: r["READER"], Source: message.Source{Name: r["SOURCE"], ID: r["SOURCE_ID"], Partition: int32(number("PARTITION"))},
		}}
		numbers := tables.Numbers{number("EPOCH"), number("OFFSET"), number("ROW"), number("MESSAGES")}
		if format := number("FORMAT"); err == nil && format <= tables.PositionsFormat {
			rows[key] = numbers
		} else if w.conf.Fence.Owns(key) {
			return nil, fmt.Errorf("the table of positions, %s, has a row of format %d; this release of Foz reads up to %d", w.positions, format, tables.PositionsFormat)
		}
		err = nil
	}
	w.rows[reader] = rows
	return rows, nil
}

// readMarks reads the rows of readers that are new to the session. Our copy of the
// others may be old, which advance finds out.
func (w *Writer) readMarks(ctx context.Context, keys []dedup.Key) (dedup.StoredOffsets, error) {
	stored := tables.Rows{}
	for _, key := range w.ledger.RowKeys(keys) {
		if w.rows[key.Group] == nil {
			if rows, err := w.readPositions(ctx, key.Group, !w.ledger.Identified()); err != nil {
				return nil, err
			} else if rows == nil {
				return nil, w.ledger.Lost(keys)
			}
		}
		if numbers, ok := w.rows[key.Group][key]; ok {
			stored[key] = numbers
		}
	}
	return w.ledger.Observe(keys, stored)
}

// keep adds rows that were committed to our copy.
func (w *Writer) keep(rows tables.Rows) {
	for key, numbers := range rows {
		if known := w.rows[key.Group]; known != nil {
			known[key] = numbers
		}
	}
}

// nextPositions has every key of the batch, as even one that stays where it is must be checked.
func (w *Writer) nextPositions(b batch) tables.Rows {
	if w.conf.Fence == nil {
		return nil
	}
	next := w.conf.Fence.Tracker.After(b.msgs).Beyond(b.stored)
	rows := w.ledger.RowsFor(b.msgs, next)
	for _, key := range dedup.Keys(b.msgs) {
		if _, moves := next[key]; moves {
			continue
		}
		mark, ok := b.stored[key]
		if !ok {
			mark.Epoch = -1 // it covers nothing
		}
		rows[tables.RowKey{Output: w.conf.Fence.Output, Key: key}] = tables.NumbersOf(mark)
	}
	maps.Copy(rows, w.ledger.Claims(b.msgs))
	return rows
}

// addPositions writes a line for each row: its key, its next numbers, and the stored ones or nulls.
func (w *Writer) addPositions(next tables.Rows, out *lines) {
	for key, numbers := range next {
		texts, all := []string{key.Group, key.Output, key.Source.Name, key.Source.ID, fmt.Sprint(key.Source.Partition)}, numbers[:]
		if stored, ok := w.rows[key.Group][key]; ok {
			all = append(all, stored[:]...)
		}
		for _, n := range all {
			texts = append(texts, strconv.FormatInt(n, 10))
		}
		cells := make([][]byte, len(keyColumns)+2*len(markColumns))
		for i, text := range texts {
			cells[i], _ = jsontext.AppendQuote(nil, text) // a config's and Kafka's names are UTF-8
		}
		out.add(positionsPart, []byte{upsert}, cells)
	}
}

// advance stores the loaded marks where the stored ones are as we read them. It
// comes last: its lock is then short, and its rows are there only if the
// transaction that loaded them still is.
func (w *Writer) advance(ctx context.Context, keys int) error {
	number := parseType("NUMBER(38,0)")
	var source, same, unmoved, set, names, values []string
	for i, name := range slices.Concat(keyColumns, markColumns) {
		cell := cellText(i)
		if i >= len(keyColumns)-1 {
			cell = number.from(cell)
		}
		name, value := quote(name), fmt.Sprint("s.c", i)
		source, names, values = append(source, fmt.Sprint(cell, " as c", i)), append(names, name), append(values, value)
		if i < len(keyColumns) {
			same = append(same, "t."+name+" = "+value)
			continue
		}
		source = append(source, fmt.Sprint(number.from(cellText(i+len(markColumns))), " as was", i))
		unmoved, set = append(unmoved, fmt.Sprint("t.", name, " = s.was", i)), append(set, name+" = "+value)
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	changed, err := w.session.Exec(ctx, fmt.Sprintf(`merge into %s as t using (select %s from %s) as s on %s
when matched and %s then update set %s, "FORMAT" = %[7]d, "UPDATED_AT" = current_timestamp()
when not matched and s.was%d is null then insert (%s, "FORMAT", "UPDATED_AT") values (%s, %[7]d, current_timestamp())`,
		w.positions, list(source), w.loaded(positionsPart), strings.Join(same, " and "), strings.Join(unmoved, " and "), list(set),
		tables.PositionsFormat, len(keyColumns), list(names), list(values)))
	if err != nil { // not wrapped: it is never a message's own fault
		return fmt.Errorf("writing the table of positions, %s: %s", w.positions, err.Error())
	} else if changed < int64(keys) {
		return errOvertaken
	}
	return nil
}
