package tables

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/message"
)

const (
	// billedAuditEvery is how often a target that bills for a look is told how far dropped records go.
	billedAuditEvery = time.Hour
	// maxPatience lets a warehouse sleep while something is wrong.
	maxPatience = 10 * time.Minute
)

// Inspect implements [continuity.Destination].
func (l *Ledger) Inspect(ctx context.Context, reader string) (c continuity.Contents, err error) {
	err = l.ask(ctx, func(ctx context.Context) error {
		if c, err = l.load(ctx, reader); err != nil && ctx.Err() == nil { // an idle connection may have been dropped
			c, err = l.load(ctx, reader)
		}
		if l.unchecked = len(l.claims.bySource) > 0; err == nil && c.Database != continuity.Unidentified {
			l.failingSince = time.Time{}
		}
		return err
	})
	return c, err
}

// Identify implements [continuity.Table].
func (l *Ledger) Identify(ctx context.Context, reader, id string) error {
	number := rand.Int64N(1 << 46) // nine digits in a receipt
	if id != continuity.Unidentified {
		var err error
		if number, err = strconv.ParseInt(id, 36, 64); err != nil {
			return fmt.Errorf("the checkpoint has a malformed id: %w", err)
		}
	}
	return l.ask(ctx, func(ctx context.Context) error {
		// Another process may be first, so what counts is what is read back.
		failed := l.store.WritePositions(ctx, Rows{idKey: {0, noteOffset, number, 0}})
		if c, err := l.load(ctx, reader); err != nil || c.Database == continuity.Unidentified {
			return cmp.Or(failed, err, continuity.ErrWentBack)
		}
		return nil
	})
}

// ask does the input's work, which is tried again if it fails.
func (l *Ledger) ask(ctx context.Context, work func(context.Context) error) error {
	return l.Do(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, l.timeout)
		defer cancel()
		if err := work(ctx); err != nil {
			l.failingSince = cmp.Or(l.failingSince, time.Now())
			return retry.After(err, l.patience(l.failingSince))
		}
		return nil
	})
}

// patience is the time between looks while something has been wrong since then.
func (l *Ledger) patience(since time.Time) time.Duration {
	if !l.billed {
		return 0
	}
	return min(time.Since(since)/4, maxPatience)
}

func (l *Ledger) load(ctx context.Context, reader string) (continuity.Contents, error) {
	rows, err := l.store.ReadPositions(ctx, reader)
	if err != nil {
		return continuity.Contents{}, err
	}
	f := l.conf.Fence
	if l.database, l.auditedAt = continuity.Unidentified, time.Now(); rows[idKey] != (Numbers{}) {
		l.database = strconv.FormatInt(rows[idKey][2], 36)
	}
	c := continuity.Contents{
		Target: continuity.Target{Database: l.database, Tables: continuity.Digest(f.Route)}, Output: continuity.Digest(f.Output),
		Outputs: outputsOf(rows), Read: map[dedup.Key]message.Position{},
	}
	for key := range l.read {
		if key.Group == reader {
			delete(l.read, key)
		}
	}
	for key, numbers := range rows {
		if key.Output == f.Output+readSuffix {
			c.Read[key.Key] = numbers.read(key.Source)
			l.read[key.Key] = c.Read[key.Key].Offset
		}
	}
	l.claims.load(f, reader, rows)
	return c, nil
}

// Audit implements [continuity.Table].
func (l *Ledger) Audit(ctx context.Context, reader string, last bool) (found *continuity.Contents, err error) {
	err = l.Do(ctx, func() error {
		tracks := slices.DeleteFunc(l.tracks.Open(l), func(t *continuity.Track) bool { return t.Key.Group != reader })
		if l.worthALook(tracks, last) {
			c, err := l.load(ctx, reader)
			if err != nil {
				return err
			}
			if found = &c; l.compare(tracks, c) != nil {
				return nil //nolint:nilerr // the input has been told
			}
			if notes := l.lagging(tracks); len(notes) > 0 {
				if err := l.store.WritePositions(ctx, notes); err != nil {
					return err
				}
				l.Committed(notes)
			}
		} else if !l.unchecked {
			return nil
		}
		if last {
			return nil
		}
		return l.lookForTables(ctx)
	})
	return found, err
}

func (l *Ledger) worthALook(tracks []*continuity.Track, last bool) bool {
	since := time.Since(l.auditedAt)
	return !l.billed || len(l.lagging(tracks)) > 0 && (last || since > billedAuditEvery) || !l.goneSince.IsZero() && since > l.patience(l.goneSince)
}

func (l *Ledger) compare(tracks []*continuity.Track, c continuity.Contents) (err error) {
	for _, t := range tracks {
		err = cmp.Or(err, t.Observe(l, l.database, c.Held(t.Key)))
	}
	return err
}

// lagging gives the notes of sources that have been read past the last write. Without them, records
// that were dropped or sent elsewhere would look like a gap once the group's offsets have expired.
func (l *Ledger) lagging(tracks []*continuity.Track) Rows {
	notes := Rows{}
	for _, t := range tracks {
		stored, known := l.read[t.Key]
		if last, ok := t.Read(); ok && last.Offset >= 0 && (!known || last.Offset > stored) {
			notes[RowKey{l.conf.Fence.Output + readSuffix, t.Key}] = readNote(last)
		}
	}
	return notes
}
