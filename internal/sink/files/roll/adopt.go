package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// maxRest is the most leases for which a folder that can't be emptied is left alone.
const maxRest = 20

// visit is the last try at a writer's folder.
type visit struct {
	at   time.Time
	rest time.Duration
	// alarm is set if it failed in a way that needs a person.
	alarm error
}

// adoptAll publishes what other writers left, once their leases have run out.
func (t *term) adoptAll() (alarm error) {
	entries, now, err := t.survey(t.held, t.writer)
	// An outage ages all leases. A writer that outlived it must come first, as only it knows what the server may have lost.
	if err == nil && !t.lapsing() && time.Since(time.Unix(0, t.outage.Load())) > t.lease {
		orphans := orphansAmong(entries, now)
		maps.DeleteFunc(t.visits, func(writer string, _ visit) bool { return !orphans[writer] })
		for writer := range orphans {
			if last := t.visits[writer]; time.Since(last.at) >= last.rest {
				t.visits[writer] = t.visit(writer, last)
			}
		}
		if len(orphans) == 0 {
			err = t.removeClaims(entries, now)
		}
	}
	if err != nil {
		t.log.Debugf("Could not look for other writers' work: %v", err)
	}
	for _, writer := range slices.Sorted(maps.Keys(t.visits)) {
		alarm = cmp.Or(alarm, t.visits[writer].alarm)
	}
	return alarm
}

// visit raises no alarm at first for a fault, as a writer that froze mostly goes on or is ended.
func (t *term) visit(writer string, last visit) visit {
	err := t.adopt(t.held, writer)
	v := visit{at: time.Now(), rest: min(2*last.rest+t.lease/4, maxRest*t.lease)}
	if err == nil || t.held.Err() != nil {
		return v
	}
	t.log.Errorf("What writer %s left is not published yet, and will be tried again: %v", writer, err)
	if errors.Is(err, store.ErrDamaged) || v.rest == maxRest*t.lease {
		v.alarm = fmt.Errorf("what writer %s left is not published: %w", writer, err)
	}
	if errors.Is(err, store.ErrDamaged) {
		v.rest = 0 // so that the mend shows soon
	}
	return v
}

// removeClaims is for the claims and renewals that a writer made after it had lost its lease.
func (t *term) removeClaims(entries []store.Entry, now time.Time) error {
	for _, e := range entries {
		if ext := path.Ext(e.Name); !e.Folder && (ext == store.ClaimExt || ext == store.TouchExt) && now.Sub(e.Modified) > t.lease {
			if err := t.store.Remove(t.held, path.Join(store.Work, e.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// orphansAmong finds the writers that have a folder or a lease, but no lease that is renewed.
func orphansAmong(entries []store.Entry, now time.Time) map[string]bool {
	orphans, leases := map[string]bool{}, leasesAmong(entries)
	for _, e := range entries {
		if e.Folder && writerID.MatchString(e.Name) {
			orphans[e.Name] = true
		}
	}
	for _, l := range leases {
		orphans[l.writer] = true
	}
	for _, l := range leases {
		if !l.runOut(now, 1) {
			delete(orphans, l.writer)
		}
	}
	return orphans
}

func (s *site) adopt(ctx context.Context, writer string) error {
	h, _, err := s.take(ctx, writer, 1)
	if errors.Is(err, errHeld) {
		return nil
	} else if err != nil {
		return err
	}
	defer h.release(ctx)
	return h.clear(ctx)
}

// clear tries once to empty the folder. Positions that its writer may need stay.
func (h *hold) clear(ctx context.Context) error {
	files, _, err := h.recover(ctx)
	for i := 0; i < len(files) && err == nil; i++ {
		err = h.publish(ctx, files[i])
	}
	if err != nil {
		return err
	}
	return h.prune(ctx, false)
}
