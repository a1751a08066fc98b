package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/app/offline"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/model/redact"
	"github.com/foz-stream/foz/internal/sink/tables"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// batchRows is how many rows go through the processors at a time.
const batchRows = 1000

// expected is a row that a target should have, or should not.
type expected struct {
	// from indexes the source row.
	from   int
	target *target
	key    string
	// hashes is "" for a delete, and with a refusal, which is why the output would not take the row.
	hashes, refusal string
	// values is nil unless they are wanted.
	values []*string
}

func (e *expected) isDelete() bool { return e.hashes == "" && e.refusal == "" }

// route gives what each table output would get for a batch of the source's events, and the processors' dead letters.
func (c *Check) route(ctx context.Context, batch service.MessageBatch) (map[*offline.Output]service.MessageBatch, service.MessageBatch, error) {
	first, err := c.publisher.Process(ctx, "", batch)
	if err != nil || c.consumer == nil {
		return first.Sent, first.Dead, err
	}
	var records service.MessageBatch
	for _, out := range c.publisher.Outputs {
		conf, publishes := c.publishes[out]
		for _, m := range first.Sent[out] {
			if !publishes {
				break
			}
			record, err := conf.Record(m)
			if err = cmp.Or(m.GetError(), err); err != nil { // the publisher would not write it
				m.SetError(err)
				first.Sent[nil] = append(first.Sent[nil], m)
			} else if c.topics.Reads(record.Topic) {
				read, _ := c.topics.Message(record, message.OriginOf(m).Serial) // it has no stamp
				records = append(records, read)
			}
		}
	}
	second := offline.Result{Sent: map[*offline.Output]service.MessageBatch{}}
	if len(records) > 0 {
		second, err = c.consumer.Process(ctx, "", records)
	}
	second.Sent[nil] = first.Sent[nil]
	return second.Sent, append(first.Dead, second.Dead...), err
}

// expect works out what the targets should have for some of a source's rows, and counts those that a function sends to the dead letters.
func (c *Check) expect(ctx context.Context, s *source, rows []cdc.ReadRow, withValues bool) (all []expected, dead int, err error) {
	for first := 0; first < len(rows); first += batchRows {
		part := rows[first:min(first+batchRows, len(rows))]
		sent, letters, err := c.route(ctx, c.db.Messages(s.ReadTable, part))
		if err != nil {
			return nil, 0, err
		}
		for _, m := range letters {
			if cause := message.Meta(m, message.HeaderError); cause == "" { // the function has chosen to leave it out
				dead++
			} else {
				all = c.appendLost(all, s, c.outputs[0], rows, first+int(message.OriginOf(m).Serial), processorError{errors.New(cause)})
			}
		}
		for _, m := range sent[nil] {
			all = c.appendLost(all, s, c.outputs[0], rows, first+int(message.OriginOf(m).Serial), processorError{m.GetError()})
		}
		for _, out := range c.outputs {
			msgs := sent[out.Output]
			bound, err := out.Tables.Bind(ctx, msgs)
			if err != nil {
				return nil, 0, fmt.Errorf("the target: %w", err)
			}
			for i := range bound {
				from := first + int(message.OriginOf(msgs[i]).Serial)
				if b := &bound[i]; b.Refusal != nil && msgs[i].GetError() != nil {
					b.Refusal = processorError{b.Refusal}
				}
				if all, err = c.appendExpected(all, s, out, rows, from, &bound[i], withValues); err != nil {
					return nil, 0, err
				}
			}
		}
	}
	return all, dead, nil
}

// processorError may quote a value that the processor was to mask.
type processorError struct{ error }

func (c *Check) refusal(cause error) string {
	if errors.As(cause, new(processorError)) && !c.ShowValues {
		return "a processor fails on it, and --show-values says why"
	}
	return redact.Error(cause)
}

// appendLost adds a row that would reach no table. A delete that fails has only been made up to find a key.
func (c *Check) appendLost(all []expected, s *source, out *output, rows []cdc.ReadRow, from int, cause error) []expected {
	if rows[from].Absent {
		return all
	}
	key := cmp.Or(string(rows[from].ID), fmt.Sprint(rawHash(&rows[from])))
	return append(all, expected{from: from, target: c.targetOf(s, out, nil), key: key, refusal: c.refusal(cause)})
}

var errKeysDiffer = errors.New("its events name different columns as their key, so Foz can't pair its rows")

func (c *Check) appendExpected(all []expected, s *source, out *output, rows []cdc.ReadRow, from int, b *tables.Bound, withValues bool) ([]expected, error) {
	switch {
	case b.Refusal != nil && (b.Cells == nil || rows[from].Absent):
		return c.appendLost(all, s, out, rows, from, b.Refusal), nil
	case b.View == nil || b.Op == change.Truncate || !b.View.Exists() && !b.Op.IsUpsert():
		return all, nil
	}
	t := c.targetOf(s, out, b.View)
	e := expected{from: from, target: t}
	if !b.View.Exists() {
		e.refusal = "the table is missing"
		return append(all, e), nil
	}
	if !t.keyed {
		t.setKey(b.Columns, b.Keys, !c.untouched())
	} else if !slices.Equal(t.key, b.Columns[:b.Keys]) {
		return nil, fmt.Errorf("table %s: %w", b.View.Label, errKeysDiffer)
	}
	for _, column := range b.Lacks {
		c.lack(t, column)
	}
	var room [512]byte
	hashes := t.appendRow(room[:0], b.Columns[:len(b.Cells)], b.Cells)
	if t.keyless() && b.Op.IsUpsert() {
		if err := t.complete(hashes); err != nil {
			return nil, fmt.Errorf("table %s: %w", b.View.Label, err)
		}
	}
	both := t.appendKey(hashes, b.Cells, leading[:b.Keys], hashes)
	text := string(both)
	if e.key = text[len(hashes):]; b.Refusal != nil {
		e.refusal = c.refusal(b.Refusal)
	} else if b.Op.IsUpsert() {
		e.hashes = text[:len(hashes)]
	}
	if withValues {
		e.values = t.values(b.Columns, b.Cells)
	}
	// Of a row's results for one key, the later is written over the earlier.
	for i := len(all) - 1; i >= 0 && all[i].from == from && !t.keyless(); i-- {
		if all[i].target == t && all[i].key == e.key {
			all[i] = all[i].followedBy(e)
			return all, nil
		}
	}
	return append(all, e), nil
}

// leading indexes the cells of a key that come first.
var leading = indexes(change.MaxColumns)

func (e expected) followedBy(later expected) expected {
	if e.hashes == "" || later.hashes == "" {
		return later
	}
	merged := []byte(later.hashes)
	for i := range len(merged) / hashSize {
		if hashAt(later.hashes, i) == unset {
			copy(merged[hashSize*i:], hashAt(e.hashes, i))
		}
	}
	later.hashes = string(merged)
	return later
}

// values gives the text of a row's cells, by column.
func (t *target) values(columns []int, cells [][]byte) []*string {
	texts := make([]*string, len(t.ignored))
	for n, cell := range cells {
		if cell != nil {
			texts[columns[n]] = new(t.view.Text(columns[n], cell))
		}
	}
	return texts
}
