package gofunction

import (
	"context"
	"hash/crc32"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/message"
)

// call is a message and what became of it. It waits here until those before it are done.
type call struct {
	message *service.Message
	worker  int
	done    bool
	results service.MessageBatch
	err     error // of the last try, until it is returned to the policy
}

// work is the progress through one batch.
type work struct {
	*processor
	calls []call // those that have not left, in order
	out   service.MessageBatch
	// limit shrinks at a failure, as all that was sent after the failed message is sent again.
	limit retry.BatchLimit
}

func (p *processor) newWork(batch service.MessageBatch) *work {
	w := &work{processor: p, calls: make([]call, len(batch)), out: make(service.MessageBatch, 0, len(batch))}
	for i, m := range batch {
		w.calls[i].message = m
		if len(p.workers) == 1 {
			continue
		}
		if key := message.ViewOf(m).Key(); len(key) > 0 {
			w.calls[i].worker = int(crc32.ChecksumIEEE(key) % uint32(len(p.workers)))
		} else {
			w.calls[i].worker = i * len(p.workers) / len(batch)
		}
	}
	for _, worker := range p.workers {
		worker.oneByOne = false
	}
	return w
}

func (w *work) attempt(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	w.keepOnly(msgs)
	if head := w.calls[0]; !head.done && head.err == nil {
		w.runWorkers(ctx)
		w.limit.Double()
	}
	for len(w.calls) > 0 && w.calls[0].done {
		if len(w.calls[0].results) == 0 {
			w.dropped.Incr(1, "function")
		}
		w.out, w.calls = append(w.out, w.calls[0].results...), w.calls[1:]
	}
	if len(w.calls) == 0 {
		return nil, nil
	}
	err := w.calls[0].err
	if w.calls[0].err = nil; failure.IsBad(err) {
		w.limit.Set(1)
	}
	return msgs[len(msgs)-len(w.calls):], err
}

// keepOnly forgets the messages that the policy has taken out.
func (w *work) keepOnly(msgs service.MessageBatch) {
	for w.calls[0].message != msgs[0] {
		w.calls = w.calls[1:]
	}
	if len(w.calls) == len(msgs) {
		return
	}
	kept := w.calls[:0]
	for _, c := range w.calls {
		if len(kept) < len(msgs) && c.message == msgs[len(kept)] {
			kept = append(kept, c)
		}
	}
	w.calls = kept
}

func (w *work) runWorkers(ctx context.Context) {
	limit := w.limit.Of(len(w.calls))
	if w.inTest {
		limit = 1
	}
	held := make([]bool, len(w.workers)) // nothing overtakes a failed message of its key
	for i := range w.calls[:limit] {
		c := &w.calls[i]
		if held[c.worker] = held[c.worker] || c.err != nil; !c.done && !held[c.worker] {
			w.workers[c.worker].share = append(w.workers[c.worker].share, c)
		}
	}
	var running sync.WaitGroup
	for _, worker := range w.workers {
		if len(worker.share) > 0 {
			running.Go(func() {
				worker.run(ctx)
				clear(worker.share)
				worker.share = worker.share[:0]
			})
		}
	}
	running.Wait()
}
