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
	layouts map[uint32]*layout // nil for a table that is not captured
	// begun is the transaction being received. Its Xid is 0 between transactions.
	begun pglogrepl.BeginMessage
	// visible is the last xid that is known to be visible to queries.
	visible uint32
	change  rowChange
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
	st := &stream{session: s, layouts: map[uint32]*layout{}}
	err := st.snapshotIfDue(ctx, lsnOf(s.dispatcher.LSN()))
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
		if err = s.snapshotIfDue(ctx, alive.ServerWALEnd); err == nil {
			s.dispatcher.Advance(before(alive.ServerWALEnd), alive.ServerTime)
		}
		return err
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
		if err = s.snapshotIfDue(ctx, m.FinalLSN); err == nil {
			s.begun = *m
			s.dispatcher.Begin(at(m.FinalLSN), m.CommitTime)
		}
	case *pglogrepl.CommitMessage:
		if s.begun.Xid = 0; s.process.last.FinalLSN == m.CommitLSN {
			s.process.changed.Store(uint64(m.TransactionEndLSN))
		}
		s.dispatcher.Advance(before(m.TransactionEndLSN), m.CommitTime)
	case *pglogrepl.RelationMessage:
		s.layouts[m.RelationID], err = s.layoutOf(ctx, m)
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

// snapshotIfDue reads the snapshot, once all that was committed before it has been streamed.
func (s *stream) snapshotIfDue(ctx context.Context, reached pglogrepl.LSN) error {
	if s.snapshot == nil || reached < s.snapshot.lsn {
		return nil
	}
	s.dispatcher.Advance(before(s.snapshot.lsn), s.snapshot.taken)
	defer s.endSnapshot(ctx)
	return s.dispatcher.Snapshot(ctx, func(i int) error { return s.snapshotTable(ctx, s.tables[i]) })
}
