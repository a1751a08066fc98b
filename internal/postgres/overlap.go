package postgres

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/foz-stream/foz/internal/change"
)

// errNotAtHand means that an event can't be bound without the server, which is busy.
var errNotAtHand = errors.New("an event needs a look at the catalog")

// overlap binds and plans each chunk of a batch while the server applies the one
// before. It gives up at anything unusual, and returns the rows bound so far.
func (w *Writer) overlap(ctx context.Context, b batch) (_ []row, err error) {
	plans := make(chan []step, 4)
	var stop, gaveUp atomic.Bool
	w.startBinding()
	go func() {
		defer close(plans)
		for size := w.planner.firstChunk; len(w.rows) < len(b.msgs) && !stop.Load(); {
			start := len(w.rows)
			if w.bind(ctx, b.first(min(start+size, len(b.msgs))), w.bindKnown) != nil {
				gaveUp.Store(true)
				return
			}
			chunk := w.rows[start:]
			plans <- w.planner.plan(chunk)
			size = min(2*size, w.planner.lastChunk) * max(len(tablesOf(chunk))/2, 1) // each table costs statements
		}
	}()
	for steps := range plans {
		if err == nil && !gaveUp.Load() {
			_, err = w.run(ctx, steps)
			stop.Store(err != nil)
		}
	}
	if err == nil && gaveUp.Load() {
		err = errNotAtHand
	}
	return w.rows, err
}

// bindKnown is bindEvent for when the connection is in use.
func (w *Writer) bindKnown(_ context.Context, e *change.Event) (row, error) {
	t := w.catalog.byName[tableName{e.Schema, e.Table}]
	if t == nil {
		return row{}, errNotAtHand
	}
	l, err := w.layoutOf(t, e)
	if err != nil || l.needsColumns(e) {
		return row{}, errNotAtHand
	}
	return w.encode(l, e, func(*column, []byte, []byte) (bool, error) { return false, errNotAtHand })
}
