package snowflake

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// positionsPart is the number under which positions are loaded.
const positionsPart = -1

func (d *dialect) ScanPositions(ctx context.Context, table, reader string, _ []tables.PositionKey) (stored []tables.StoredPosition, err error) {
	sql := "select * from " + table
	if reader != tables.AllReaders {
		sql += ` where "READER" in ('', ` + tables.Literal(reader) + ")"
	}
	found, err := d.session.Query(ctx, sql)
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

// swapCells name the cells of a loaded swap: the key, the new values, and the old ones or nulls. Only the first four are text.
var swapCells = strings.Fields("reader writer source source_id part new_epoch new_offset new_row new_messages old_epoch old_offset old_row old_messages")

// addSwaps writes a line for each swap.
func addSwaps(swaps []tables.Swap, out *lines) {
	for _, s := range swaps {
		texts, values := []string{s.Key.Group, s.Key.Output, s.Key.Source.Name, s.Key.Source.ID, fmt.Sprint(s.Key.Source.Partition)}, s.New[:]
		if s.Old != nil {
			values = append(values, s.Old[:]...)
		}
		for _, n := range values {
			texts = append(texts, strconv.FormatInt(n, 10))
		}
		cells := make([][]byte, len(swapCells))
		for i, text := range texts {
			cells[i], _ = jsontext.AppendQuote(nil, text) // a config's and Kafka's names are UTF-8
		}
		out.add(positionsPart, []byte{upsert}, cells)
	}
}

// swapPositions stores the loaded positions where the stored ones are as we read them. It
// comes last: its lock is then short, and its rows are there only if the
// transaction that loaded them still is.
func (d *dialect) swapPositions(ctx context.Context, table string, keys int) error {
	var cells []string
	for i, name := range swapCells {
		cell := cellText(i)
		if i >= 4 {
			cell += "::number(38,0)"
		}
		cells = append(cells, cell+" as "+name)
	}
	changed, err := d.session.Exec(ctx, fmt.Sprintf(`merge into %s as t using (select %s from %s) as s
on t."READER" = s.reader and t."OUTPUT" = s.writer and t."SOURCE" = s.source and t."SOURCE_ID" = s.source_id and t."PARTITION" = s.part
when matched and t."EPOCH" = s.old_epoch and t."OFFSET" = s.old_offset and t."ROW" = s.old_row and t."MESSAGES" = s.old_messages
  then update set "EPOCH" = s.new_epoch, "OFFSET" = s.new_offset, "ROW" = s.new_row, "MESSAGES" = s.new_messages, "FORMAT" = %[4]d, "UPDATED_AT" = current_timestamp()
when not matched and s.old_epoch is null
  then insert ("READER", "OUTPUT", "SOURCE", "SOURCE_ID", "PARTITION", "EPOCH", "OFFSET", "ROW", "MESSAGES", "FORMAT", "UPDATED_AT")
  values (s.reader, s.writer, s.source, s.source_id, s.part, s.new_epoch, s.new_offset, s.new_row, s.new_messages, %[4]d, current_timestamp())`,
		table, strings.Join(cells, ", "), d.loaded(positionsPart), tables.PositionsFormat))
	if err != nil { // not wrapped, as it is never a bad message
		return fmt.Errorf("writing the positions table, %s: %s", table, err.Error())
	} else if changed < int64(keys) {
		return tables.ErrPositionsMoved
	}
	return nil
}
