package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
)

const (
	// minLimit keeps a few round trips from being spent on a few rows.
	minLimit = 32
	// slowAfter is how long the server may be silent before we report it.
	slowAfter = 30 * time.Second
)

// batch is messages, and what had been applied before them.
type batch struct {
	msgs   service.MessageBatch
	keys   []dedup.Key
	stored dedup.StoredOffsets
}

func (b batch) first(n int) batch {
	b.msgs = b.msgs[:n]
	return b
}

// NewAttempt starts the work on a batch. Each call of the result commits a
// leading part of the messages, all if it can, and says why the next one failed.
// With tangled, the sources are known to wait for each other: see [Writer.weave].
func (w *Writer) NewAttempt(tangled bool) failure.Attempt {
	// It shrinks at a bad row, as all the work behind one is done again.
	limit := 1 << 30
	return w.ledger.Guard(func(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
		ctx, cancel := context.WithTimeout(ctx, w.conf.Timeout)
		defer cancel()
		defer w.reporter.Watch("PostgreSQL", msgs[0], slowAfter)()
		if err := w.Connect(ctx); err != nil {
			return msgs, err
		}
		if w.lost != nil {
			return w.settleLost(ctx, msgs)
		}
		var done int
		var err error
		if limit = min(limit, len(msgs)); tangled {
			msgs, err = w.weave(ctx, msgs)
			tangled = false
		} else {
			done, err = w.apply(ctx, msgs[:limit])
		}
		switch {
		case errors.Is(err, errAltered), errors.Is(err, errOvertaken):
			w.log.Infof("Trying again: %v", err)
			return msgs[done:], nil
		case errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil:
			limit = max(limit/2, 1)
			err = fmt.Errorf("PostgreSQL did not finish a batch within the timeout of %v: %w", w.conf.Timeout, err)
		case Deferred(err) && limit < len(msgs): // the rows that mend it may be further on
			limit, err = len(msgs), nil
		case err == nil, failure.IsBad(err):
			limit = max(2*done, minLimit)
		case w.conn.IsClosed():
			err = fmt.Errorf("the connection to PostgreSQL was lost: %w", err)
		case sqlState(err) == readOnly: // after a failover, the address may lead elsewhere
			w.Close(ctx)
		}
		return msgs[done:], err
	})
}

func (w *Writer) newBatch(ctx context.Context, msgs service.MessageBatch) (b batch, err error) {
	if b.msgs = msgs; w.conf.Fence != nil {
		b.keys = dedup.Keys(msgs)
	}
	b.stored, err = w.readMarks(ctx, b.keys)
	return b, err
}

func (w *Writer) apply(ctx context.Context, msgs service.MessageBatch) (done int, err error) {
	b, err := w.newBatch(ctx, msgs)
	if err != nil {
		return 0, err
	}
	w.planner.nextBatch()
	if len(msgs) > w.planner.firstChunk {
		err := w.overlap(ctx, b)
		if err == nil {
			return len(msgs), nil
		} else if !errors.Is(err, errNotAtHand) && !w.refused(err) {
			return 0, err
		}
	}

	w.startBinding()
	cause := w.bind(ctx, b, w.bindEvent)
	if cause != nil && (w.conn.IsClosed() || errors.Is(cause, errAltered)) {
		return 0, cause
	}
	// Commit the longest run of rows that will go in.
	for rows := w.rows; len(rows) > 0; {
		failed, err := w.applyRows(ctx, b.first(len(rows)), rows)
		switch {
		case err == nil:
			return len(rows), cause
		case w.conn.IsClosed(), failed <= 0 && !failure.IsBad(err):
			return 0, err
		case Deferred(err) && len(rows) > 1:
			n, err := w.soundRows(ctx, b, rows)
			if err != nil && !failure.IsBad(err) {
				return 0, err
			}
			rows, cause = rows[:max(min(n, len(rows)-1), 1)], nil
		case failure.IsBad(err):
			rows, cause = rows[:max(failed, 0)], err
		default: // it may do better in a transaction of its own
			rows, cause = rows[:failed], nil
		}
	}
	return 0, cause
}

// applyRows applies all the rows or none. failed is the first row that the server
// refuses when it gets them one by one, or -1.
func (w *Writer) applyRows(ctx context.Context, b batch, rows []row) (failed int, err error) {
	try := func(steps []step) {
		failed = -1
		err = w.transact(ctx, b, func() (_ []row, err error) {
			failed, err = w.run(ctx, steps)
			return rows, err
		})
	}
	trusted := w.planner.trustsInserts()
	steps := w.planner.plan(rows)
	if try(steps); trusted && !w.planner.trustsInserts() {
		steps = w.planner.plan(rows)
		try(steps)
	}
	// A key is also refused when someone inserts it between our look and our insert.
	if w.refused(err) && (!isInOrder(steps, rows) || sqlState(err) == uniqueViolation) {
		try(inOrder(rows))
	} else if !isInOrder(steps, rows) {
		failed = -1
	}
	return failed, err
}

// refused reports whether the server turned down our statements, where others
// for the same rows might do.
func (w *Writer) refused(err error) bool {
	code := sqlState(err)
	return code != "" && code != lockNotAvailable && code != deadlockDetected && !w.conn.IsClosed()
}
