package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// source is our part of a checkpoint.
type source struct {
	// System is the server's system identifier.
	System string `json:"system"`
	// Publication is the version under which the tables have been read.
	Publication version `json:"publication"`
	// Fork is where an earlier timeline ended, for as long as nothing is sent from the present one.
	Fork pglogrepl.LSN `json:"fork,omitempty"`
	// Covered is set if a standby with this checkpoint has all that was sent. It is of the earlier timeline while Fork is set.
	Covered bool `json:"covered,omitempty"`
	// Lost is why the input has stopped for good.
	Lost string `json:"lost,omitempty"`
}

func (s source) text() json.RawMessage {
	text, _ := json.Marshal(s) // it holds only strings and numbers
	return text
}

// watchEvery is how often we look at the publication, and at what else the server does.
const watchEvery = 3 * time.Second

// Save confirms to the slot only what it has stored, so a slot that is further on was moved by someone else.
func (s *session) Save(ctx context.Context, state cdc.State, whole bool) error {
	return s.guard(ctx, func(ctx context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		lsn, stored := lsnOf(state.LSN), pglogrepl.LSN(s.past.stored.Load())
		// A checkpoint at the very end of a change gets one more, as the slot is then a byte short of it.
		if whole || lsn > stored && s.past.changed.Load() >= uint64(stored) || s.others.due(stored, lsn) {
			if err := s.storeState(ctx, state); err != nil {
				return err
			}
			s.others.xid++ // that one was ours
			s.past.stored.Store(uint64(lsn))
			if err := s.confirm(ctx); err != nil {
				return err
			}
		}
		if time.Since(s.watched) < watchEvery {
			return nil
		}
		s.watched = time.Now()
		if err := s.watch(ctx); err != nil {
			return err
		}
		return s.watchLog(ctx)
	})
}

func (s *session) storeState(ctx context.Context, state cdc.State) error {
	// COMMENT takes no parameter. With standard_conforming_strings, only a quote needs escaping.
	text := strings.ReplaceAll(string(state.Text()), "'", "''")
	if _, err := s.admin.PgConn().Exec(ctx, "comment on publication "+s.publicationName()+" is '"+text+"'").ReadAll(); err != nil {
		return fmt.Errorf("storing the checkpoint on publication %s: %w", s.slot, err)
	}
	return nil
}

// confirm also tells the server that we are alive, and asks the same of it while we wait for changes.
func (s *session) confirm(ctx context.Context) error {
	if !s.links.walsender.streaming.Load() {
		return nil
	}
	s.confirming.Lock()
	defer s.confirming.Unlock()
	err := pglogrepl.SendStandbyStatusUpdate(ctx, s.walsender, pglogrepl.StandbyStatusUpdate{
		WALWritePosition: signed(pglogrepl.LSN(s.past.stored.Load())), ReplyRequested: s.links.walsender.waiting.Load() != 0,
	})
	if err != nil {
		return fmt.Errorf("confirming to slot %s: %w", s.slot, err)
	}
	return nil
}

// signed is the LSN to confirm for a checkpoint. The log's records start at even LSNs, so the
// odd one before means the same to the server, and shows that it was Foz that moved the slot.
func signed(lsn pglogrepl.LSN) pglogrepl.LSN {
	if lsn == 0 || isSigned(lsn) {
		return lsn
	}
	return lsn - 1
}

func isSigned(confirmed pglogrepl.LSN) bool { return confirmed%2 == 1 }

// activity decides when the slot moves on while none of our tables changes. That takes a checkpoint, which
// is itself written to the log, so "whenever the log has grown" would keep an idle server writing for ever.
type activity struct {
	// xid is the server's next transaction id when others were last found busy, plus our own since.
	xid int64
	// end is where the log ended then.
	end pglogrepl.LSN
	// slack is more than the log grows by when archive_timeout closes a segment.
	slack pglogrepl.LSN
}

func (a activity) due(stored, reached pglogrepl.LSN) bool {
	return stored < a.end && a.end <= reached || a.slack > 0 && reached > stored+a.slack
}

// logSQL counts the slots in use because other pipelines' checkpoints are transactions too. Each waits
// for more of them than one round of all the others makes, so they can't keep each other going.
// A server that takes us for a synchronous standby finishes no transaction until we confirm it.
const logSQL = `
select txid_snapshot_xmax(txid_current_snapshot()), pg_current_wal_lsn()::text, 2 * pg_size_bytes(current_setting('wal_segment_size')),
  greatest(count(*) filter (where active and slot_type = 'logical'), 1),
  current_setting('synchronous_standby_names') <> '' and exists (select from pg_stat_activity where backend_xid is not null),
  coalesce(max(pg_current_wal_lsn() - restart_lsn) filter (where slot_name = $1), 0)::bigint
from pg_replication_slots`

func (s *session) watchLog(ctx context.Context) error {
	var xid, slack, readers, retained int64
	var end pglogrepl.LSN
	var awaited bool
	if err := s.admin.QueryRow(ctx, logSQL, s.slot).Scan(&xid, &end, &slack, &readers, &awaited, &retained); err != nil {
		return fmt.Errorf("reading the state of slot %s: %w", s.slot, err)
	}
	s.retained.Set(retained)
	if uint64(s.others.end) <= s.past.stored.Load() && (awaited || xid-s.others.xid >= readers) {
		s.others = activity{xid: xid, end: end, slack: pglogrepl.LSN(slack)}
	}
	return nil
}
