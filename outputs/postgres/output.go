package postgres

import (
	"context"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/turn"
	"github.com/foz-stream/foz/internal/sink/tables"
	"github.com/foz-stream/foz/internal/sink/tables/postgres"
	"github.com/foz-stream/foz/internal/sink/tables/waiting"
)

// tick is how often we look after what no batch brings along.
const tick = 100 * time.Millisecond

type output struct {
	log    *service.Logger
	policy *failure.Policy
	fence  *tables.Fence // may be nil
	stop   context.CancelFunc
	leave  func()

	// turn guards what follows.
	turn   turn.Lock
	writer *postgres.Writer
	lot    *waiting.Lot
}

func start(res *service.Resources, policy *failure.Policy, writer *postgres.Writer, fence *tables.Fence, patience time.Duration) *output {
	ctx, stop := context.WithCancel(context.Background())
	o := &output{
		log: res.Logger(), policy: policy, fence: fence, stop: stop, turn: turn.New(), writer: writer, leave: writer.Ledger().Register(res, policy),
		lot: waiting.New(res, waiting.Config{
			Policy: policy, NewAttempt: writer.NewAttempt, Waits: postgres.Waits, Deferred: postgres.Deferred, Patience: patience,
		}),
	}
	go func() {
		for o.turn.Do(ctx, func() error { return o.tend(ctx) }) == nil {
			time.Sleep(tick)
		}
	}()
	return o
}

func (o *output) tend(ctx context.Context) error {
	if err := ctx.Err(); err != nil { // Close may have had its turn
		return err
	}
	if o.fence != nil {
		if err := o.writer.MarkSettled(ctx); err != nil {
			o.log.Debugf("The stored positions stay behind until the next batch: %v", err)
		}
	}
	return o.lot.Retry(ctx)
}

func (o *output) Connect(ctx context.Context) error {
	return o.policy.Connect(ctx, func(ctx context.Context) error {
		return o.writer.Ledger().Do(ctx, func() error { return o.writer.Connect(ctx) })
	})
}

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	return o.turn.Do(ctx, func() error {
		if o.fence != nil {
			batch = o.fence.Tracker.Number(batch)
		}
		return o.lot.Write(ctx, batch)
	})
}

func (o *output) Close(ctx context.Context) error {
	o.stop()
	o.leave()
	return o.turn.Do(ctx, func() error {
		o.lot.Close()
		return o.writer.Ledger().Do(ctx, func() error {
			o.writer.Close(ctx)
			return nil
		})
	})
}
