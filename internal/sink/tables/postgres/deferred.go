package postgres

import (
	"context"
	"errors"
	"fmt"
)

// deferredError is a refusal at COMMIT, which names no row. Later rows may mend it.
type deferredError struct{ error }

func (e deferredError) Unwrap() error { return e.error }

// Deferred reports whether a row broke a deferred constraint.
func Deferred(cause error) bool { return errors.As(cause, new(deferredError)) }

// checkSQL notes a number if a COMMIT here would succeed.
const checkSQL = `do $$ begin
	set constraints all immediate; set constraints all deferred; perform set_config('foz.sound', '%d', true);
	exception when lock_not_available or deadlock_detected then raise; when others then null;
end $$`

// lastRows is where to look first: a batch often just ends inside a source's transaction.
const lastRows = 256

// soundRows counts the most leading rows that leave the deferred constraints met.
func (w *Writer) soundRows(ctx context.Context, b batch, rows []row) (n int, err error) {
	if len(rows) > lastRows {
		if n, err = w.rehearse(ctx, b, rows, len(rows)-lastRows); n > 0 || err != nil {
			return n, err
		}
	}
	return w.rehearse(ctx, b, rows, 0)
}

// rehearse applies rows, checks after each but those before from, and rolls back.
func (w *Writer) rehearse(ctx context.Context, b batch, rows []row, from int) (n int, err error) {
	var steps []step
	for _, s := range inOrder(rows) {
		if steps = append(steps, s); s.row >= from {
			steps = append(steps, step{statement: &statement{sql: fmt.Sprintf(checkSQL, s.row+1), table: s.table}, row: s.row})
		}
	}
	if _, err := w.begin(ctx, b.first(0)); err != nil {
		return 0, err
	}
	if _, err = w.run(ctx, steps); err == nil {
		err = w.conn.QueryRow(ctx, "select coalesce(nullif(current_setting('foz.sound', true), ''), '0')::int").Scan(&n)
	}
	return n, w.rollBack(ctx, tablesOf(rows), err)
}
