package postgres

import (
	"context"
	"fmt"
)

// A deferred constraint is checked at COMMIT, whose error names no row.

// checkSQL sets a variable to a number if a COMMIT here would succeed.
const checkSQL = `do $$ begin
	set constraints all immediate; set constraints all deferred; perform set_config('foz.valid_rows', '%d', true);
	exception when lock_not_available or deadlock_detected then raise; when others then null;
end $$`

// lastRows is where to look first: a batch often just ends inside a source's transaction.
const lastRows = 256

// validPrefix counts the longest run of leading rows that satisfies the deferred constraints.
func (d *dialect) validPrefix(ctx context.Context, b *batch) (n int, err error) {
	if len(b.Rows) > lastRows {
		if n, err = d.dryRun(ctx, b, len(b.Rows)-lastRows); n > 0 || err != nil {
			return n, err
		}
	}
	return d.dryRun(ctx, b, 0)
}

// dryRun applies rows, checks after each but those before from, and rolls back.
func (d *dialect) dryRun(ctx context.Context, b *batch, from int) (n int, err error) {
	var steps []step
	for _, s := range inOrder(b.Rows) {
		if steps = append(steps, s); s.row >= from {
			steps = append(steps, step{statement: &statement{sql: fmt.Sprintf(checkSQL, s.row+1), table: s.table}, row: s.row})
		}
	}
	if _, err := d.begin(ctx, b.First(0)); err != nil {
		return 0, err
	}
	if _, err = d.run(ctx, steps); err == nil {
		err = d.conn.QueryRow(ctx, "select coalesce(nullif(current_setting('foz.valid_rows', true), ''), '0')::int").Scan(&n)
	}
	return n, d.rollBack(ctx, tablesOf(b.Rows), err)
}
