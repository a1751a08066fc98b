package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/change"
	"github.com/foz-stream/foz/internal/failure"
)

// maxLayouts bounds a table's cache; sparse updates have many.
const maxLayouts = 256

// layout is how the events of one form, the same names in the same order, map
// to a table's columns. Working it out once keeps name matching off the hot path.
type layout struct {
	table *table
	// What it was made for.
	keyNames, rowNames []string
	types              *change.Types
	upsert             bool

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

// keyPart is a key column and its field in the event's key and row, or -1.
type keyPart struct {
	*column
	inKey, inRow int
}

func (l *layout) fits(e *change.Event) bool {
	same := func(name string, f change.Field) bool { return name == f.Name }
	return l.types == e.Types && l.upsert == e.Op.IsUpsert() &&
		slices.EqualFunc(l.keyNames, e.Key, same) && slices.EqualFunc(l.rowNames, e.Row, same)
}

// needsColumns reports whether the event can't be applied to the table as it is.
func (l *layout) needsColumns(e *change.Event) bool {
	return l.incomplete || slices.ContainsFunc(l.unknown, func(i int) bool { return e.Row[i].Value.Kind != change.Null })
}

func (w *Writer) layoutOf(t *table, e *change.Event) (*layout, error) {
	for _, l := range t.recent {
		if l != nil && l.fits(e) {
			return l, nil
		}
	}
	keyNames, rowNames := fieldNames(e.Key), fieldNames(e.Row)
	id := strings.Join(keyNames, "\x00") + "\x01" + strings.Join(rowNames, "\x00")
	l := t.layouts[id]
	if l == nil || !l.fits(e) {
		l = &layout{table: t, keyNames: keyNames, rowNames: rowNames, types: e.Types, upsert: e.Op.IsUpsert()}
		if err := w.mapColumns(l, e); err != nil {
			return nil, err
		}
		if l.judge(); len(t.layouts) >= maxLayouts {
			clear(t.layouts)
		}
		t.layouts[id] = l
	}
	copy(t.recent[1:], t.recent[:])
	t.recent[0] = l
	return l, nil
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
	if e.Op == change.Truncate {
		return nil
	}
	if l.row, err = t.columnsNamed(l.rowNames); err != nil {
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
		switch source, declared := e.Types.Of(l.rowNames[i]); {
		case !l.upsert:
			l.row[i] = nil
		case c == nil:
			l.unknown = append(l.unknown, i)
		case c == l.deleted:
			return failure.Badf("the row has a column %s, which is the mark of soft deletes", c.label)
		case c.generated, slices.ContainsFunc(l.key, func(k keyPart) bool { return k.column == c }):
			l.row[i] = nil
		default:
			l.documents[i] = declared && source.Family == change.Text
			l.columns = append(l.columns, c)
		}
	}
	if l.upsert && w.conf.AddColumns {
		declared, err := w.missingColumns(&change.Event{Types: e.Types}, t.names)
		l.incomplete = len(declared) > 0
		return err
	}
	return nil
}

// columnsNamed finds the column for each name, nil where there is none.
func (t *table) columnsNamed(names []string) ([]*column, error) {
	columns := make([]*column, len(names))
	for n, name := range names {
		i, err := naming.Match(name, t.names)
		if err != nil {
			return nil, failure.Badf("column %w", err)
		} else if i < 0 {
			continue
		}
		if other := slices.Index(columns, t.columns[i]); other >= 0 {
			return nil, failure.Badf("the names %.200q and %.200q are both column %s", names[other], name, t.names[i].Name)
		}
		columns[n] = t.columns[i]
	}
	return columns, nil
}

func (w *Writer) mapKey(l *layout) error {
	t := l.table
	if len(t.unique) == 0 {
		return errors.New("it has no primary key or unique index to find rows by: add one")
	}
	names, own := l.keyNames, failure.Bad
	if len(names) == 0 {
		names, own = w.conf.KeyColumns, func(err error) error { return err }
	}
	for i := 0; len(l.keyNames)+len(w.conf.KeyColumns) == 0 && i < len(t.primary); i++ {
		names = append(names, t.names[t.primary[i]].Name)
	}
	if len(names) == 0 {
		return errors.New("it has no primary key, and the message has no key: set key_columns")
	}
	columns, err := t.columnsNamed(names)
	if err != nil {
		return err
	}
	for i, c := range columns {
		if c == nil {
			return own(fmt.Errorf("the key has a column %.70q that the table lacks", names[i]))
		}
		part := keyPart{column: c, inKey: i, inRow: slices.Index(l.row, c)}
		if len(l.keyNames) == 0 {
			if part.inKey = -1; part.inRow < 0 {
				return failure.Badf("the message has no key, and its value lacks key column %s", t.names[c.index].Name)
			}
		}
		l.key = append(l.key, part)
	}
	slices.SortFunc(l.key, func(a, b keyPart) int { return a.index - b.index })

	for _, unique := range t.unique {
		if !slices.ContainsFunc(unique, func(i int) bool { return !slices.Contains(columns, t.columns[i]) }) {
			return nil
		}
	}
	return own(fmt.Errorf("the key (%.200s) is not its primary key, nor unique in it: add a unique index on it, or put the primary key's other columns in the key",
		strings.Join(names, ", ")))
}
