package postgres

import (
	"context"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// Apply finds the first row that the server refuses by applying the rows one by one.
func (d *dialect) Apply(ctx context.Context, b *batch) error {
	failed, err := d.applyRows(ctx, b)
	switch {
	case err == nil, len(b.Rows) == 0, !d.Connected(), failed <= 0 && !failure.IsBad(err):
		return err
	case tables.IsDeferred(err) && len(b.Rows) > 1:
		n, err := d.validPrefix(ctx, b)
		if err != nil && !failure.IsBad(err) {
			return err
		}
		return &tables.Split{Rows: max(min(n, len(b.Rows)-1), 1)}
	case failure.IsBad(err):
		if failed >= 0 {
			err = d.findFix(ctx, b.Rows[failed], err)
		}
		return &tables.Split{Rows: max(failed, 0), Cause: err}
	}
	return &tables.Split{Rows: failed} // it may do better in a transaction of its own
}

// applyRows applies all the rows or none. failed is the first row that the server
// refuses when it gets them one by one, or -1.
func (d *dialect) applyRows(ctx context.Context, b *batch) (failed int, err error) {
	rows := b.Rows
	try := func(steps []step) {
		var xid int64
		failed = -1
		if xid, err = d.begin(ctx, b); err == nil {
			failed, err = d.run(ctx, steps)
			err = d.finish(ctx, b, xid, err)
		}
	}
	trusted := d.planner.trustsInserts()
	steps := d.planner.plan(rows)
	if try(steps); trusted && !d.planner.trustsInserts() {
		steps = d.planner.plan(rows)
		try(steps)
	}
	// A key is also refused when someone inserts it between our check and our insert.
	if d.refused(err) && len(rows) > 0 && (!isInOrder(steps, rows) || client.SQLState(err) == client.UniqueViolation) {
		try(inOrder(rows))
	} else if !isInOrder(steps, rows) {
		failed = -1
	}
	return failed, err
}

// refused reports whether the server refused our statements, where others
// for the same rows might do.
func (d *dialect) refused(err error) bool {
	code := client.SQLState(err)
	return code != "" && code != client.LockNotAvailable && code != client.DeadlockDetected && !d.conn.IsClosed()
}
