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

// meteredAuditEvery is how often a metered database is told how far records have been read past the last write.
const meteredAuditEvery = time.Hour

// Inspect implements [continuity.Destination].
func (s *positionStore) Inspect(ctx context.Context, reader string) (c continuity.Contents, err error) {
	err = s.forInput(ctx, func(ctx context.Context) error {
		if c, err = s.load(ctx, reader); err != nil && ctx.Err() == nil { // an idle connection may have been dropped
			c, err = s.load(ctx, reader)
		}
		if s.unchecked = len(s.tables.bySource) > 0; err == nil && c.Database != continuity.Unidentified {
			s.failingSince = time.Time{}
		}
		return err
	})
	return c, err
}

// Identify implements [continuity.Table].
func (s *positionStore) Identify(ctx context.Context, reader, id string) error {
	number := rand.Int64N(1 << 46) // nine digits in a commit's metadata
	if id != continuity.Unidentified {
		var err error
		if number, err = strconv.ParseInt(id, 36, 64); err != nil {
			return fmt.Errorf("the checkpoint has a malformed id: %w", err)
		}
	}
	return s.forInput(ctx, func(ctx context.Context) error {
		// Another process may be first, so what counts is what is read back.
		failed := s.write(ctx, PositionRows{idKey: {0, metadataOffset, number, 0}})
		if c, err := s.load(ctx, reader); err != nil || c.Database == continuity.Unidentified {
			return cmp.Or(failed, err, continuity.ErrWentBack)
		}
		return nil
	})
}

// forInput does work for an input, which retries it if it fails.
func (s *positionStore) forInput(ctx context.Context, work func(context.Context) error) error {
	return s.do(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, s.rules.Timeout)
		defer cancel()
		if err := work(ctx); err != nil {
			s.failingSince = cmp.Or(s.failingSince, time.Now())
			return retry.After(err, s.rules.backoff(s.failingSince))
		}
		return nil
	})
}

func (s *positionStore) load(ctx context.Context, reader string) (continuity.Contents, error) {
	if err := s.connect(ctx); err != nil {
		return continuity.Contents{}, err
	}
	rows, err := s.scan(ctx, reader, nil, false)
	if err != nil {
		return continuity.Contents{}, s.db.Recover(ctx, err)
	}
	d := s.rules.Dedup
	if s.database, s.auditedAt = continuity.Unidentified, time.Now(); rows[idKey] != (PositionValues{}) {
		s.database = strconv.FormatInt(rows[idKey][2], 36)
	}
	c := continuity.Contents{
		Target: continuity.Target{Database: s.database, Tables: continuity.Digest(d.Route)}, Output: continuity.Digest(d.Output),
		Outputs: outputsOf(rows), Read: map[dedup.Key]message.Position{},
	}
	for key := range s.read {
		if key.Group == reader {
			delete(s.read, key)
		}
	}
	for key, values := range rows {
		if key.Output == d.Output+readSuffix {
			c.Read[key.Key] = values.read(key.Source)
			s.read[key.Key] = c.Read[key.Key].Offset
		}
	}
	s.tables.load(d, reader, rows)
	s.stopped.load(d, reader, rows)
	for key, values := range rows {
		if key == d.stagedKey(key.Key) {
			s.staged.set(key.Key, values.transaction())
		}
	}
	s.loaded, s.readers[reader] = rows, true
	return c, nil
}

// Audit implements [continuity.Table].
func (s *positionStore) Audit(ctx context.Context, reader string, last bool) (found *continuity.Contents, err error) {
	err = s.do(ctx, func() error {
		tracks := slices.DeleteFunc(s.tracks.Open(s), func(t *continuity.Track) bool { return t.Key.Group != reader })
		if s.shouldAudit(tracks, last) {
			c, err := s.load(ctx, reader)
			if err != nil {
				return err
			}
			if found = &c; s.compare(tracks, c) != nil {
				return nil //nolint:nilerr // the input has been told
			}
			if rows := s.lagging(tracks); len(rows) > 0 {
				if err := s.write(ctx, rows); err != nil {
					return err
				}
			}
		} else if !s.unchecked {
			return nil
		}
		if last {
			return nil
		}
		return s.auditTables(ctx)
	})
	return found, err
}

func (s *positionStore) shouldAudit(tracks []*continuity.Track, last bool) bool {
	since := time.Since(s.auditedAt)
	return !s.rules.Metered || len(s.lagging(tracks)) > 0 && (last || since > meteredAuditEvery) || !s.goneSince.IsZero() && since > s.rules.backoff(s.goneSince)
}

func (s *positionStore) compare(tracks []*continuity.Track, c continuity.Contents) (err error) {
	for _, t := range tracks {
		err = cmp.Or(err, t.Observe(s, s.database, c.Held(t.Key)))
	}
	return err
}

// lagging gives the #read rows of sources that have been read past the last write. Without them, records
// that were dropped or sent elsewhere would look like a gap once the group's offsets have expired.
func (s *positionStore) lagging(tracks []*continuity.Track) PositionRows {
	rows := PositionRows{}
	for _, t := range tracks {
		stored, known := s.read[t.Key]
		if last, ok := t.Read(); ok && last.Offset >= 0 && (!known || last.Offset > stored) {
			rows[PositionKey{s.rules.Dedup.Output + readSuffix, t.Key}] = readValues(last)
		}
	}
	return rows
}
