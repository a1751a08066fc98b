package postgres

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// A Writer is its ledger's [tables.Store].

// Ledger is the writer's part in continuity.
func (w *Writer) Ledger() *tables.Ledger { return w.ledger }

// ReadPositions implements [tables.Store].
func (w *Writer) ReadPositions(ctx context.Context, reader string) (tables.Rows, error) {
	if err := w.Connect(ctx); err != nil {
		return nil, err
	}
	if found, err := w.findPositions(ctx, false); !found {
		return nil, err
	}
	return w.queryPositions(ctx, "where reader in ($1, '')", reader)
}

// WritePositions implements [tables.Store].
func (w *Writer) WritePositions(ctx context.Context, rows tables.Rows) error {
	_, err := w.findPositions(ctx, true)
	if err == nil {
		err = w.transact(ctx, batch{}, func() ([]row, error) { return nil, w.storeNotes(ctx, rows) })
	}
	if sqlState(err) == readOnly { // after a failover, the address may lead elsewhere
		w.Close(ctx)
	}
	return err
}

// Locate implements [tables.Store]. It takes one query while all is well.
func (w *Writer) Locate(ctx context.Context, names []tables.Name) (map[tables.Name]tables.Located, error) {
	if len(names) == 0 {
		return nil, nil
	}
	rows, _ := w.conn.Query(ctx, "select oid from pg_class where oid = any($1::oid[]) order by oid", slices.Collect(maps.Values(w.located)))
	alive, err := pgx.CollectRows(rows, pgx.RowTo[uint32])
	if err != nil {
		return nil, err
	}
	found := map[tables.Name]tables.Located{}
	for _, name := range names {
		oid := w.located[name]
		if _, ok := slices.BinarySearch(alive, oid); !ok {
			if _, oid, err = resolve(ctx, w.conn, tableName{name.Schema, name.Table}); err != nil {
				return nil, err
			}
		}
		if w.located[name] = oid; oid != 0 {
			found[name] = w.locatedAt(oid)
		}
	}
	return found, nil
}

func (w *Writer) locatedAt(oid uint32) tables.Located {
	return tables.Located{Home: int64(w.positions.oid), ID: int64(oid)}
}

// HasRows implements [tables.Store].
func (w *Writer) HasRows(ctx context.Context, name tables.Name) (full bool, err error) {
	_, oid, err := resolve(ctx, w.conn, tableName{name.Schema, name.Table})
	var quoted string
	if err == nil {
		err = w.conn.QueryRow(ctx, "select $1::oid::regclass::text", oid).Scan(&quoted)
	}
	if err == nil {
		err = w.conn.QueryRow(ctx, "select exists (select from "+quoted+")").Scan(&full)
	}
	return full, err
}

// DeleteSQL implements [tables.Store].
func (w *Writer) DeleteSQL(output string) string {
	return "delete from " + w.positions.sql + " where output = " + literal(output)
}

// admit has the ledger judge an event's table, which is nil if there is none.
func (w *Writer) admit(ctx context.Context, m *service.Message, e *change.Event, t *table) error {
	if t == nil {
		return w.ledger.Admit(ctx, m, e, nil)
	}
	if w.ledger.Admitted(m, e, w.locatedAt(t.oid)) {
		return nil
	}
	err := w.ledger.Admit(ctx, m, e, new(w.locatedAt(t.oid)))
	if err != nil { // the remedy may be a table that takes the name over
		w.catalog.forget(t)
		clear(w.located)
	}
	return err
}
