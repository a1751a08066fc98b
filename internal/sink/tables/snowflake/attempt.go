package snowflake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
)

const (
	// slowAfter is how long a batch may take before we report it.
	slowAfter = 2 * time.Minute
	// maxRest lets a warehouse sleep between tries that keep failing.
	maxRest = 10 * time.Minute
)

// attempt is the work on one batch.
type attempt struct {
	*Writer
	// suspects counts leading messages of which Snowflake refuses one. It doesn't say which.
	suspects int
	// retried is set after the one free try that an old session or description earns.
	retried bool

	// A failure that cost warehouse time is repeated, not tried again, until restUntil.
	failed                  *service.Message
	cause                   error
	failingSince, restUntil time.Time
}

// NewAttempt starts the work on a batch. Each call of the result commits a
// leading part of the messages, all if it can, and says why the next one failed.
func (w *Writer) NewAttempt() failure.Attempt { return w.ledger.Guard((&attempt{Writer: w}).try) }

func (a *attempt) try(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	if msgs[0] == a.failed && time.Now().Before(a.restUntil) {
		return msgs, a.cause
	}
	ctx, cancel := context.WithTimeout(ctx, a.conf.Timeout)
	defer cancel()
	defer a.reporter.Watch("Snowflake", msgs[0], slowAfter)()

	some, old := msgs, a.session != nil
	if msgs[0] == a.failed && failure.IsBad(a.cause) {
		some = msgs[:1]
	} else if a.suspects > 0 {
		some = msgs[:min(max(a.suspects/2, 1), len(msgs))]
	}
	b, cause := a.prepare(ctx, some, time.Now())
	if cause != nil && !failure.IsBad(cause) && len(b.rows) == 0 {
		return msgs, a.fault(ctx, cause, old)
	}
	parts, n := partsOf(b.rows)
	if n < len(b.rows) {
		b, cause = b.first(n), nil
	}
	if len(parts) > 0 {
		if err := a.commit(ctx, b, parts); err != nil {
			return msgs, a.rest(msgs[0], a.notCommitted(ctx, err, n, old))
		}
	}
	if len(b.skipped) > 0 {
		a.reporter.Skipped(len(b.skipped), msgs[b.skipped[len(b.skipped)-1]], a.positions, literal)
	}
	if a.suspects = max(a.suspects-n, 0); cause != nil && !failure.IsBad(cause) {
		cause = nil // it is dealt with at the head of the next call
	}
	return msgs[n:], cause
}

// prepare binds leading messages, and says why the next one can't be.
func (w *Writer) prepare(ctx context.Context, msgs service.MessageBatch, started time.Time) (batch, error) {
	var stored dedup.StoredOffsets
	err := w.Connect(ctx)
	if err == nil && w.conf.Fence != nil {
		stored, err = w.readMarks(ctx, dedup.Keys(msgs))
	}
	if err != nil {
		return batch{}, err
	}
	return (&binder{Writer: w, started: started, stored: stored}).bind(ctx, msgs)
}

// notCommitted decides what follows a failed transaction of n messages. nil means another try at once.
func (a *attempt) notCommitted(ctx context.Context, err error, n int, old bool) error {
	overtaken := errors.Is(err, errOvertaken) || errors.Is(err, errAltered)
	if !overtaken && !refusesRow(err) {
		return a.fault(ctx, err, old)
	}
	a.rollBack(ctx, true)
	switch {
	case !a.retried: // perhaps a table was altered, or the marks have moved
		a.forget()
		if a.retried = true; !overtaken {
			a.suspects = n
		}
		return nil
	case overtaken:
		a.forget()
		return err
	case n > 1:
		a.suspects = n
		return nil
	}
	a.suspects = 0
	return failure.Bad(err)
}

// fault deals with a failure that is no row's own.
func (a *attempt) fault(ctx context.Context, err error, old bool) error {
	if errors.Is(err, continuity.ErrWentBack) { // our copy shows it, with no more queries
		return err
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("a batch did not finish within the timeout of %v: %w", a.conf.Timeout, err)
	}
	if a.rollBack(ctx, false); old && !a.retried && ctx.Err() == nil {
		a.retried = true
		a.log.Infof("Signing in again: %v", err)
		return nil
	}
	return err
}

// rest puts off the next try by a quarter of the time that the message has been failing.
func (a *attempt) rest(m *service.Message, cause error) error {
	if cause == nil {
		return nil
	}
	if a.failed != m {
		a.failed, a.failingSince = m, time.Now()
	}
	a.cause, a.restUntil = cause, time.Now().Add(min(time.Since(a.failingSince)/4, maxRest))
	return cause
}

// Screen writes no row. It counts the leading messages in which Foz finds no fault,
// and says what is bad about the next. It judges by tables as they were after since.
func (w *Writer) Screen(ctx context.Context, msgs service.MessageBatch, since time.Time) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, w.conf.Timeout)
	defer cancel()
	defer w.reporter.Watch("Snowflake", msgs[0], slowAfter)()
	b, cause := w.prepare(ctx, msgs, since)
	if !failure.IsBad(cause) { // an attempt deals with all else
		return len(msgs), nil
	}
	return len(b.msgs), cause
}
