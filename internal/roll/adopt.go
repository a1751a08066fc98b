package roll

import (
	"context"
	"errors"
	"path"
	"time"

	"github.com/foz-stream/foz/internal/store"
)

// maxRest is the most leases for which a folder that can't be emptied is left alone.
const maxRest = 20

// visit is the last try at a writer's folder.
type visit struct {
	at   time.Time
	rest time.Duration
}

// adoptAll publishes what other writers left, once their leases have run out.
func (t *term) adoptAll() {
	var visits map[string]visit
	for {
		entries, now, err := t.survey(t.held, t.writer)
		orphans := orphansAmong(entries, now)
		if err == nil && len(orphans) == 0 {
			err = t.removeClaims(entries, now)
		}
		if err != nil {
			t.log.Debugf("Could not look for other writers' work: %v", err)
		}
		before := visits
		visits = map[string]visit{}
		for writer := range orphans {
			v := before[writer]
			if time.Since(v.at) >= v.rest {
				if err := t.adopt(t.held, writer); err != nil && t.held.Err() == nil {
					t.log.Errorf("What writer %s left is not published yet, and will be tried again: %v", writer, err)
				}
				v = visit{time.Now(), min(2*v.rest+t.lease/4, maxRest*t.lease)}
			}
			visits[writer] = v
		}
		select {
		case <-time.After(t.lease / 2):
		case <-t.ending:
			return
		case <-t.held.Done():
			return
		}
	}
}

// removeClaims is for those that a writer made after it had lost its lease.
func (t *term) removeClaims(entries []store.Entry, now time.Time) error {
	for _, e := range entries {
		if !e.Folder && path.Ext(e.Name) == store.ClaimExt && now.Sub(e.Modified) > t.lease {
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
	return h.prune(ctx)
}
