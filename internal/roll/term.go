package roll

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/foz-stream/foz/internal/fence"
	"github.com/foz-stream/foz/internal/retry"
	"github.com/foz-stream/foz/internal/store"
)

const (
	// maxWaiting is how many closed files may wait before no new one opens.
	maxWaiting = 8
	// Positions are looked at again after these times, doubling.
	firstPrune, lastPrune = time.Second, 10 * time.Minute
)

// term is the time for which a roller holds its own lease. Nothing that it has
// in memory outlasts it: the next starts from what is in the store.
type term struct {
	*hold
	open *file
	// closed never blocks a sender.
	closed chan *file
	// trouble is why publishing fails, while it does.
	trouble atomic.Pointer[error]
	ending  chan struct{}
	workers sync.WaitGroup
}

func (s *site) startTerm(ctx context.Context, writer string) (*term, fence.Marks, error) {
	h, err := s.takeOwn(ctx, writer)
	if err != nil {
		return nil, nil, err
	}
	files, marks, err := h.recover(ctx)
	if err != nil {
		h.release(ctx)
		return nil, nil, err
	}
	t := &term{hold: h, closed: make(chan *file, len(files)+maxWaiting), ending: make(chan struct{})}
	for _, f := range files {
		t.closed <- f
	}
	t.workers.Go(t.publishAll)
	t.workers.Go(t.adoptAll)
	return t, marks, nil
}

func (t *term) awaitRoom(ctx context.Context) error {
	for len(t.closed) >= maxWaiting {
		if t.lost() {
			return errLost
		}
		if cause := t.trouble.Load(); cause != nil {
			return fmt.Errorf("%d closed files are waiting: %w", maxWaiting, *cause)
		}
		if err := retry.Sleep(ctx, tick); err != nil {
			return err
		}
	}
	return nil
}

// publishAll goes in order, while the roller writes on.
func (t *term) publishAll() {
	for wait := firstPrune; ; {
		select {
		case f, more := <-t.closed:
			if !more || t.insist(f) != nil {
				return
			}
			wait = firstPrune
			if len(t.positions) < maxWaiting { // else files come too fast for the timer
				continue
			}
		case <-time.After(wait):
			wait = min(2*wait, lastPrune)
		case <-t.held.Done():
			return
		}
		if err := t.prune(t.held); err != nil {
			t.log.Debugf("Positions are kept a while longer: %v", err)
		}
	}
}

// insist fails only when the term is over.
func (t *term) insist(f *file) error {
	loop := retry.NewLoop(t.res)
	defer loop.Close()
	for {
		err := t.publish(t.held, f)
		if err == nil || t.lost() {
			t.trouble.Store(nil)
			loop.Reset()
			return err
		}
		t.trouble.Store(&err)
		if err := loop.Wait(t.held, "", err); err != nil && !t.lost() {
			return err
		}
	}
}

// finish publishes what is closed, and gives up the lease.
func (t *term) finish(ctx context.Context) error {
	close(t.closed)
	close(t.ending)
	defer context.AfterFunc(ctx, func() { t.end(nil) })()
	if t.workers.Wait(); t.held.Err() == nil {
		if err := t.clear(ctx); err != nil { // late requests may have left something
			t.log.Warnf("All is published, but not cleaned up: %v", err)
			return nil
		}
		t.release(ctx)
	}
	return ctx.Err()
}

// stop leaves all as it is.
func (t *term) stop() {
	t.drop()
	if t.workers.Wait(); t.lost() {
		t.log.Warnf("Lost the lease of writer %s. If another writer took it, that one publishes what was staged; if %s was deleted, that is lost", t.writer, store.Work)
	}
}
