package waiting

import (
	"context"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/model/message"
)

// A message that violated a deferred constraint may need later ones of its own source,
// in the same attempt. So its queue goes on filling, and is also tried in one run.

const (
	// maxRun is the most messages in one run.
	maxRun = 10_000
	// fillTime is how long a queue with room gets to fill before its head expires.
	fillTime = 2 * time.Second
	// runRetryEvery is the time between tries of the same run, which are costly.
	runRetryEvery = 15 * time.Second
)

// admit lets the queue's source send more, if that may help.
func (w *Queues) admit(q *queue) {
	if w.conf.Deferred(q.cause) && len(q.msgs) < maxRun || w.searches(q) {
		message.OriginOf(q.msgs[len(q.msgs)-1]).Delivery.Admit()
	} else {
		q.pausedAt = w.clock
	}
}

// tryRuns tries such queues one by one, as any other's error would fail them all.
func (w *Queues) tryRuns(ctx context.Context) (moved bool, err error) {
	for _, q := range slices.Clone(w.queues) {
		w.admit(q)
		n := min(len(q.msgs), maxRun)
		if !w.conf.Deferred(q.cause) || n <= q.runTried && w.clock-q.runTriedAt < runRetryEvery {
			continue
		}
		q.take, q.runTried, q.runTriedAt = n, n, w.clock
		if moved, err = w.round(ctx, []*queue{q}); moved || err != nil {
			return moved, err
		}
	}
	return false, nil
}

// filling reports whether what the queue's head needs may be on its way.
func (w *Queues) filling(q *queue) bool {
	return (w.conf.Deferred(q.cause) && len(q.msgs) < maxRun || w.searches(q)) && w.clock-q.pausedAt < fillTime
}
