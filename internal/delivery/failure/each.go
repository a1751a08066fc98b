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

// Try tries one message once. It marks the message's own faults with [Bad].
type Try func(ctx context.Context, m *service.Message) error

// RunEach is [Policy.Run] for a destination that takes one message at a time.
//
// One worker keeps the order of the batch. Several each take a key at a time and
// see its messages through in order, so a key that is stuck holds one worker
// while the others finish the batch. Messages with no key then have no order.
func (p *Policy) RunEach(ctx context.Context, batch service.MessageBatch, workers int, try Try) error {
	lines := []service.MessageBatch{slices.Clone(batch)}
	if workers > 1 {
		lines = byKey(batch)
	}
	c := crew{Policy: p, outcome: &outcome{batch: batch}, try: try, lines: make(chan service.MessageBatch, len(lines))}
	for _, line := range lines {
		c.lines <- line
	}
	close(c.lines)

	var others sync.WaitGroup
	for range min(workers, len(lines)) - 1 {
		others.Go(func() { c.work(ctx) })
	}
	c.work(ctx)
	others.Wait()
	return c.err()
}

// byKey puts the longest line first, as the batch ends no sooner than that does.
func byKey(batch service.MessageBatch) (lines []service.MessageBatch) {
	places := map[string]int{}
	for _, m := range batch {
		key := message.Key(m)
		i, seen := places[key]
		if !seen || key == "" && !message.OriginOf(m).EmptyKey {
			i, lines = len(lines), append(lines, nil)
		}
		if lines[i] = append(lines[i], m); key != "" || message.OriginOf(m).EmptyKey {
			places[key] = i
		}
	}
	slices.SortStableFunc(lines, func(a, b service.MessageBatch) int { return cmp.Compare(len(b), len(a)) })
	return lines
}

// crew is the state of one call of RunEach.
type crew struct {
	*Policy
	*outcome
	try   Try
	lines chan service.MessageBatch
	// refusal fails, untried, the messages that are not to wait. Otherwise each
	// key would sit out its own timeout on a server that is down.
	refusal atomic.Pointer[error]
}

func (c *crew) work(ctx context.Context) {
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
	for line := range c.lines {
		if err := r.finish(ctx, line); err != nil {
			for line := range c.lines {
				for _, m := range line {
					c.fail(m, err)
				}
			}
		}
	}
}

// leaveForNextStart hands m, and all after it, back to its input if a stop is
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

func (c *crew) once(ctx context.Context, m *service.Message) error {
	impatient := func() bool { return c.Mode == Reject || graph.CallerWaits(c.res, m) }
	if refusal := c.refusal.Load(); refusal != nil && impatient() {
		return *refusal
	}
	err := c.try(ctx, m)
	if err != nil && !IsBad(err) && impatient() {
		c.refusal.Store(new(err))
	}
	return err
}
