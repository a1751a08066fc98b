package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// layout is how the events of one form map to a table's columns.
type layout struct {
	table *table
	change.Form

	key []keyPart // in the table's order
	// row has the column for each of the event's fields, nil for one that isn't written.
	row []*column
	// columns are those that a row's cells are for: the key's, then the rest.
	columns []*column
	// unknown lists the fields that have no column. They may only be null.
	unknown []int
	// documents marks the fields that hold JSON as text.
	documents []bool
	// deleted is the column that marks a soft delete, or nil.
	deleted *column
	// incomplete is set while the types header or soft deletes call for a new column.
	incomplete bool

	// free is set when rows with different keys may be applied in any order.
	free bool
	// binary is set when all cells are; sure when the server takes any that are not null.
	binary, sure bool
	// whole is set when a row sets every column; insertable when all that need a value.
	whole, insertable bool

	one, set, copy *statement // for one row and for many; made when first needed
}

type keyPart struct {
	*column
	tables.KeyPart
}

// needsColumns reports whether the event can't be applied to the table as it is.
func (l *layout) needsColumns(e *change.Event) bool {
	return l.incomplete || slices.ContainsFunc(l.unknown, func(i int) bool { return e.Row[i].Value.Kind != change.Null })
}

func (w *Writer) layoutOf(t *table, e *change.Event) (*layout, error) {
	return t.layouts.Of(e, func(form change.Form) (*layout, error) {
		l := &layout{table: t, Form: form}
		if err := w.mapColumns(l, e); err != nil {
			return nil, err
		}
		l.judge()
		return l, nil
	})
}

func (t *table) shape() tables.Shape[*column] {
	return tables.Shape[*column]{Naming: naming, Names: t.names, Columns: t.columns, Primary: t.primary}
}

func (w *Writer) mapColumns(l *layout, e *change.Event) (err error) {
	t := l.table
	if w.conf.DeletedColumn != "" {
		if i, _ := naming.Match(w.conf.DeletedColumn, t.names); i < 0 {
			l.incomplete = true
		} else if l.deleted = t.columns[i]; l.deleted.typ.oid != pgtype.BoolOID {
			return fmt.Errorf("column %s marks soft deletes, so it must be a boolean", l.deleted.label)
		}
	}
	if err := l.checkRules(); err != nil && !l.incomplete {
		return err
	}
	if l.Truncate {
		return nil
	}
	if l.row, err = t.shape().Find(l.RowNames); err != nil {
		return err
	}
	if err := w.mapKey(l); err != nil {
		return err
	}

	for _, k := range l.key {
		l.columns = append(l.columns, k.column)
	}
	l.documents = make([]bool, len(l.row))
	for i, c := range l.row {
		switch source, declared := e.Types.Of(l.RowNames[i]); {
		case !l.Upsert:
			l.row[i] = nil
		case c == nil:
			l.unknown = append(l.unknown, i)
		case c == l.deleted:
			return tables.HasTheMark(c.label)
		case c.generated, slices.ContainsFunc(l.key, func(k keyPart) bool { return k.column == c }):
			l.row[i] = nil
		default:
			l.documents[i] = declared && source.HoldsDocuments()
			l.columns = append(l.columns, c)
		}
	}
	if l.Upsert && w.conf.AddColumns {
		declared, err := w.missingColumns(&change.Event{Types: e.Types}, t.names)
		l.incomplete = len(declared) > 0
		return err
	}
	return nil
}

func (w *Writer) mapKey(l *layout) error {
	t := l.table
	if len(t.unique) == 0 {
		return errors.New("it has no primary key or unique index to find rows by: add one")
	}
	key, err := t.shape().Key(l.Form, w.conf.KeyColumns, l.row)
	if err != nil {
		return err
	}
	var columns []*column
	var names []string
	for _, k := range key {
		l.key = append(l.key, keyPart{t.columns[k.Column], k})
		columns, names = append(columns, t.columns[k.Column]), append(names, t.names[k.Column].Name)
	}
	for _, unique := range t.unique {
		if !slices.ContainsFunc(unique, func(i int) bool { return !slices.Contains(columns, t.columns[i]) }) {
			return nil
		}
	}
	return tables.KeyError(l.Form, fmt.Errorf("the key (%.200s) is not its primary key, nor unique in it: add a unique index on it, or put the primary key's other columns in the key",
		strings.Join(names, ", ")))
}
