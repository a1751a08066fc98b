package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

const (
	// A wait for a lock ends, so that it can be reported; it is then tried again.
	setLockTimeout = "set local lock_timeout = '5s'"

	// Every statement finds rows by key. A plan made while a table was small
	// would go on scanning it.
	beginSQL = "begin isolation level read committed; " + setLockTimeout + "; set local enable_seqscan = off; set local jit = off; " +
		"select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'; "

	// The statistics are reset by a crash that the postmaster survives.
	serverSQL = "select concat_ws(' ', extract(epoch from pg_postmaster_start_time()), extract(epoch from pg_stat_get_bgwriter_stat_reset_time()))"
)

// transact commits what write does, with the positions that the batch reaches.
// write returns the rows that it knows of, even when it fails.
func (w *Writer) transact(ctx context.Context, b batch, write func() ([]row, error)) error {
	xid, err := w.begin(ctx, b)
	if err != nil {
		return err
	}
	rows, err := write()
	return w.finish(ctx, b, xid, rows, err)
}

// finish commits the batch's rows, unless writing them gave an error.
func (w *Writer) finish(ctx context.Context, b batch, xid int64, rows []row, err error) error {
	tables := tablesOf(rows)
	if err == nil {
		err = w.storeNotes(ctx, w.ledger.Claims(b.msgs))
	}
	if err != nil {
		if err = w.rollBack(ctx, tables, err); errors.Is(err, errNotesHeld) {
			err = w.evict(ctx, []int64{notesLock}, err)
		}
		return err
	}
	// Our writes have locked the tables, so what this finds holds until the commit.
	if altered, err := w.catalog.refresh(ctx, w.conn, tables); err != nil || altered {
		return w.rollBack(ctx, nil, cmp.Or(err, errAltered))
	}
	counts := countRows(rows)
	if _, err := w.conn.PgConn().Exec(ctx, "commit").ReadAll(); err != nil {
		if w.conn.IsClosed() && len(b.msgs) > 0 {
			w.lost = &lostCommit{server: w.server, xid: xid, msgs: slices.Clone(b.msgs), counts: counts}
		}
		if err = classify(err); failure.IsBad(err) {
			return deferredError{err}
		}
		return err
	}
	w.ledger.Committed(w.positions.written)
	w.report(counts)
	w.reportSkips(b, rows)
	return nil
}

func (w *Writer) begin(ctx context.Context, b batch) (xid int64, err error) {
	w.positions.written = tables.Rows{}
	script := beginSQL
	if w.conf.ReplicaRole {
		script += "set local session_replication_role = replica; "
	}
	results, err := w.conn.PgConn().Exec(ctx, script+lockSQL(w.lockIDs(b.keys))+"select txid_current()").ReadAll()
	if err != nil {
		if err = w.rollBack(ctx, nil, err); sqlState(err) == lockNotAvailable {
			err = w.evict(ctx, w.lockIDs(b.keys), errPartitionHeld)
		}
		return 0, err
	}
	if xid, err = strconv.ParseInt(string(results[len(results)-1].Rows[0][0]), 10, 64); err == nil {
		err = w.advanceOver(ctx, b)
	}
	if err != nil {
		return 0, w.rollBack(ctx, nil, err)
	}
	return xid, nil
}

// rollBack returns cause, unless one of the tables has changed, which may be why.
func (w *Writer) rollBack(ctx context.Context, tables []*table, cause error) error {
	if _, err := w.conn.PgConn().Exec(ctx, "rollback").ReadAll(); err != nil {
		w.Close(ctx)
		return cause
	}
	if altered, err := w.catalog.refresh(ctx, w.conn, tables); err != nil {
		return err
	} else if altered {
		return errAltered
	}
	return cause
}

// lostCommit is a transaction whose COMMIT got no answer. To apply it twice would
// fire triggers twice, and could fail on values that it has moved between rows.
type lostCommit struct {
	server string
	xid    int64
	msgs   service.MessageBatch
	counts map[rowKind]int64
}

// settleLost returns msgs, less those that the lost commit turns out to have applied.
func (w *Writer) settleLost(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	lost := w.lost
	var server, status string
	// After a crash, the number may have gone to another transaction.
	err := w.conn.QueryRow(ctx, serverSQL).Scan(&server)
	if err == nil && server == lost.server {
		err = w.conn.QueryRow(ctx, "select coalesce(txid_status($1), '')", lost.xid).Scan(&status)
	}
	if err == nil && status == "in progress" {
		_, err = w.conn.Exec(ctx, `select pg_terminate_backend(pid) from pg_stat_activity
			where backend_xid::text::bigint = $1 and wait_event_type = 'Client'`, uint32(lost.xid))
		err = cmp.Or(err, errors.New("the server has not ended it yet"))
	}
	if err != nil {
		return msgs, fmt.Errorf("finding out what became of a COMMIT that got no answer: %w", err)
	}
	if w.lost = nil; status != "committed" {
		return msgs, nil
	}
	w.log.Infof("The COMMIT that got no answer had succeeded")
	w.report(lost.counts)
	done := make(map[*service.Message]bool, len(lost.msgs))
	for _, m := range lost.msgs {
		done[m] = true
	}
	return slices.DeleteFunc(slices.Clone(msgs), func(m *service.Message) bool { return done[m] }), nil
}

func tablesOf(rows []row) (tables []*table) {
	seen := map[*table]bool{}
	var last *layout
	for _, r := range rows {
		if r.layout != nil && r.layout != last && !seen[r.layout.table] {
			seen[r.layout.table] = true
			tables = append(tables, r.layout.table)
		}
		last = r.layout
	}
	return tables
}

type rowKind struct {
	table *table
	op    change.Op
}

func countRows(rows []row) map[rowKind]int64 {
	counts := map[rowKind]int64{}
	for _, r := range rows {
		if r.layout != nil {
			counts[rowKind{r.layout.table, r.op}]++
		}
	}
	return counts
}

func (w *Writer) report(counts map[rowKind]int64) {
	for kind, n := range counts {
		w.reporter.Applied(n, kind.table.label, kind.op)
	}
}
