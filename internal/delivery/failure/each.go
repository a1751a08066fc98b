package failure

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/lifecycle"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/message"
)

// stopGrace is how long messages are still sent once the process is told to stop.
const stopGrace = 5 * time.Second

// Try tries one message once. It marks an error that the message itself causes with [Bad].
type Try func(ctx context.Context, m *service.Message) error

// RunEach is [Policy.Run] for a destination that takes one message at a time.
//
// One worker keeps the order of the batch. Several each take a key at a time and
// see its messages through in order, so a key that is stuck holds one worker
// while the others finish the batch. Messages with no key then have no order.
func (p *Policy) RunEach(ctx context.Context, batch service.MessageBatch, workers int, try Try) error {
	queues := []service.MessageBatch{slices.Clone(batch)}
	if workers > 1 {
		queues = byKey(batch)
	}
	c := pool{Policy: p, outcome: &outcome{batch: batch}, try: try, queues: make(chan service.MessageBatch, len(queues))}
	for _, queue := range queues {
		c.queues <- queue
	}
	close(c.queues)

	var others sync.WaitGroup
	for range min(workers, len(queues)) - 1 {
		others.Go(func() { c.work(ctx) })
	}
	c.work(ctx)
	others.Wait()
	return c.err()
}

// byKey splits a batch into a queue for each key. It puts the longest first, as the batch ends no sooner than that does.
func byKey(batch service.MessageBatch) (queues []service.MessageBatch) {
	places := map[string]int{}
	for _, m := range batch {
		key := message.Key(m)
		i, seen := places[key]
		if !seen || key == "" && !message.OriginOf(m).EmptyKey {
			i, queues = len(queues), append(queues, nil)
		}
		if queues[i] = append(queues[i], m); key != "" || message.OriginOf(m).EmptyKey {
			places[key] = i
		}
	}
	slices.SortStableFunc(queues, func(a, b service.MessageBatch) int { return cmp.Compare(len(b), len(a)) })
	return queues
}

// pool is the state of one call of RunEach.
type pool struct {
	*Policy
	*outcome
	try    Try
	queues chan service.MessageBatch
	// refusal fails, untried, the messages that are not to wait. Otherwise each
	// key would wait for its own timeout on a server that is down.
	refusal atomic.Pointer[error]
}

func (c *pool) work(ctx context.Context) {
	r := &run{Policy: c.Policy, outcome: c.outcome, loop: retry.NewLoop(c.res)}
	defer r.loop.Close()
	r.work.Attempt = func(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
		for i, m := range msgs {
			// One that is stuck stays, so that the exit status tells.
			if message.OriginOf(m).Revoked() || r.loop.Failures() == 0 && c.leaveForNextStart(m) {
				return msgs[i:], nil
			}
			if err := c.once(ctx, m); err != nil {
				return msgs[i:], err
			}
			// The rest may take minutes, and other workers count dead letters meanwhile.
			if c.deadInARow.Store(0); r.loop.Failures() > 0 {
				r.moveOn()
			}
		}
		return nil, nil
	}
	for queue := range c.queues {
		if err := r.finish(ctx, queue); err != nil {
			for queue := range c.queues {
				for _, m := range queue {
					c.fail(m, err)
				}
			}
		}
	}
}

// leaveForNextStart rewinds m, and all after it, if a stop is
// overdue. A slow destination can need minutes for a batch, and one that shutdown
// cuts short is sent again whole.
func (p *Policy) leaveForNextStart(m *service.Message) bool {
	o := message.OriginOf(m)
	if o.Delivery == nil || !lifecycle.Stopping(p.res) || graph.ShapeOf(p.res).Merges {
		return false
	}
	p.stopSeen.CompareAndSwap(nil, new(time.Now()))
	return time.Since(*p.stopSeen.Load()) >= stopGrace && o.Delivery.Rewind(o.Sequence())
}

func (c *pool) once(ctx context.Context, m *service.Message) error {
	failsFast := func() bool { return c.Mode == Reject || graph.CallerWaits(c.res, m) }
	if refusal := c.refusal.Load(); refusal != nil && failsFast() {
		return *refusal
	}
	err := c.try(ctx, m)
	if err != nil && !IsBad(err) && failsFast() {
		c.refusal.Store(new(err))
	}
	return err
}
