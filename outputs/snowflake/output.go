package snowflake

import (
	"context"
	"errors"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/sink/tables"
	"github.com/foz-stream/foz/internal/sink/tables/snowflake"
)

type output struct {
	policy *failure.Policy
	// screening has a count of dead letters in a row of its own, as what it passes is not yet a success.
	screening *failure.Policy
	fence     *tables.Fence // may be nil
	writer    *snowflake.Writer
	leave     func()
}

func (o *output) Connect(ctx context.Context) error {
	return o.policy.Connect(ctx, func(ctx context.Context) error {
		return o.writer.Ledger().Do(ctx, func() error { return o.writer.Connect(ctx) })
	})
}

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	if o.fence != nil {
		batch = o.fence.Tracker.Number(batch)
	}
	if o.policy.Mode != failure.DLQ {
		return o.write(ctx, batch)
	} else if err := o.screenAndWrite(ctx, batch); err != nil {
		return errors.New(err.Error()) // the messages that it marks are not all that are unwritten
	}
	return nil
}

func (o *output) write(ctx context.Context, batch service.MessageBatch) error {
	return o.policy.Run(ctx, batch, failure.Work{Attempt: o.writer.NewAttempt()})
}

// screenAndWrite sets bad messages aside first, or each would cost one more transaction.
func (o *output) screenAndWrite(ctx context.Context, batch service.MessageBatch) error {
	var kept service.MessageBatch
	since := time.Now()
	screen := func(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
		if o.screening.Blocks() { // what is ahead goes on, and a mended table is seen
			if err := o.write(ctx, kept); err != nil {
				return msgs, err
			}
			kept, since = nil, time.Now()
		}
		rest, err := o.writer.Ledger().Guard(func(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
			n, err := o.writer.Screen(ctx, msgs, since)
			return msgs[n:], err
		})(ctx, msgs)
		kept = append(kept, msgs[:len(msgs)-len(rest)]...)
		return rest, err
	}
	if err := o.screening.Run(ctx, batch, failure.Work{Attempt: screen}); err != nil {
		return err
	}
	return o.write(ctx, kept)
}

func (o *output) Close(ctx context.Context) error {
	o.leave()
	return o.writer.Ledger().Do(ctx, func() error {
		o.writer.Close()
		return nil
	})
}
