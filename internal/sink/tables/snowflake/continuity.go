package snowflake

import (
	"context"
	"fmt"

	"github.com/foz-stream/foz/internal/sink/tables"
)

// A Writer is its ledger's [tables.Store].

// Ledger is the writer's part in continuity.
func (w *Writer) Ledger() *tables.Ledger { return w.ledger }

// ReadPositions implements [tables.Store].
func (w *Writer) ReadPositions(ctx context.Context, reader string) (rows tables.Rows, err error) {
	if err := w.Connect(ctx); err != nil {
		return nil, err
	}
	if rows, err = w.readPositions(ctx, reader, false); err != nil {
		w.rollBack(ctx, false)
	}
	return rows, err
}

// WritePositions implements [tables.Store].
func (w *Writer) WritePositions(ctx context.Context, rows tables.Rows) error {
	_, err := w.findPositions(ctx, true)
	if err == nil {
		err = w.send(ctx, func(out *lines) { w.addPositions(rows, out) })
	}
	if err == nil {
		err = w.advance(ctx, len(rows))
	}
	if err == nil {
		_, err = w.session.Exec(ctx, "commit")
	}
	if err != nil {
		w.rollBack(ctx, false)
		return err
	}
	w.keep(rows)
	return nil
}

// Locate implements [tables.Store]. It wakes no warehouse.
func (w *Writer) Locate(ctx context.Context, names []tables.Name) (map[tables.Name]tables.Located, error) {
	found := map[tables.Name]tables.Located{}
	for _, name := range names {
		if err := w.Connect(ctx); err != nil {
			return nil, err
		}
		t, err := w.locate(ctx, name)
		if err != nil {
			return nil, err
		} else if t.sql != "" {
			found[name] = tables.Located{Ref: t.sql}
		}
	}
	return found, nil
}

// HasRows implements [tables.Store].
func (w *Writer) HasRows(ctx context.Context, name tables.Name) (bool, error) {
	t, err := w.locate(ctx, name)
	if err != nil || t.sql == "" {
		return false, err
	}
	found, err := w.session.Query(ctx, "select 1 as one from "+t.sql+" limit 1")
	return len(found) > 0, err
}

// DeleteSQL implements [tables.Store].
func (w *Writer) DeleteSQL(output string) string {
	return fmt.Sprintf(`delete from %s where "OUTPUT" = %s`, w.positions, literal(output))
}
