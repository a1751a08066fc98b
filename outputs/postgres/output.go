package postgres

import (
	"context"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/failure"
	"github.com/foz-stream/foz/internal/park"
	"github.com/foz-stream/foz/internal/postgres"
)

// tick is how often we look after what no batch brings along.
const tick = 100 * time.Millisecond

type output struct {
	log    *service.Logger
	policy *failure.Policy
	fence  *postgres.Fence // may be nil
	stop   context.CancelFunc

	// turn is a lock on what follows, for which one can stop waiting.
	turn   chan struct{}
	writer *postgres.Writer
	lot    *park.Lot
}

func start(res *service.Resources, policy *failure.Policy, writer *postgres.Writer, fence *postgres.Fence, patience time.Duration) *output {
	ctx, stop := context.WithCancel(context.Background())
	o := &output{
		log: res.Logger(), policy: policy, fence: fence, stop: stop, turn: make(chan struct{}, 1), writer: writer,
		lot: park.New(res, park.Config{
			Policy: policy, NewAttempt: writer.NewAttempt, Waits: postgres.Waits, Deferred: postgres.Deferred, Patience: patience,
		}),
	}
	go func() {
		for o.inTurn(ctx, func() error { return o.tend(ctx) }) == nil {
			time.Sleep(tick)
		}
	}()
	return o
}

func (o *output) inTurn(ctx context.Context, work func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (o *output) tend(ctx context.Context) error {
	if err := ctx.Err(); err != nil { // Close may have had its turn
		return err
	}
	if o.fence != nil {
		if marks := o.fence.Tracker.Settled(); len(marks) > 0 {
			if err := o.writer.Mark(ctx, marks); err != nil {
				o.log.Debugf("The stored positions stay behind until the next batch: %v", err)
			}
		}
	}
	return o.lot.Retry(ctx)
}

func (o *output) Connect(ctx context.Context) error {
	return o.inTurn(ctx, func() error { return o.policy.Connect(ctx, o.writer.Connect) })
}

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	return o.inTurn(ctx, func() error {
		if o.fence != nil {
			batch = o.fence.Tracker.Number(batch)
		}
		return o.lot.Write(ctx, batch)
	})
}

func (o *output) Close(ctx context.Context) error {
	o.stop()
	return o.inTurn(ctx, func() error {
		o.lot.Close()
		o.writer.Close(ctx)
		return nil
	})
}
