package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/sink/tables"
)

// Locate takes one query while all the tables are still there.
func (d *dialect) Locate(ctx context.Context, ids map[tables.Name]tables.TableID) error {
	var known []uint32
	for _, id := range ids {
		known = append(known, uint32(id.OID))
	}
	rows, _ := d.conn.Query(ctx, "select oid from pg_class where oid = any($1::oid[]) order by oid", known)
	alive, err := pgx.CollectRows(rows, pgx.RowTo[uint32])
	if err != nil {
		return err
	}
	for name, id := range ids {
		if _, ok := slices.BinarySearch(alive, uint32(id.OID)); !ok {
			t, err := d.resolve(ctx, name)
			if err != nil {
				return err
			}
			ids[name] = t.ID
		}
	}
	return nil
}

func (d *dialect) HasRows(ctx context.Context, name tables.Name) (full bool, err error) {
	t, err := d.resolve(ctx, name)
	if err == nil {
		err = d.conn.QueryRow(ctx, "select exists (select from "+t.SQL+")").Scan(&full)
	}
	return full, err
}
