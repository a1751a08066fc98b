package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

func (w *Writer) startBinding() {
	w.arena.reset()
	clear(w.rows)
	w.rows = w.rows[:0]
	clear(w.catalog.missing)
}

// bind adds to w.rows a row for each message that has none yet, and says why
// the next one can't have one.
func (w *Writer) bind(ctx context.Context, b batch, bindEvent func(context.Context, *service.Message, *change.Event) (row, error)) (err error) {
	var e change.Event
	applied := dedup.Filter{Stored: b.stored}
	for _, m := range b.msgs[len(w.rows):] {
		r := row{skipped: applied.IsDuplicate(m)}
		if !r.skipped {
			w.parser.Reset() // a row has its own copy
			if e, err = w.parser.Parse(m); err != nil {
				return failure.Bad(tables.InTable(&e, err))
			}
			if e.Op != change.Ignore {
				if r, err = bindEvent(ctx, m, &e); err != nil {
					return err
				}
			}
		}
		w.rows = append(w.rows, r)
	}
	return nil
}

// doubt checks that an event was not refused for a table as it no longer is.
func (w *Writer) doubt(ctx context.Context, e *change.Event, cause error) error {
	if t := w.catalog.byName[tableName{e.Schema, e.Table}]; t != nil && !w.conn.IsClosed() {
		if altered, err := w.catalog.refresh(ctx, w.conn, []*table{t}); err != nil {
			return err
		} else if altered {
			return errAltered
		}
	}
	return tables.InTable(e, cause)
}

// bindEvent makes an event's row, and first its table and columns if need be.
func (w *Writer) bindEvent(ctx context.Context, m *service.Message, e *change.Event) (_ row, err error) {
	defer func() {
		if err != nil {
			err = w.doubt(ctx, e, err)
		}
	}()
	name := tableName{e.Schema, e.Table}
	if w.catalog.missing[name] && !e.Op.IsUpsert() {
		return row{}, nil
	}
	// Each round but the last creates something, or loses the race to do so.
	for range 4 {
		t, at, err := w.catalog.find(ctx, w.conn, name)
		if err == nil {
			err = w.admit(ctx, m, e, t)
		}
		switch {
		case err != nil:
			return row{}, err
		case t == nil && !w.conf.CreateTables:
			return row{}, errors.New("it does not exist, and create_tables is false")
		case t == nil && !e.Op.IsUpsert():
			w.catalog.missing[name] = true
			return row{}, nil // no row to remove
		case t == nil:
			clear(w.catalog.missing)
			if err := w.createTable(ctx, e, at); err != nil {
				return row{}, err
			}
			continue
		case t.oid == w.positions.oid:
			w.catalog.forget(t)
			return row{}, failure.Badf("it is the table of positions, which only Foz writes")
		}

		l, err := w.layoutOf(t, e)
		if err != nil {
			return row{}, err
		}
		// Before any DDL: a bad row adds no column.
		r, err := w.encode(l, e, func(c *column, a, b []byte) (bool, error) { return w.equalOnServer(ctx, c, a, b) })
		if err != nil || !l.needsColumns(e) {
			return r, err
		}
		if err := w.widen(ctx, l, e); err != nil {
			return row{}, err
		}
	}
	return row{}, errors.New("it can't be created: an index, a sequence or a type has its name")
}

func (w *Writer) widen(ctx context.Context, l *layout, e *change.Event) error {
	// Someone may have added the column, in another letter case.
	if altered, err := w.catalog.refresh(ctx, w.conn, []*table{l.table}); err != nil || altered {
		return cmp.Or(err, errAltered)
	}
	if !e.Op.IsUpsert() {
		e = &change.Event{} // only the mark of soft deletes
	}
	missing, err := w.missingColumns(e, l.table.names)
	switch {
	case err != nil:
		return err
	case w.conf.AddColumns:
		return w.addColumns(ctx, l.table, missing)
	case l.incomplete:
		return fmt.Errorf("it has no boolean column %s to mark soft deletes, and add_columns is false", w.conf.DeletedColumn)
	}
	i := l.unknown[slices.IndexFunc(l.unknown, func(i int) bool { return e.Row[i].Value.Kind != change.Null })]
	return failure.Badf("it has no column %.70q, and add_columns is false", e.Row[i].Name)
}
