package tables

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/model/message"
)

// A source table that needs an operator has a metadata row, with its checksum and the cause in column output, and its state in row.
const stoppedInfix = " #stopped "

const (
	resumed = iota
	// A table that differs still gets its changes.
	differs
	stopped
)

func (d *Dedup) stopRow(source dedup.Key, table uint32, skip bool, text string) (PositionKey, PositionValues) {
	state := int64(differs)
	if skip {
		state = stopped
	}
	const maxText = 1200 // a key must fit in an index
	text = strings.ToValidUTF8(text[:min(len(text), maxText)], "")
	return PositionKey{fmt.Sprintf("%s%s%d %s", d.Output, stoppedInfix, table, text), allPartitions(source)}, PositionValues{0, metadataOffset, state, 0}
}

// stoppedTables are those rows, as they were last read or written.
type stoppedTables struct {
	res  *service.Resources
	rows map[PositionKey]stoppedTable
}

type stoppedTable struct {
	table uint32
	skip  bool
	slot  *health.Slot
}

// update takes a row of the positions table, and reports whether it was one of these.
func (s *stoppedTables) update(d *Dedup, key PositionKey, values PositionValues) bool {
	rest, ours := strings.CutPrefix(key.Output, d.Output+stoppedInfix)
	if !ours {
		return false
	}
	checksum, text, _ := strings.Cut(rest, " ")
	table, _ := strconv.ParseUint(checksum, 10, 32)
	old, known := s.rows[key]
	switch {
	case values[2] == resumed && known:
		old.slot.Clear()
		delete(s.rows, key)
	case values[2] != resumed && !known:
		s.rows[key] = stoppedTable{uint32(table), values[2] == stopped, health.NewSlot(s.res)}
		s.rows[key].slot.Set("", fmt.Errorf("table %s. Then run `foz resync` for that table, with the config of its CDC input", text))
	}
	return true
}

// load takes all of a reader's rows.
func (s *stoppedTables) load(d *Dedup, reader string, rows PositionRows) {
	for key := range s.rows {
		if key.Group == reader {
			s.update(d, key, rows[key])
		}
	}
	for key, values := range rows {
		s.update(d, key, values)
	}
}

// of lists the rows of a source table.
func (s *stoppedTables) of(source dedup.Key, table uint32) (keys []PositionKey) {
	for key, t := range s.rows {
		if t.table == table && key.Key == allPartitions(source) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *stoppedTables) skips(o *message.Origin) bool {
	if len(s.rows) == 0 || o.Stamp.Log == "" {
		return false
	}
	source, _ := dedup.KeyOf(o)
	return slices.ContainsFunc(s.of(source, o.Table), func(key PositionKey) bool { return s.rows[key].skip })
}

func (s *stoppedTables) close() {
	for _, t := range s.rows {
		t.slot.Abandon()
	}
}
