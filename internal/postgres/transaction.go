package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/change"
)

const (
	// A wait for a lock ends, so that it can be reported; it is then tried again.
	setLockTimeout = "set local lock_timeout = '5s'"

	// Every statement finds rows by key. A plan made while a table was small
	// would go on scanning it.
	beginSQL = "begin isolation level read committed; " + setLockTimeout + "; set local enable_seqscan = off; set local jit = off; " +
		"select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'"
)

// transact applies all the rows or none. failed is the row at which the server
// stopped, or -1.
func (w *Writer) transact(ctx context.Context, rows []row) (failed int, err error) {
	tables := tablesOf(rows)
	if _, err := w.conn.PgConn().Exec(ctx, beginSQL).ReadAll(); err != nil {
		return -1, w.rollBack(ctx, nil, err)
	}
	if failed, err = w.inOrder(ctx, rows); err != nil {
		if failed >= 0 {
			err = fmt.Errorf("table %s: %w", rows[failed].layout.table.label, classify(err))
		}
		return failed, w.rollBack(ctx, tables, err)
	}
	// Our writes have locked the tables, so what this finds holds until the commit.
	if altered, err := w.catalog.refresh(ctx, w.conn, tables); err != nil || altered {
		return -1, w.rollBack(ctx, nil, cmp.Or(err, errAltered))
	}
	if _, err := w.conn.PgConn().Exec(ctx, "commit").ReadAll(); err != nil {
		return -1, classify(err)
	}
	w.count(rows)
	return -1, nil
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

func (w *Writer) count(rows []row) {
	type kind struct {
		table *table
		op    change.Op
	}
	counts := map[kind]int64{}
	for _, r := range rows {
		if r.layout != nil {
			counts[kind{r.layout.table, r.op}]++
		}
	}
	for k, n := range counts {
		w.applied.Incr(n, k.table.label, k.op.String())
	}
}

// inOrder runs a statement for each row.
func (w *Writer) inOrder(ctx context.Context, rows []row) (failed int, err error) {
	var steps []step
	for i, r := range rows {
		if r.layout != nil {
			steps = append(steps, step{statement: r.statement(), params: r.cells, row: i})
		}
	}
	return w.run(ctx, slices.Clip(steps))
}
