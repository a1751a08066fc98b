package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// stream decodes the WAL stream. Under pgoutput's protocol 1 the server spills
// a large transaction to its own disk, and sends it whole once it is committed.
type stream struct {
	*session
	relations map[uint32]*described
	// partition is the one that the next change is to, if that is its first.
	partition uint32
	// begun is the transaction being received. Its Xid is 0 between transactions.
	begun pglogrepl.BeginMessage
	// visible is the last xid that is known to be visible to queries.
	visible uint32
	change  rowChange

	// due are the tables to read, by index, and rescan is set when more jobs may start.
	jobs   map[*table]*job
	due    []int
	rescan bool
}

var errShutdown = errors.New("the server is shutting down")

func (s *session) Read(ctx context.Context) error { return s.guard(ctx, s.read) }

func (s *session) read(ctx context.Context) error {
	if s.process.reading = true; s.source.Fork != 0 { // see End
		source := s.source
		source.Fork, source.Covered = 0, s.server.awaitsStandby
		if err := s.dispatcher.StoreSource(ctx, source.text()); err != nil {
			return err
		}
	}
	defer context.AfterFunc(ctx, func() { _ = s.walsender.Conn().SetDeadline(time.Now()) })()
	s.reader.beforeWait = func() error {
		if err := s.checkLease(ctx); err != nil {
			return err
		}
		return s.dispatcher.Flush(ctx)
	}
	st := &stream{session: s, relations: map[uint32]*described{}, jobs: map[*table]*job{}}
	s.startWorkers()
	err := s.poll(ctx, nil)
	for err == nil {
		var received pgproto3.BackendMessage
		// ReceiveMessage would keep Save from sending status updates in the meantime.
		received, err = s.walsender.Frontend().Receive()
		switch m := received.(type) {
		case *pgproto3.CopyData:
			err = st.handleCopyData(ctx, m.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errShutdown
		}
	}
	return fmt.Errorf("reading slot %s: %w", s.slot, err)
}

// parseCopyData returns either a keepalive or a pgoutput message.
func parseCopyData(payload []byte) (alive pglogrepl.PrimaryKeepaliveMessage, data []byte, err error) {
	if len(payload) == 0 {
		return alive, nil, errMalformed
	}
	if payload[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		alive, err = pglogrepl.ParsePrimaryKeepaliveMessage(payload[1:])
		return alive, nil, err
	}
	logged, err := pglogrepl.ParseXLogData(payload[1:])
	if err != nil || len(logged.WALData) == 0 {
		return alive, nil, errMalformed
	}
	return alive, logged.WALData, nil
}

func (s *stream) handleCopyData(ctx context.Context, payload []byte) error {
	alive, data, err := parseCopyData(payload)
	if err == nil {
		err = s.checkLease(ctx)
	}
	if err != nil || data == nil && s.begun.Xid != 0 {
		return err
	}
	if data == nil {
		// This advances the slot while only other tables change.
		return s.reach(ctx, alive.ServerWALEnd, alive.ServerTime)
	}
	switch pglogrepl.MessageType(data[0]) {
	case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete:
		if err := s.change.parse(data); err != nil {
			return err
		}
		return s.apply(ctx, &s.change)
	}
	parsed, err := pglogrepl.Parse(data)
	switch m := parsed.(type) {
	case *pglogrepl.BeginMessage:
		if err = s.reach(ctx, m.FinalLSN, time.Time{}); err == nil {
			s.begun = *m
			s.process.recent.add(m.Xid)
			s.dispatcher.Begin(at(m.FinalLSN), m.CommitTime)
		}
	case *pglogrepl.CommitMessage:
		if s.begun.Xid = 0; s.process.last.FinalLSN == m.CommitLSN {
			s.process.changed.Store(uint64(m.TransactionEndLSN))
		}
		s.dispatcher.Advance(before(m.TransactionEndLSN), m.CommitTime)
	case *pglogrepl.RelationMessage:
		s.describe(m)
	case *pglogrepl.TruncateMessage:
		err = s.truncate(ctx, m.RelationIDs)
	}
	return err
}

// sending records that the current transaction changes a captured table.
func (s *stream) sending() {
	if s.begun.FinalLSN > s.process.last.FinalLSN {
		s.process.last = s.begun
		s.process.changed.Store(uint64(s.begun.FinalLSN) + 1)
	}
}

// reach does the work between transactions, once all that were committed before lsn have been read. at is the server's time, or zero.
func (s *stream) reach(ctx context.Context, lsn pglogrepl.LSN, at time.Time) error {
	if s.dispatcher.InTransaction() {
		return nil
	}
	if time.Now().After(s.nextPoll) {
		if err := s.poll(ctx, nil); err != nil {
			return err
		}
		s.rescan = true
	}
	if err := s.settle(ctx, lsn); err != nil {
		return err
	}
	if !at.IsZero() || len(s.jobs) > 0 || lsnOf(s.dispatcher.LSN()) < s.fresh {
		s.dispatcher.Advance(before(lsn), at)
	}
	if lsn < s.fresh {
		return nil
	}
	if err := s.sendChunks(ctx, lsn); err != nil {
		return err
	}
	return s.startJobs(ctx)
}
