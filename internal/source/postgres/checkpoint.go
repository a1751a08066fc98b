package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// sourceState is the PostgreSQL-specific part of a checkpoint.
type sourceState struct {
	// System is the server's system identifier.
	System string `json:"system"`
	// Publication is the version of the publication under which the tables have been read.
	Publication publicationVersion `json:"publication"`
	// Fork is where an earlier timeline ended. It is cleared before anything is sent from the current one.
	Fork pglogrepl.LSN `json:"fork,omitempty"`
	// Covered is set if any standby with this checkpoint has all that was sent. While Fork is set, it refers to the earlier timeline.
	Covered bool `json:"covered,omitempty"`
	// Horizon is a transaction id before which all had ended when the catalog was last found to be as the checkpoint has it.
	Horizon int64 `json:"horizon,omitempty"`
	// Lost says why the input has stopped permanently.
	Lost string `json:"lost,omitempty"`
}

func (s sourceState) text() json.RawMessage {
	text, _ := json.Marshal(s) // it holds only strings and numbers
	return text
}

// watchInterval is how often the publication and the server's write activity are checked.
const watchInterval = 3 * time.Second

// Save confirms an LSN to the slot only after storing it, so a slot that is ahead of the checkpoint was moved by someone else.
func (s *session) Save(ctx context.Context, state cdc.State, whole bool) error {
	return s.guard(ctx, func(ctx context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		lsn, stored := lsnOf(state.LSN), pglogrepl.LSN(s.process.stored.Load())
		// A checkpoint exactly at the end of a change is followed by one more, as the slot is then a byte short of it: see tagged.
		if whole || lsn > stored && s.process.changed.Load() >= uint64(stored) || s.activity.due(stored, lsn) || lsn > stored && s.isAwaited(ctx) {
			var source sourceState
			if json.Unmarshal(state.Source, &source) == nil { // it alone is no reason to write
				source.Horizon = s.horizon.Load()
				state.Source = source.text()
			}
			if err := s.storeState(ctx, state); err != nil {
				return err
			}
			s.activity.xid++ // the checkpoint's own transaction
			s.process.stored.Store(uint64(lsn))
			if err := s.confirm(ctx); err != nil {
				return err
			}
		}
		if time.Since(s.watched) < watchInterval {
			return nil
		}
		s.watched = time.Now()
		if err := s.watchPublication(ctx); err != nil {
			return err
		}
		return s.watchWAL(ctx)
	})
}

func (s *session) storeState(ctx context.Context, state cdc.State) error {
	// COMMENT takes no parameter. With standard_conforming_strings, only a quote needs escaping.
	if _, err := s.admin.PgConn().Exec(ctx, "comment on publication "+s.publicationName()+" is "+literal(string(state.Text()))).ReadAll(); err != nil {
		return fmt.Errorf("storing the checkpoint on publication %s: %w", s.slot, err)
	}
	return nil
}

// confirm sends a standby status update. It is also a heartbeat, and asks for a reply while the stream is idle.
func (s *session) confirm(ctx context.Context) error {
	return s.sendStatus(ctx, s.monitors.walsender.waiting.Load() != 0)
}

func (s *session) sendStatus(ctx context.Context, reply bool) error {
	if !s.monitors.walsender.streaming.Load() {
		return nil
	}
	s.confirming.Lock()
	defer s.confirming.Unlock()
	err := pglogrepl.SendStandbyStatusUpdate(ctx, s.walsender, pglogrepl.StandbyStatusUpdate{
		WALWritePosition: tagged(pglogrepl.LSN(s.process.stored.Load())), ReplyRequested: reply,
	})
	if err != nil {
		return fmt.Errorf("sending a status update for slot %s: %w", s.slot, err)
	}
	return nil
}

// tagged returns the LSN to confirm for a checkpoint. WAL records start at even LSNs, so the odd
// LSN before one means the same to the server, and shows that it was Foz that advanced the slot.
func tagged(lsn pglogrepl.LSN) pglogrepl.LSN {
	if lsn == 0 || isTagged(lsn) {
		return lsn
	}
	return lsn - 1
}

func isTagged(confirmed pglogrepl.LSN) bool { return confirmed%2 == 1 }

// activity decides when to advance the slot while none of the captured tables changes. That takes a checkpoint,
// which itself writes WAL, so advancing whenever the WAL has grown would keep an idle server writing forever.
type activity struct {
	// xid is the server's next transaction id when other sessions were last seen writing, plus Foz's own transactions since.
	xid int64
	// end is where the WAL ended then.
	end pglogrepl.LSN
	// slack is more than the WAL grows by when archive_timeout closes a segment.
	slack pglogrepl.LSN
}

func (a activity) due(stored, reached pglogrepl.LSN) bool {
	return stored < a.end && a.end <= reached || a.slack > 0 && reached > stored+a.slack
}

// walSQL counts the active slots because other pipelines' checkpoints are transactions too. Each pipeline
// waits for more transactions than one round of all the others makes, so they can't keep each other
// writing. A server that treats Foz as a synchronous standby finishes no transaction until Foz confirms it.
const walSQL = `
select txid_snapshot_xmax(txid_current_snapshot()), pg_current_wal_lsn()::text, 2 * pg_size_bytes(current_setting('wal_segment_size')),
  greatest(count(*) filter (where active and slot_type = 'logical'), 1),
  current_setting('synchronous_standby_names') <> '' and exists (select from pg_stat_activity where backend_xid is not null),
  coalesce(max(pg_current_wal_lsn() - restart_lsn) filter (where slot_name = $1), 0)::bigint
from pg_replication_slots`

func (s *session) watchWAL(ctx context.Context) error {
	var xid, slack, readers, retained int64
	var end pglogrepl.LSN
	var awaited bool
	if err := s.admin.QueryRow(ctx, walSQL, s.slot).Scan(&xid, &end, &slack, &readers, &awaited, &retained); err != nil {
		return fmt.Errorf("reading the state of slot %s: %w", s.slot, err)
	}
	s.retained.Set(retained)
	if uint64(s.activity.end) <= s.process.stored.Load() && (awaited || xid-s.activity.xid >= readers) {
		s.activity = activity{xid: xid, end: end, slack: pglogrepl.LSN(slack)}
	}
	return nil
}
