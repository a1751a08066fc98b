package waiting

import (
	"context"
	"time"

	"github.com/foz-stream/foz/internal/model/message"
)

// supersedeAfter is how long a message first waits for another partition to release its unique value.
const supersedeAfter = 500 * time.Millisecond

// searches reports whether a later message may supersede the queue's first.
func (w *Queues) searches(q *queue) bool {
	return w.conf.Supersede != nil && w.conf.Taken(q.cause) && !message.OriginOf(q.msgs[0]).Position.Source.IsLog() && message.FromLog(q.msgs[0])
}

// supersede replaces the first messages that later ones make pointless, and reports whether there were any.
func (w *Queues) supersede(ctx context.Context) (replaced bool) {
	for _, q := range w.queues {
		head := q.msgs[0]
		if !w.searches(q) || w.clock-w.waits[head].since < supersedeAfter || q.searched == len(q.msgs) {
			continue
		}
		instead := w.conf.Supersede(ctx, q.msgs)
		if q.searched = len(q.msgs); instead != nil {
			w.waits[instead] = w.waits[head]
			delete(w.waits, head)
			w.blocked[head].End()
			delete(w.blocked, head)
			q.msgs[0], replaced = instead, true
		}
	}
	return replaced
}
