package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/change"
	"github.com/foz-stream/foz/internal/failure"
)

// bind makes a row of each leading message, creating tables and columns on the
// way, and says why the next one has none.
func (w *Writer) bind(ctx context.Context, msgs service.MessageBatch) (rows []row, err error) {
	w.parser.Reset()
	w.arena.reset()
	clear(w.rows)
	w.rows = w.rows[:0]
	for _, m := range msgs {
		e, err := w.parser.Parse(m)
		if err != nil {
			return w.rows, failure.Bad(inTable(&e, err))
		}
		r, err := w.bindEvent(ctx, &e)
		if err != nil {
			return w.rows, w.doubt(ctx, &e, err)
		}
		w.rows = append(w.rows, r)
		w.parser.Reset() // the row has its own copy
	}
	return w.rows, nil
}

func inTable(e *change.Event, err error) error {
	if e.Table == "" {
		return err
	}
	return fmt.Errorf("table %.200s: %w", strings.TrimPrefix(e.Schema+"."+e.Table, "."), err)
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
	return inTable(e, cause)
}

func (w *Writer) bindEvent(ctx context.Context, e *change.Event) (row, error) {
	if e.Op == change.Ignore {
		return row{}, nil
	}
	// Each round but the last creates something, or loses the race to do so.
	for range 4 {
		t, at, err := w.catalog.find(ctx, w.conn, tableName{e.Schema, e.Table})
		switch {
		case err != nil:
			return row{}, err
		case t == nil && !w.conf.CreateTables:
			return row{}, errors.New("it does not exist, and create_tables is false")
		case t == nil && !e.Op.IsUpsert():
			return row{}, nil // no row to remove
		case t == nil:
			if err := w.createTable(ctx, e, at); err != nil {
				return row{}, err
			}
			continue
		}

		l, err := w.layoutOf(t, e)
		if err != nil {
			return row{}, err
		}
		r, err := w.encode(ctx, l, e) // before any DDL: a bad row adds no column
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
