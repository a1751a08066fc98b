package postgres

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// walIdentity identifies a server's WAL.
type walIdentity struct {
	system  string
	history history
	end     pglogrepl.LSN
}

// processState is what this process remembers, across sessions, of the WAL that it has read. The checkpoint
// can't serve for that: it is stored in the source, so a failover or a restore rolls it back too.
type processState struct {
	// id is that of the checkpoint, or "" before the first session.
	id      string
	wal     walIdentity
	started time.Time // when the server started
	// reading is set once this process may have sent something, and so can tell whether a fork lost it.
	reading bool
	// held is when this process last knew that it held the lock.
	held time.Time
	// stored is the LSN of the last checkpoint, beyond which nothing is confirmed to the slot.
	stored atomic.Uint64
	// last is the last transaction that changed a captured table, and changed is where it ends.
	last    pglogrepl.BeginMessage
	changed atomic.Uint64
	recent  recentCommits
	// advised is set once the tables' warnings have been logged.
	advised bool
	// toastRead is the end of the WAL when a TOAST value was last read from its table.
	toastRead pglogrepl.LSN
}

// sent returns the LSN before which lie all changes that were sent, or that are in the rows that were.
func (p *processState) sent() pglogrepl.LSN { return pglogrepl.LSN(p.changed.Load()) }

// lostInFork describes what was sent but is no longer in the WAL because the timeline forked, or returns "".
func (p *processState) lostInFork(now walIdentity) string {
	if p.id == "" || p.wal.system != now.system {
		return ""
	}
	fork, sent := p.wal.history.fork(now.history), max(p.sent(), p.toastRead)
	if sent <= fork {
		return ""
	}
	return fmt.Sprintf("the server's history forked at LSN %v, as in a failover to a standby that lagged (timeline %s, now %s), and changes up to %v were already sent, "+
		"so the destination has changes that the source has lost", fork, p.wal.history.current(), now.history.current(), sent)
}

func (s *session) identify(ctx context.Context) error {
	system, err := pglogrepl.IdentifySystem(ctx, s.walsender)
	if err != nil {
		return fmt.Errorf("identifying the server: %w", err)
	}
	var file pglogrepl.TimelineHistoryResult
	if system.Timeline != 1 { // timeline 1 has no history file
		file, err = pglogrepl.TimelineHistory(ctx, s.walsender, system.Timeline)
	}
	s.wal = walIdentity{system: system.SystemID, end: system.XLogPos}
	if err == nil {
		s.wal.history, err = parseHistory(string(file.Content), uint32(system.Timeline))
	}
	if client.SQLState(err) == client.UndefinedFile { // as after pg_resetwal, or where the provider keeps the WAL elsewhere
		s.wal.history, err = history{{uint32(system.Timeline), never}}, nil
	}
	if err != nil {
		return fmt.Errorf("reading the history of timeline %d: %w", system.Timeline, err)
	}
	return nil
}

// checkWAL stops the input unless the server's WAL has all that was sent. It returns
// the LSN up to which that WAL is known to be the one that this process has read.
func (s *session) checkWAL(ctx context.Context, pub publication, confirmed pglogrepl.LSN) (common pglogrepl.LSN, err error) {
	stored := pub.state
	if stored == nil {
		return never, nil
	}
	const another = "this is a different server than before (its system identifier is %s, and was %s), so its WAL does not continue from the checkpoint"
	switch source := pub.source; {
	case source.Lost != "":
		return 0, s.gap(source.Lost)
	case source.System != "" && source.System != s.wal.system:
		return 0, s.gap(fmt.Sprintf(another, s.wal.system, source.System))
	case s.process.id != "" && s.process.wal.system != s.wal.system:
		return 0, s.gap(fmt.Sprintf(another, s.wal.system, s.process.wal.system))
	case lsnOf(stored.LSN) > s.wal.end:
		return 0, s.gap(fmt.Sprintf("the server's WAL ends at LSN %v, before the checkpoint at %v, so it is not the WAL that was read", s.wal.end, lsnOf(stored.LSN)))
	case s.process.id == "":
		return never, nil
	}

	if cause := s.process.lostInFork(s.wal); cause != "" {
		return 0, s.recordLoss(ctx, pub, cause)
	}
	if common = s.process.wal.history.fork(s.wal.history); common != never {
		s.log.Infof("The server's history forked at LSN %v (timeline %s, now %s), and no change past that was sent", common, s.process.wal.history.current(), s.wal.history.current())
		return common, nil
	}
	if s.server.started.Equal(s.process.started) && lsnOf(s.dispatcher.LSN()) <= s.wal.end && uint64(stored.LSN.Block) >= s.process.stored.Load() {
		return never, nil
	}

	// A server that is restored from a file-level backup stays on its timeline, so look for the last change that was sent.
	kept := true
	if last := s.process.last.FinalLSN; last >= lsnOf(stored.LSN) {
		if kept = confirmed != 0 && confirmed <= last && last < s.wal.end; kept {
			if kept, err = s.findLastSent(ctx); err != nil {
				return 0, fmt.Errorf("looking in slot %s for the last change that was sent: %w", s.slot, err)
			}
		}
	}
	if !kept {
		return 0, s.recordLoss(ctx, pub, fmt.Sprintf("the server has gone back to an earlier state, as when its data directory is restored from a backup, "+
			"and changes up to LSN %v were already sent, so the destination has changes that the source has lost", s.process.sent()))
	}
	return max(lsnOf(stored.LSN), s.process.sent()), nil
}

// findLastSent reports whether the WAL still has the last transaction that was sent, at the same LSN.
func (s *session) findLastSent(ctx context.Context) (found bool, err error) {
	s.unlocked(func() { found, err = s.comesFirst(ctx, s.process.last) })
	if err != nil {
		return false, err
	}
	// A connection can stream only once.
	if err := s.closeWalsender(ctx); err != nil {
		return false, err
	}
	return found, s.connectWalsender(ctx)
}

func (s *session) comesFirst(ctx context.Context, want pglogrepl.BeginMessage) (bool, error) {
	for err := s.startReplication(ctx, want.FinalLSN); ; {
		if err != nil {
			return false, err
		}
		var received pgproto3.BackendMessage
		received, err = s.walsender.ReceiveMessage(ctx)
		switch m := received.(type) {
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errShutdown
		case *pgproto3.CopyData:
			alive, data, err := parseCopyData(m.Data)
			switch {
			case err != nil || alive.ServerWALEnd > want.FinalLSN:
				return false, err
			case data != nil:
				first, err := pglogrepl.Parse(data)
				got, ok := first.(*pglogrepl.BeginMessage)
				return ok && got.FinalLSN == want.FinalLSN && got.Xid == want.Xid && got.CommitTime.Equal(want.CommitTime), err
			case alive.ReplyRequested:
				if err := pglogrepl.SendStandbyStatusUpdate(ctx, s.walsender, pglogrepl.StandbyStatusUpdate{}); err != nil {
					return false, err
				}
			}
		}
	}
}

// recordLoss stores in the checkpoint what only this process knows. Otherwise a restart would continue as if nothing were lost.
func (s *session) recordLoss(ctx context.Context, pub publication, cause string) error {
	if state := *pub.state; state.ID == s.process.id {
		pub.source.Lost = cause
		state.Source = pub.source.text()
		if err := s.storeState(ctx, state); err != nil {
			return fmt.Errorf("%s; %w", cause, err)
		}
	}
	return s.gap(cause)
}

// gap returns the error for a slot that can still be read, but that the destination no longer matches.
func (s *session) gap(cause string) error {
	return continuity.Stopf("%s. %s. To continue with the destination as it is, including any rows that the source lacks, run `comment on publication %s is null;` instead",
		cause, s.remedyStartOver(true), s.publicationName())
}

func (s *session) remedyStartOver(hasSlot bool) string {
	script := "drop publication if exists " + s.publicationName() + ";"
	if hasSlot {
		script += " select pg_drop_replication_slot('" + s.slot + "');"
	}
	return "To start over, empty the destination, run `" + script + "` and start Foz again"
}

// resume tells the dispatcher where to continue. Up to common, the WAL is the one that this process has read.
// If the slot is past the checkpoint, and the tables can be read again instead, it says so.
func (s *session) resume(pub publication, slot slot, common pglogrepl.LSN) (missed string, err error) {
	confirmed := slot.confirmed
	state := cdc.NewState(before(confirmed))
	s.source = sourceState{System: s.wal.system, Publication: s.version, Covered: s.server.awaitsStandby}
	if pub.state != nil {
		if state = *pub.state; state.Upgraded && slot.lost == "" { // format 1 was not stored each time the slot advanced
			state.LSN.Block = max(state.LSN.Block, int64(confirmed))
		}
		if s.source.Fork = pub.source.Fork; !s.dispatcher.StoredHere(state) && s.source.Fork == 0 && state.Timeline != s.wal.history.current() {
			s.source.Fork = s.wal.history.endOf(state.Timeline)
		}
		if s.source.Fork != 0 {
			s.source.Covered = pub.source.Covered || state.Stopped || state.Upgraded
		}
		// A checkpoint is written later in the WAL than its own LSN, so a standby may have the slot's position but not the checkpoint.
		if isTagged(confirmed) && confirmed < s.source.Fork && confirmed > lsnOf(state.LSN) {
			state.LSN = before(confirmed + 1)
		}
	}
	if s.dispatcher.StoredHere(state) {
		s.dispatcher.Rewind(before(common))
	}
	s.dispatcher.Resume(state, "slot "+s.slot, message.PostgresLog)
	if state.ID != s.process.id {
		*s.process = processState{id: state.ID}
	}
	s.process.wal, s.process.started = s.wal, s.server.started
	if observed := s.dispatcher.Observed(); len(observed) > 0 && lsnOf(observed[len(observed)-1].LSN) > s.wal.end {
		s.dispatcher.ForgetPast(before(s.wal.end))
	}
	if err = s.checkConfirmed(confirmed); err == nil || !s.dispatcher.CanLeap() {
		return "", err
	}
	s.dispatcher.Leap(before(confirmed))
	return "slot " + s.slot + " " + cmp.Or(slot.lost, "was past the checkpoint"), nil
}

// checkConfirmed relies on Foz confirming no LSN before it has stored it.
func (s *session) checkConfirmed(confirmed pglogrepl.LSN) error {
	if from := lsnOf(s.dispatcher.LSN()); confirmed > from {
		return s.gap(fmt.Sprintf("slot %s is at LSN %v, past the checkpoint at %v: it was re-created, advanced or read by another program, "+
			"so changes may have been missed", s.slot, confirmed, from))
	}
	return nil
}

// End returns the end of the WAL that the checkpoint was reading. A destination that is past it has changes that
// the source has lost. After a failover that this process did not witness, that is the fork, until Read is called.
func (s *session) End(context.Context) (cdc.LSN, error) {
	if s.source.Fork != 0 {
		return before(s.source.Fork), nil
	}
	return before(max(s.wal.end, lsnOf(s.dispatcher.LSN()))), nil
}

// PossibleLoss implements [cdc.LossReporter]. The process that sent the last changes is gone, and its last checkpoints may be too.
func (s *session) PossibleLoss() string {
	if s.source.Fork == 0 || s.source.Covered || s.process.reading {
		return ""
	}
	return fmt.Sprintf("the server's history forked at LSN %v, as in a failover, and the process that was reading it is gone. "+
		"If the standby lagged, changes were sent that the source has lost; synchronized_standby_slots rules that out", s.source.Fork)
}
