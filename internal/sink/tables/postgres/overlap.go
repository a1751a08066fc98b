package postgres

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// errNotAtHand means that an event can't be bound without the server, which is busy.
var errNotAtHand = errors.New("an event needs a look at the catalog")

// overlap commits a batch, binding and planning each chunk while the server applies
// those before. It gives up at anything unusual.
func (w *Writer) overlap(ctx context.Context, b batch) error {
	plans := make(chan []step, 64)
	var stop, gaveUp atomic.Bool
	w.startBinding()
	home := w.positions.oid // the transaction reads it again meanwhile
	bindKnown := func(_ context.Context, m *service.Message, e *change.Event) (row, error) {
		return w.bindKnown(m, e, home)
	}
	go func() {
		defer close(plans)
		for size := w.planner.firstChunk; len(w.rows) < len(b.msgs) && !stop.Load(); {
			start := len(w.rows)
			if w.bind(ctx, b.first(min(start+size, len(b.msgs))), bindKnown) != nil {
				gaveUp.Store(true)
				return
			}
			chunk := w.rows[start:]
			steps := w.planner.plan(chunk)
			if len(steps) != 1 || steps[0].copy == nil { // a COPY goes on, so its chunks cost nothing
				size = min(2*size, w.planner.lastChunk) * max(len(tablesOf(chunk))/2, 1) // each table costs statements
			}
			plans <- steps
		}
	}()

	xid, err := w.begin(ctx, b)
	begun := err == nil
	for feed := (&copyFeed{plans: plans}); err == nil && !gaveUp.Load() && feed.advance(); {
		_, err = w.run(ctx, feed.take())
	}
	stop.Store(true)
	for range plans { //nolint:revive // until binding has ended
	}
	if !begun {
		return err
	}
	if err == nil && gaveUp.Load() {
		err = errNotAtHand
	}
	return w.finish(ctx, b, xid, w.rows, err)
}

// copyFeed hands out plans, and lets a COPY go on into those of the next chunks.
type copyFeed struct {
	plans <-chan []step
	next  []step
	// The COPY that is running.
	statement *statement
	rows      io.Reader
}

// advance waits until there is a next step, or reports that none will come.
func (f *copyFeed) advance() bool {
	for open := true; len(f.next) == 0 && open; {
		f.next, open = <-f.plans
	}
	return len(f.next) > 0
}

func (f *copyFeed) take() (steps []step) {
	steps, f.next = f.next, nil
	if last := &steps[len(steps)-1]; last.copy != nil {
		f.statement, f.rows, last.copy = last.statement, last.copy, f
	}
	return steps
}

func (f *copyFeed) Read(p []byte) (int, error) {
	n, err := f.rows.Read(p)
	if err == io.EOF && f.advance() && f.next[0].statement == f.statement {
		f.rows, f.next = f.next[0].copy, f.next[1:]
		return f.rows.Read(p)
	}
	return n, err
}

// bindKnown is bindEvent for when the connection is in use.
func (w *Writer) bindKnown(m *service.Message, e *change.Event, home uint32) (row, error) {
	t := w.catalog.byName[tableName{e.Schema, e.Table}]
	if t == nil || !w.ledger.Admitted(m, e, tables.Located{Home: int64(home), ID: int64(t.oid)}) {
		return row{}, errNotAtHand
	}
	l, err := w.layoutOf(t, e)
	if err != nil || l.needsColumns(e) {
		return row{}, errNotAtHand
	}
	return w.encode(l, e, func(*column, []byte, []byte) (bool, error) { return false, errNotAtHand })
}
