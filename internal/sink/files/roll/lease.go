package roll

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// A lease is a file _foz/<writer>.<token>.<milliseconds>.lease, whose holder
// renews its time. To take one, make yours, list them all, and remove those that
// have run out; if another is left, give way. Of two who try, one sees the other.
var leaseName = regexp.MustCompile(`^(.+)\.[a-z0-9]+\.(\d{1,12})\.lease$`)

const (
	// renewals is how often a lease is renewed in its own length.
	renewals = 10
	// restartShare is the part of its length after which a writer of the same id may take it.
	restartShare = 4
)

var (
	errLost = errors.New("this writer's lease was taken over or deleted")
	// errDeleted is an errLost when no writer could have taken the lease.
	errDeleted = fmt.Errorf("%w", errLost)
	errHeld    = errors.New("the lease is held")
)

type lease struct {
	store.Entry
	writer string
	length time.Duration
}

func leasesAmong(entries []store.Entry) (leases []lease) {
	for _, e := range entries {
		if parts := leaseName.FindStringSubmatch(e.Name); parts != nil && !e.Folder {
			milliseconds, _ := strconv.ParseInt(parts[2], 10, 64)
			leases = append(leases, lease{e, parts[1], time.Duration(milliseconds) * time.Millisecond})
		}
	}
	return leases
}

// runOut takes the store's time, so that no two clocks are compared.
func (l lease) runOut(now time.Time, share time.Duration) bool {
	age := now.Sub(l.Modified)
	if l.Modified.Nanosecond() == 0 { // SFTP has whole seconds
		age -= time.Second
	}
	return age > l.length/share
}

// hold is a writer's folder, under its lease.
type hold struct {
	*site
	writer, folder, name string
	// held ends when the lease is lost or let go.
	held     context.Context
	end      context.CancelCauseFunc
	renewing chan struct{}
	// renewed is when the last renewal that succeeded began.
	renewed   atomic.Pointer[time.Time]
	positions map[string]positions // by file id
}

// lapsing reports whether the lease is so old that it may be taken. It goes by the
// wall clock too, as the other stops while a machine sleeps.
func (h *hold) lapsing() bool {
	began := *h.renewed.Load()
	return max(time.Since(began), time.Since(began.Round(0))) >= h.lease/restartShare
}

// expectRemoval says that a writer may be about to remove a lease of ours, and be slow to.
func (s *site) expectRemoval() { s.removable.Store(time.Now().Add(maxRest * s.lease).UnixNano()) }

func (s *site) removeLease(ctx context.Context, name string) error {
	err := s.store.Remove(ctx, name)
	if err != nil { // it may yet happen
		s.expectRemoval()
	}
	return err
}

func (s *site) leaseOf(writer string) string {
	return fmt.Sprintf("%s.%s.%d.lease", writer, s.token, s.lease.Milliseconds())
}

// survey lists the leases, and tells the store's time by one of ours.
func (s *site) survey(ctx context.Context, writer string) (entries []store.Entry, now time.Time, err error) {
	if entries, err = s.store.List(ctx, store.Work); err != nil {
		return nil, now, err
	}
	ours := slices.IndexFunc(entries, func(e store.Entry) bool { return e.Name == s.leaseOf(writer) })
	if ours < 0 {
		return nil, now, errLost
	}
	return entries, entries[ours].Modified, nil
}

// lingering ends a little after ctx, so that a stop during a start leaves no lease behind.
func lingering(ctx context.Context) (_ context.Context, done func()) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// take tries once. With errHeld it gives the lease that is in the way.
func (s *site) take(ctx context.Context, writer string, share time.Duration) (_ *hold, rival lease, err error) {
	name, began := path.Join(store.Work, s.leaseOf(writer)), time.Now()
	writing, done := lingering(ctx)
	defer done()
	if err := s.store.Write(writing, name, store.Bytes([]byte{'\n'})); err != nil {
		return nil, rival, err
	}
	defer func() {
		if err != nil {
			_ = s.removeLease(context.WithoutCancel(ctx), name) // else it runs out
		}
	}()
	entries, now, err := s.survey(ctx, writer)
	if err != nil {
		return nil, rival, err
	}
	for _, l := range leasesAmong(entries) {
		if l.writer != writer || l.Name == path.Base(name) {
			continue
		}
		if !l.runOut(now, share) {
			return nil, l, errHeld
		}
		if err := s.store.Remove(ctx, path.Join(store.Work, l.Name)); err != nil {
			return nil, rival, err
		}
	}
	h := &hold{site: s, writer: writer, folder: path.Join(store.Work, writer), name: name, renewing: make(chan struct{}), positions: map[string]positions{}}
	h.held, h.end = context.WithCancelCause(context.Background())
	h.renewed.Store(&began)
	go h.renew()
	return h, rival, nil
}

// takeOwn waits for the lease of a run that has died, but not for one that is renewed.
func (s *site) takeOwn(ctx context.Context, writer string) (*hold, error) {
	var last lease
	for {
		h, rival, err := s.take(ctx, writer, restartShare)
		switch {
		case !errors.Is(err, errHeld):
			return h, err
		case rival.Name == last.Name && !rival.Modified.Equal(last.Modified):
			return nil, fmt.Errorf("another live writer holds the lease of writer_id %q: give each its own writer_id, unless it is only publishing what this one left", writer)
		case last.Name == "":
			s.log.Infof("Waiting up to %v to see whether the last writer %s is still alive", rival.length/restartShare, writer)
		}
		last = rival
		wait := min(rival.length/renewals/2, time.Second)
		if err := retry.Sleep(ctx, wait+rand.N(wait+1)); err != nil {
			return nil, err
		}
	}
}

func (h *hold) renew() {
	defer close(h.renewing)
	failing := false
	for retry.Sleep(h.held, h.lease/renewals) == nil {
		began := time.Now()
		// Cancelling a request would cost the others their session.
		err := h.judge(h.store.Touch(context.WithoutCancel(h.held), h.name))
		if err != nil && !failing && h.held.Err() == nil {
			h.log.Warnf("The lease was not renewed, and will be tried again: %v", err)
		}
		if h.lapsing() {
			h.expectRemoval()
			h.outage.Store(time.Now().UnixNano())
		}
		if failing = err != nil; !failing {
			h.renewed.Store(&began)
		} else {
			h.recent.suspectAll()
		}
	}
}

// verify proves that nobody has taken the lease so far.
func (h *hold) verify(ctx context.Context) error { return h.judge(h.store.Stat(ctx, h.name)) }

func (h *hold) judge(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if h.lapsing() {
		h.expectRemoval()
	}
	if time.Now().UnixNano() < h.removable.Load() {
		h.end(errLost)
	} else {
		h.end(errDeleted)
	}
	return errLost
}

func (h *hold) lost() bool { return errors.Is(context.Cause(h.held), errLost) }

// drop stops renewing.
func (h *hold) drop() {
	h.end(nil)
	<-h.renewing
}

// release also removes the folders, unless they still hold something.
func (h *hold) release(ctx context.Context) {
	if h.drop(); h.lost() {
		return
	}
	ctx, done := lingering(ctx)
	defer done()
	if len(h.positions) == 0 {
		_ = h.store.Remove(ctx, h.folder)
	}
	if err := h.removeLease(ctx, h.name); err != nil {
		h.log.Warnf("The lease is left to run out: %v", err)
	} else if entries, err := h.store.List(ctx, store.Work); err == nil && len(entries) == 0 {
		_ = h.store.Remove(ctx, store.Work)
	}
}
