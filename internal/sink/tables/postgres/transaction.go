package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/failure"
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

// finish commits the batch's rows, unless writing them gave an error.
func (d *dialect) finish(ctx context.Context, b *batch, xid int64, err error) error {
	notes := b.Notes()
	written := slices.Concat(tablesOf(b.Rows), tablesOf(notes))
	if err == nil {
		_, err = d.run(ctx, d.planner.plan(notes))
	}
	if err == nil {
		err = d.stage(ctx, b)
	}
	return d.commit(ctx, b, xid, written, err)
}

// commit ends a transaction that has written to these tables, unless that gave an error.
func (d *dialect) commit(ctx context.Context, b *batch, xid int64, written []*table, err error) error {
	if err == nil {
		err = d.storeMetadata(ctx, b)
	}
	if err != nil {
		if err = d.rollBack(ctx, written, err); errors.Is(err, errMetadataHeld) {
			err = d.evict(ctx, []int64{metadataLock}, err)
		}
		return err
	}
	// Our writes have locked the tables, so what this finds holds until the commit.
	if altered, err := d.checkAltered(ctx, written); err != nil || altered {
		return d.rollBack(ctx, nil, cmp.Or(err, tables.ErrTableAltered))
	}
	if _, err = d.conn.PgConn().Exec(ctx, "commit").ReadAll(); err != nil && !d.Connected() {
		server := d.server
		return &tables.UnknownCommit{Cause: err, Succeeded: func(ctx context.Context) (bool, error) { return d.committed(ctx, server, xid) }}
	} else if err = classify(err); failure.IsBad(err) {
		return tables.Deferred(err)
	}
	return err
}

func (d *dialect) beginSQL() string {
	if d.conf.ReplicaRole {
		return beginSQL + "set local session_replication_role = replica; "
	}
	return beginSQL
}

// begin opens a transaction, locks the batch's partitions and stores their offsets.
func (d *dialect) begin(ctx context.Context, b *batch) (xid int64, err error) {
	results, err := d.conn.PgConn().Exec(ctx, d.beginSQL()+lockSQL(d.lockIDs(b.Partitions))+"select txid_current()").ReadAll()
	if err != nil {
		if err = d.rollBack(ctx, nil, err); client.SQLState(err) == client.LockNotAvailable {
			err = d.evict(ctx, d.lockIDs(b.Partitions), errPartitionHeld)
		}
		return 0, err
	}
	if xid, err = strconv.ParseInt(string(results[len(results)-1].Rows[0][0]), 10, 64); err == nil {
		err = d.storeOffsets(ctx, b)
	}
	if err != nil {
		return 0, d.rollBack(ctx, nil, err)
	}
	return xid, nil
}

// rollBack returns cause, unless one of the tables has changed, which may be why.
func (d *dialect) rollBack(ctx context.Context, written []*table, cause error) error {
	if _, err := d.conn.PgConn().Exec(ctx, "rollback").ReadAll(); err != nil {
		d.Close(ctx)
		return cause
	}
	if altered, err := d.checkAltered(ctx, written); err != nil {
		return err
	} else if altered {
		return tables.ErrTableAltered
	}
	return cause
}

// committed finds out what became of a transaction on that server, whose connection was lost.
func (d *dialect) committed(ctx context.Context, server string, xid int64) (bool, error) {
	var now, status string
	// After a crash, the number may have gone to another transaction.
	err := d.conn.QueryRow(ctx, serverSQL).Scan(&now)
	if err == nil && now == server {
		err = d.conn.QueryRow(ctx, "select coalesce(txid_status($1), '')", xid).Scan(&status)
	}
	if err == nil && status == "in progress" {
		_, err = d.conn.Exec(ctx, `select pg_terminate_backend(pid) from pg_stat_activity
			where backend_xid::text::bigint = $1 and wait_event_type = 'Client'`, uint32(xid))
		err = cmp.Or(err, errors.New("the server has not ended it yet"))
	}
	return status == "committed", err
}

func tablesOf(rows []row) (found []*table) {
	seen := map[*table]bool{}
	var last *layout
	for _, r := range rows {
		if r.layout != nil && r.layout != last && !seen[r.layout.table] {
			seen[r.layout.table] = true
			found = append(found, r.layout.table)
		}
		last = r.layout
	}
	return found
}
