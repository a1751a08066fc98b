package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/delivery/retry"
)

// A commit reaches the WAL before other sessions see it: for a moment, or for as long as it waits for a synchronous standby.

// snapshot says which transactions a query has seen. Its ids are cut to the 32 bits that the WAL has.
type snapshot struct {
	xmin, xmax uint32
	running    []uint32
}

// parseSnapshot reads the text of txid_current_snapshot().
func parseSnapshot(text string) (snapshot, error) {
	var ids []uint32
	for _, field := range strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			break
		}
		ids = append(ids, uint32(id))
	}
	if len(ids) < 2 || strings.Count(text, ":") != 2 {
		return snapshot{}, fmt.Errorf("the server gave %.100q as a snapshot", text)
	}
	return snapshot{ids[0], ids[1], ids[2:]}, nil
}

func (s snapshot) sees(xid uint32) bool {
	return int32(xid-s.xmin) < 0 || int32(xid-s.xmax) < 0 && !slices.Contains(s.running, xid)
}

func (s snapshot) seesAll(xids []uint32) bool {
	return !slices.ContainsFunc(xids, func(xid uint32) bool { return !s.sees(xid) })
}

// maxRecent is more than the transactions that can be committing at once, which is one for each connection.
const maxRecent = 4096

// recentCommits has the last transactions that were read from the WAL.
type recentCommits struct {
	xids []uint32
	next int
}

func (r *recentCommits) add(xid uint32) {
	if len(r.xids) < maxRecent {
		r.xids = append(r.xids, xid)
	} else {
		r.xids[r.next], r.next = xid, (r.next+1)%maxRecent
	}
}

// awaitingSQL finds the writers that may be waiting for a standby, and that an earlier process may have read.
const awaitingSQL = `
select transactionid::text::bigint from pg_locks
where current_setting('synchronous_standby_names') <> '' and locktype = 'transactionid' and granted and pid in (
  select pid from pg_locks where mode = 'RowExclusiveLock' and database = (select oid from pg_database where datname = current_database()))`

func (s *session) findAwaiting(ctx context.Context) (err error) {
	rows, _ := s.admin.Query(ctx, awaitingSQL)
	if s.awaiting, err = pgx.CollectRows(rows, pgx.RowTo[uint32]); err != nil {
		return fmt.Errorf("looking for commits that wait for a standby: %w", err)
	}
	return nil
}

func (s *session) currentSnapshot(ctx context.Context) (snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var text string
	if err := s.admin.QueryRow(ctx, "select txid_current_snapshot()::text").Scan(&text); err != nil {
		return snapshot{}, err
	}
	return parseSnapshot(text)
}

// awaitVisible waits until queries see the current transaction.
func (s *stream) awaitVisible(ctx context.Context) error {
	for s.visible != s.begun.Xid {
		if now, err := s.currentSnapshot(ctx); err != nil {
			return err
		} else if now.sees(s.begun.Xid) {
			s.visible = s.begun.Xid
		} else if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
