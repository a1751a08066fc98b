// Package waiting lets the messages of one source wait, in order and uncommitted,
// for something that another source may bring, while the others advance.
package waiting

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/model/message"
)

const (
	// minTake is the fewest messages of a source to try in a round.
	minTake = 32
	// turn is how long Retry may keep new messages waiting.
	turn = 500 * time.Millisecond
	// maxPause is the longest time between tries.
	maxPause = time.Second
)

// Config is what a [Lot] needs of its output.
type Config struct {
	Policy *failure.Policy
	// NewAttempt starts the work on a batch, which is tangled if it has waited.
	NewAttempt func(tangled bool) failure.Attempt
	// Waits reports whether a bad message may succeed after those of other sources.
	Waits func(cause error) bool
	// Deferred reports whether it may also succeed together with later ones of its own.
	Deferred func(cause error) bool
	// Patience is how long after its arrival such a message follows on_error.
	// With none, nothing waits.
	Patience time.Duration
}

// Lot writes batches and keeps those messages that wait. It is not safe for
// concurrent use.
type Lot struct {
	conf   Config
	res    *service.Resources
	queues []*queue
	parked map[*service.Message]ticket
	// clock stands still while a fault keeps other sources from advancing.
	clock, movedAt, triedAt time.Duration
	wound                   time.Time
	givenUp                 *service.Message
}

type ticket struct {
	since time.Duration
	held  bool
}

// queue is the waiting messages of one source. The first failed with cause.
type queue struct {
	feed   *message.Input
	source message.Source
	msgs   service.MessageBatch
	cause  error
	take   int
	slot   *health.Slot
	// looked is how many of msgs were last tried together, in vain.
	looked int
	// shutAt is when its source was last kept from sending.
	lookedAt, shutAt time.Duration
}

func (q *queue) owns(m *service.Message) bool {
	o := message.OriginOf(m)
	return o.Input == q.feed && o.Position.Source == q.source && o.Delivery != nil
}

// New returns an empty lot for the output that owns res.
func New(res *service.Resources, conf Config) *Lot {
	return &Lot{conf: conf, res: res, parked: map[*service.Message]ticket{}}
}

// Write runs the failure policy on a batch, less the messages that must wait.
func (l *Lot) Write(ctx context.Context, batch service.MessageBatch) error {
	free := batch
	if len(l.queues) > 0 {
		free = slices.DeleteFunc(slices.Clone(batch), func(m *service.Message) bool {
			q := l.queueOf(m)
			if q != nil {
				l.hold(m)
				q.msgs = append(q.msgs, m)
			}
			return q != nil
		})
		for _, q := range l.queues {
			l.admit(q)
		}
	}
	err := l.run(ctx, free, false)
	if err != nil && len(free) < len(batch) {
		return errors.New(err.Error()) // its indexes are not those of batch
	}
	return err
}

func (l *Lot) run(ctx context.Context, batch service.MessageBatch, tangled bool) error {
	return l.conf.Policy.Run(ctx, batch, failure.Work{Attempt: l.conf.NewAttempt(tangled), Postpone: l.postpone})
}

func (l *Lot) queueOf(m *service.Message) *queue {
	if i := slices.IndexFunc(l.queues, func(q *queue) bool { return q.owns(m) }); i >= 0 {
		return l.queues[i]
	}
	return nil
}

func (l *Lot) hold(m *service.Message) (held bool) {
	t, parked := l.parked[m]
	if !parked {
		t = ticket{since: l.clock, held: message.OriginOf(m).Delivery.Hold()}
		l.parked[m] = t
	}
	return t.held
}

func (l *Lot) postpone(rest service.MessageBatch, cause error) (left service.MessageBatch) {
	head, o := rest[0], message.OriginOf(rest[0])
	if o.Delivery == nil || l.conf.Patience == 0 || head == l.givenUp || !l.conf.Waits(cause) {
		return rest
	}
	q := l.queueOf(head)
	if q == nil {
		if !l.hold(head) { // a buffer has acknowledged it
			delete(l.parked, head)
			return rest
		}
		q = &queue{feed: o.Input, source: o.Position.Source, take: minTake, slot: health.NewSlot(l.res), shutAt: l.clock}
		l.queues, l.movedAt = append(l.queues, q), l.clock
		l.res.Logger().Debugf("The message at %s waits for other partitions: %v", message.Where(head), cause)
	}
	var waiting service.MessageBatch
	for _, m := range rest {
		if q.owns(m) {
			l.hold(m)
			waiting = append(waiting, m)
		} else {
			left = append(left, m)
		}
	}
	q.msgs, q.cause = append(waiting, q.msgs...), cause
	return left
}

// Retry tries the waiting messages, if it is time to. Call it several times a
// second. It fails only when ctx ends, and the lot is then of no more use.
func (l *Lot) Retry(ctx context.Context) error {
	start := time.Now()
	l.clock, l.wound = l.clock+min(start.Sub(l.wound), 2*maxPause), start
	if l.clock-l.triedAt < min((l.clock-l.movedAt)/4, maxPause) {
		return nil
	}
	l.triedAt = l.clock
	for len(l.queues) > 0 && (time.Since(start) < turn || l.givenUp != nil) {
		moved, err := l.round(ctx, l.queues)
		if !moved && err == nil {
			moved, err = l.lookAhead(ctx)
		}
		switch {
		case err != nil:
			return err
		case moved:
			l.movedAt, l.givenUp = l.clock, nil
		case !l.giveUp():
			return nil
		}
	}
	return nil
}

// round tries the first messages of the queues.
func (l *Lot) round(ctx context.Context, queues []*queue) (moved bool, err error) {
	taken, others := make([]service.MessageBatch, len(queues)), make([]service.MessageBatch, len(queues))
	for i, q := range queues {
		n := min(q.take, len(q.msgs))
		taken[i], others[i], q.msgs = q.msgs[:n], q.msgs, nil
	}
	if err := l.run(ctx, byTime(taken), true); err != nil {
		return false, err
	}
	for i, q := range queues {
		done := len(taken[i])
		if len(q.msgs) > 0 { // postpone has put back those that failed
			done = slices.Index(taken[i], q.msgs[0])
		}
		for _, m := range taken[i][:done] {
			if l.parked[m].held {
				message.OriginOf(m).Delivery.Release()
			}
			delete(l.parked, m)
		}
		clear(taken[i][:done])
		if q.msgs, q.take = others[i][done:], max(2*done, minTake); done > 0 {
			q.slot.Clear()
			q.looked, moved = 0, true
		}
	}
	l.queues = slices.DeleteFunc(l.queues, func(q *queue) bool { return len(q.msgs) == 0 })
	return moved, nil
}

// byTime merges queues in about the order in which their records were produced,
// which is the likeliest to meet every constraint.
func byTime(queues []service.MessageBatch) (merged service.MessageBatch) {
	queues = slices.Clone(queues)
	for len(queues) > 0 {
		first := 0
		for i, q := range queues {
			if message.OriginOf(q[0]).Time.Before(message.OriginOf(queues[first][0]).Time) {
				first = i
			}
		}
		merged = append(merged, queues[first][0])
		if queues[first] = queues[first][1:]; len(queues[first]) == 0 {
			queues = slices.Delete(queues, first, first+1)
		}
	}
	return merged
}

// giveUp lets one overdue message follow on_error, when nothing else can move.
// One at a time, as those behind it may be what the others wait for.
func (l *Lot) giveUp() bool {
	var overdue []service.MessageBatch
	for _, q := range l.queues {
		if l.clock-l.parked[q.msgs[0]].since < l.conf.Patience || l.filling(q) {
			continue
		}
		if overdue = append(overdue, q.msgs[:1]); l.conf.Policy.Blocks() {
			q.slot.Set(message.Where(q.msgs[0]), fmt.Errorf("%w; this partition waits while the others go on", q.cause))
		}
	}
	if len(overdue) == 0 || l.conf.Policy.Blocks() {
		return false
	}
	l.givenUp = byTime(overdue)[0]
	return true
}

// Close leaves the waiting messages uncommitted.
func (l *Lot) Close() {
	for _, q := range l.queues {
		q.slot.Abandon()
	}
}
