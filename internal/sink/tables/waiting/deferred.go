package waiting

import (
	"context"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/model/message"
)

// A message that broke a deferred check may need later ones of its own source,
// in the same attempt. So its queue goes on filling, and is also tried whole.

const (
	// maxRun is the most messages that are gathered for one attempt.
	maxRun = 10_000
	// fillTime is how long a queue with room gets to fill before its head is given up.
	fillTime = 2 * time.Second
	// lookAgain is the time between tries of the same run, which are costly.
	lookAgain = 15 * time.Second
)

// admit lets the queue's source send more, if that may help.
func (l *Lot) admit(q *queue) {
	if l.conf.Deferred(q.cause) && len(q.msgs) < maxRun {
		message.OriginOf(q.msgs[len(q.msgs)-1]).Delivery.Admit()
	} else {
		q.shutAt = l.clock
	}
}

// lookAhead tries such queues one by one, as any other's fault would fail them all.
func (l *Lot) lookAhead(ctx context.Context) (moved bool, err error) {
	for _, q := range slices.Clone(l.queues) {
		l.admit(q)
		n := min(len(q.msgs), maxRun)
		if !l.conf.Deferred(q.cause) || n <= q.looked && l.clock-q.lookedAt < lookAgain {
			continue
		}
		q.take, q.looked, q.lookedAt = n, n, l.clock
		if moved, err = l.round(ctx, []*queue{q}); moved || err != nil {
			return moved, err
		}
	}
	return false, nil
}

// filling reports whether what the queue's head needs may be on its way.
func (l *Lot) filling(q *queue) bool {
	return l.conf.Deferred(q.cause) && len(q.msgs) < maxRun && l.clock-q.shutAt < fillTime
}
