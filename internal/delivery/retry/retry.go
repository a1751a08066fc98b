// Package retry is the one way in which Foz retries: in place, forever,
// with exponential back-off, and reported through package health.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/health"
)

// Loop paces the attempts at one piece of work. It is not safe for concurrent use.
type Loop struct {
	slot    *health.Slot
	retries *service.MetricCounter
	backoff backoff.ExponentialBackOff
	fails   int
}

// NewLoop returns a loop for the component that owns res. Close it when done.
func NewLoop(res *service.Resources) *Loop {
	return &Loop{
		slot:    health.NewSlot(res),
		retries: res.Metrics().NewCounter("foz_retries"),
		backoff: backoff.ExponentialBackOff{
			InitialInterval:     25 * time.Millisecond,
			MaxInterval:         3 * time.Second,
			Multiplier:          2,
			RandomizationFactor: 0.2,
		},
	}
}

// Failures counts the failures since the last success.
func (l *Loop) Failures() int { return l.fails }

// Next counts a failure and returns how long to wait.
func (l *Loop) Next() time.Duration {
	l.fails++
	l.retries.Incr(1)
	return l.backoff.NextBackOff()
}

// Pause counts a failure that is not yet worth reporting, and waits.
func (l *Loop) Pause(ctx context.Context) error { return Sleep(ctx, l.Next()) }

// Sleep waits that long, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Stuck records a failure without waiting.
func (l *Loop) Stuck(position string, cause error) { l.slot.Set(position, cause) }

type afterError struct {
	error
	wait time.Duration
}

func (e afterError) Unwrap() error { return e.error }

// After wraps a cause so that [Loop.Wait] waits at least that long, as for a Retry-After header.
func After(cause error, wait time.Duration) error { return afterError{cause, wait} }

// Wait records a failure and waits.
func (l *Loop) Wait(ctx context.Context, position string, cause error) error {
	l.Stuck(position, cause)
	asked, _ := errors.AsType[afterError](cause)
	return Sleep(ctx, max(l.Next(), asked.wait))
}

// Reset marks a success.
func (l *Loop) Reset() {
	l.slot.Clear()
	l.backoff.Reset()
	l.fails = 0
}

// Close ends the loop. Work that is still stuck counts as abandoned.
func (l *Loop) Close() { l.slot.Abandon() }

// Do calls try until it succeeds. It fails only when ctx ends.
func Do(ctx context.Context, res *service.Resources, position string, try func(context.Context) error) error {
	loop := NewLoop(res)
	defer loop.Close()
	for {
		err := try(ctx)
		if err == nil {
			loop.Reset()
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := loop.Wait(ctx, position, err); err != nil {
			return err
		}
	}
}
