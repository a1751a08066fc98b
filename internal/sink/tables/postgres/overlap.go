package postgres

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/foz-stream/foz/internal/sink/tables"
)

// Overlap binds and plans each chunk of a batch while the server applies those before it.
// It gives up at anything unusual.
func (d *dialect) Overlap(ctx context.Context, b *batch) error {
	if d.planner.nextBatch(); len(b.Messages) <= d.planner.firstChunk {
		return tables.ErrNoOverlap
	}
	err := d.applyInChunks(ctx, b)
	if d.refused(err) { // Apply finds out why
		return tables.ErrNoOverlap
	}
	return err
}

func (d *dialect) applyInChunks(ctx context.Context, b *batch) error {
	plans := make(chan []step, 64)
	var stop, gaveUp atomic.Bool
	d.overlapping = true
	defer func() { d.overlapping = false }()
	go func() {
		defer close(plans)
		for size := d.planner.firstChunk; len(b.Rows) < len(b.Messages) && !stop.Load(); {
			start := len(b.Rows)
			if !b.BindCached(ctx, min(start+size, len(b.Messages))) {
				gaveUp.Store(true)
				return
			}
			chunk := b.Rows[start:]
			steps := d.planner.plan(chunk)
			if len(steps) != 1 || steps[0].copy == nil { // a COPY goes on, so its chunks cost nothing
				size = min(2*size, d.planner.lastChunk) * max(len(tablesOf(chunk))/2, 1) // each table costs statements
			}
			plans <- steps
		}
	}()

	xid, err := d.begin(ctx, b)
	begun := err == nil
	for feed := (&copyFeed{plans: plans}); err == nil && !gaveUp.Load() && feed.advance(); {
		_, err = d.run(ctx, feed.take())
	}
	stop.Store(true)
	for range plans { //nolint:revive // until binding has ended
	}
	if !begun {
		return err
	}
	if err == nil && gaveUp.Load() {
		err = tables.ErrNoOverlap
	}
	return d.finish(ctx, b, xid, err)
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
