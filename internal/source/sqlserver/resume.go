package sqlserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// resume continues from the checkpoint, after checking that the database still has what was
// read. A restore or a failover ends every connection, so checking once per session is enough.
func (s *session) resume(ctx context.Context, found []cdc.SourceTable, latest commit) error {
	stored, ours, err := s.store.load(ctx)
	switch {
	case err == nil:
		if err := s.conf.Selection.CheckOwner(stored.State, found, "checkpoint_key"); err != nil {
			return err
		}
	case !errors.Is(err, service.ErrKeyNotFound):
		return err
	case s.dispatcher.HasStored():
		s.log.Warnf("Cache %s has lost checkpoint %s, so Foz is storing it again. Use a durable cache", s.conf.Cache, s.store.key)
		stored, ours = s.store.current(), true
	case s.textLimit != nil:
		return s.textLimit // only at the first start; later it would stop a replica that is correct
	default:
		s.log.Infof("Cache %s has no checkpoint %s, so this is a first start", s.conf.Cache, s.store.key)
		stored.State = cdc.NewState(latest.LSN)
	}

	read := stored.LSN
	if ours {
		read = s.dispatcher.LSN()
	}
	if len(stored.history.Commits) == 0 { // anything that is captured may have been sent
		err, stored.history = s.checkLogEnd(latest, read), history{Commits: []commit{latest}}
	} else {
		stored, err = s.rewindToShared(ctx, stored, read)
	}
	if err != nil {
		return err
	}
	stored.history.Fork = s.db.Fork
	s.store.setHistory(stored.history)
	s.dispatcher.Resume(stored.State, s.sourceName(), message.SQLServerLog)
	return nil
}

func (s *session) checkLogEnd(latest commit, read cdc.LSN) error {
	if latest.LSN.Compare(read) < 0 {
		return s.stopf("the database's transaction log ends at LSN %s, before the checkpoint at %s: it has been restored, or is another database", lsnText(latest.LSN), lsnText(read))
	}
	return nil
}

// rewindToShared rewinds a checkpoint to the last of its commits that the database still has.
func (s *session) rewindToShared(ctx context.Context, c checkpoint, read cdc.LSN) (checkpoint, error) {
	h := c.history
	shared, err := s.sharedCommits(ctx, h)
	if err != nil {
		return c, err
	}
	recovered := h.Fork != s.db.Fork && h.Fork != "" && s.db.Fork != ""
	if !recovered && len(shared) == len(h.Commits) {
		return c, nil
	} else if h.Ahead {
		return c, s.stopf("database %s has been restored, or has failed over with data loss, since rows were read from its tables. "+
			"The capture job had not caught up with those rows, so the destination may have changes that the database has lost", s.db.Name)
	}
	c.history.Commits = shared
	at := c.history.last()
	if at.LSN.Compare(read) < 0 {
		s.log.Warnf("Database %s has been restored or has failed over, and no longer has %v. Nothing that it lost was sent, so it is read from %v", s.db.Name, h.last(), at)
	}
	if at.LSN.Compare(c.LSN) < 0 {
		c.LSN = at.LSN
	}
	// An output may have stored an LSN that is now being reused. Clearing Run makes the dispatcher discard what it has read.
	c.Epoch, c.Run = c.Epoch+1, ""
	return c, nil
}

// sharedCommits returns the commits of h up to the last one that the database has.
func (s *session) sharedCommits(ctx context.Context, h history) ([]commit, error) {
	for i, c := range slices.Backward(h.Commits) {
		if found, err := s.commitFrom(ctx, c.LSN); err != nil || found.is(c) {
			return h.Commits[:i+1], err
		}
	}
	first, err := s.commitFrom(ctx, cdc.LSN{})
	if err != nil {
		return nil, err
	} else if first.LSN.Compare(h.last().LSN) <= 0 {
		return nil, s.stopf("changes were sent up to %v, but database %s doesn't have that commit: it has been restored to an earlier point, "+
			"has failed over with data loss, or is another database. If dsn points to the wrong database, or to a replica that lags, fix that", h.sent(), s.db.Name)
	}
	var names []string
	for _, t := range s.tables {
		names = append(names, t.Name.String())
	}
	return nil, s.stopf("changes of %.300s have been missed: they were read up to %v, but the database's captured changes begin at %v. "+
		"The CDC cleanup job has removed them, CDC was disabled and enabled again, or it is another database", strings.Join(names, ", "), h.last(), first)
}

func (s *session) commitFrom(ctx context.Context, lsn cdc.LSN) (commit, error) {
	lsn, at, err := s.server.CommitFrom(ctx, lsn)
	if err != nil {
		return commit{}, fmt.Errorf("looking for the checkpoint in cdc.lsn_time_mapping: %w", err)
	}
	return commitAt(lsn, at), nil
}

// willSend must be called before a commit's changes are dispatched, or a crash would hide that they were sent.
func (s *session) willSend(ctx context.Context, c commit) error {
	if h := s.store.current().history; c.LSN.Compare(h.sent().LSN) > 0 {
		return s.store.saveHistory(ctx, h.withSent(c))
	}
	return nil
}

// willReadTables must be called before rows are read from a table, which is ahead of its change table.
func (s *session) willReadTables(ctx context.Context) error {
	s.tablesRead = time.Time{}
	h := s.store.current().history
	if h.Ahead {
		return nil
	}
	h.Ahead = true
	return s.store.saveHistory(ctx, h)
}

// catchUp takes the time of the last commit that was read. Once that is later than
// the last read from a table, everything in those rows has also arrived as changes.
func (s *session) catchUp(ctx context.Context, committed time.Time) (err error) {
	switch h := s.store.current().history; {
	case !h.Ahead:
	case s.tablesRead.IsZero():
		if s.tablesRead, err = s.server.Now(ctx); err != nil {
			return fmt.Errorf("reading the server's clock: %w", err)
		}
	case committed.After(s.tablesRead):
		h.Ahead = false
		s.store.setHistory(h)
	}
	return nil
}

// Retains implements [cdc.Retainer]. If the cleanup job runs after it has answered, the next poll stops the input.
func (s *session) Retains(ctx context.Context, lsn cdc.LSN) (bool, error) {
	if err := s.refreshInstances(ctx); err != nil {
		return false, err
	}
	for _, t := range s.tables {
		has := func(instance Instance) bool { return instance.Min != cdc.LSN{} && s.covers(t, instance, lsn) }
		if s.dispatcher.Table(t.Name).Phase != cdc.Waiting && !slices.ContainsFunc(t.instances, has) {
			return false, nil
		}
	}
	return true, nil
}

// End implements [cdc.EndReporter], for when the cache has been restored along with the database.
func (s *session) End(ctx context.Context) (cdc.LSN, error) {
	lsn, _, err := s.latest(ctx)
	return lsn, err
}
