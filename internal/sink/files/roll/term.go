package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

const (
	// maxWaiting is how many closed files may wait before no new one opens.
	maxWaiting = 8
	// Positions are looked at again after these times, doubling.
	firstPrune, lastPrune = time.Second, 10 * time.Minute
)

// term is the time for which a roller holds its own lease. The next starts from what is in the store.
type term struct {
	*hold
	open, publishing *file
	// closed never blocks a sender.
	closed chan *file
	// trouble is why publishing fails, while it does.
	trouble atomic.Pointer[error]
	// visits are those of adoptAll, by writer.
	visits  map[string]visit
	ending  chan struct{}
	workers sync.WaitGroup
}

// startTerm first records the files that are owed, and takes them off that list.
func (s *site) startTerm(ctx context.Context, writer string, owed *[]*file) (*term, dedup.StoredOffsets, error) {
	h, err := s.takeOwn(ctx, writer)
	if err != nil {
		return nil, nil, err
	}
	for ; len(*owed) > 0; *owed = (*owed)[1:] {
		if err := h.recordDebt(ctx, (*owed)[0]); err != nil {
			h.release(ctx)
			return nil, nil, err
		}
	}
	files, marks, err := h.recover(ctx)
	if err != nil {
		h.release(ctx)
		return nil, nil, err
	}
	t := &term{hold: h, closed: make(chan *file, len(files)+maxWaiting), visits: map[string]visit{}, ending: make(chan struct{})}
	for _, f := range files {
		t.closed <- f
	}
	t.workers.Go(t.publishAll)
	t.workers.Go(func() { t.watch(t.adoptAll) })
	t.workers.Go(func() { t.watch(t.recheck) })
	return t, marks, nil
}

// watch calls look twice in a lease, and is stuck while that gives an alarm.
func (t *term) watch(look func() (alarm error)) {
	slot := health.NewSlot(t.res)
	defer slot.Abandon()
	for {
		if alarm := look(); alarm != nil {
			slot.Set("", alarm)
		} else {
			slot.Clear()
		}
		select {
		case <-time.After(t.lease / 2):
		case <-t.ending:
			return
		case <-t.held.Done():
			if t.lost() { // the next term looks again
				slot.Clear()
			}
			return
		}
	}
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
			if t.publishing = f; !more || t.insist(f) != nil {
				return
			}
			t.publishing, wait = nil, firstPrune
			if len(t.positions) < maxWaiting { // else files come too fast for the timer
				continue
			}
		case <-time.After(wait):
			wait = min(2*wait, lastPrune)
		case <-t.held.Done():
			return
		}
		if err := t.prune(t.held, true); err != nil {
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

// stop leaves all as it is. If the lease was deleted, it gives the files that may have gone with it.
func (t *term) stop() (owed []*file) {
	t.drop()
	if t.workers.Wait(); !t.lost() {
		return nil
	}
	if !errors.Is(context.Cause(t.held), errDeleted) {
		t.log.Warnf("Lost the lease of writer %s. If another writer took it, that one publishes what was staged; if %s was deleted, that is lost", t.writer, store.Work)
		return nil
	}
	t.log.Warnf("Lost the lease of writer %s, which another program deleted: keep it out of %s", t.writer, store.Work)
	owed = []*file{t.publishing, t.open}
	for len(t.closed) > 0 {
		owed = append(owed, <-t.closed)
	}
	return slices.DeleteFunc(owed, func(f *file) bool { return f == nil || !t.owes(f) })
}
