package snowflake

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// maxRow leaves room in a VARCHAR for the cells that other rows add.
const maxRow = maxText - 1<<20

// layout is how the events of one form map to a table's columns.
type layout struct {
	table *table
	key   []tables.KeyPart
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
}

func (w *Writer) layoutOf(t *table, e *change.Event) (*layout, error) {
	return t.layouts.Of(e, func(form change.Form) (l *layout, err error) {
		l = &layout{table: t}
		if w.conf.DeletedColumn != "" {
			if i, _ := naming.Match(w.conf.DeletedColumn, t.Names); i < 0 {
				l.incomplete = true
			} else if l.deleted = t.Columns[i]; l.deleted.typ.Family != change.Boolean {
				return nil, fmt.Errorf("column %s marks soft deletes, so it must be a boolean", l.deleted.label)
			}
		}
		if e.Op == change.Truncate {
			return l, nil
		}
		if l.row, err = t.Find(form.RowNames); err != nil {
			return nil, err
		}
		if err := l.mapKey(form, w.conf.KeyColumns); err != nil {
			return nil, err
		}
		if form.Upsert && w.conf.AddColumns {
			declared, err := w.missingColumns(&change.Event{Types: e.Types}, t.Names)
			if l.incomplete = len(declared) > 0; err != nil {
				return nil, err
			}
		}
		return l, l.mapRow(form)
	})
}

func (l *layout) mapKey(form change.Form, keyColumns []string) (err error) {
	t := l.table
	if l.key, err = t.Key(form, keyColumns, l.row); err != nil {
		return err
	}
	var indexes, unique []int
	var names []string
	for _, k := range l.key {
		c := t.Columns[k.Column]
		if c.typ.collated || c.computed || c.typ.Family == change.JSON || c.typ.Family == change.Other {
			return tables.KeyError(form, fmt.Errorf("column %s can't be in a key, as Foz can't tell which of its values are equal", c.label))
		}
		l.columns, indexes, names = append(l.columns, c), append(indexes, k.Column), append(names, t.Names[k.Column].Name)
	}
	for _, c := range t.Columns {
		if c.unique {
			unique = append(unique, c.index)
		}
	}
	// Snowflake enforces no key, so any other would make duplicates.
	if len(t.Primary) > 0 && !slices.Equal(indexes, t.Primary) && !slices.Equal(indexes, unique) {
		return tables.KeyError(form, fmt.Errorf("the key (%.200s) is neither its primary key nor its unique columns", strings.Join(names, ", ")))
	}
	return nil
}

func (l *layout) mapRow(form change.Form) error {
	l.documents = make([]bool, len(l.row))
	for i, c := range l.row {
		switch source, declared := form.Types.Of(form.RowNames[i]); {
		case !form.Upsert:
			l.row[i] = nil
		case c == nil:
			l.unknown = append(l.unknown, i)
		case c == l.deleted:
			return tables.HasTheMark(c.label)
		case c.computed, slices.Contains(l.columns[:len(l.key)], c):
			l.row[i] = nil
		case c.typ.Family == change.Other:
			return fmt.Errorf("column %s has a type that Foz can't write: leave the field out, or use VARCHAR or VARIANT", c.label)
		default:
			l.documents[i] = declared && source.HoldsDocuments()
			l.columns = append(l.columns, c)
		}
	}
	return nil
}

// unknownField is the first field that has a value and no column, or -1.
func (l *layout) unknownField(e *change.Event) int {
	for _, i := range l.unknown {
		if e.Row[i].Value.Kind != change.Null {
			return i
		}
	}
	return -1
}

// row is an event in Snowflake's terms.
type row struct {
	op     change.Op
	layout *layout // nil when there is nothing to do
	// data has the key's identity, then a cell for each of the layout's columns.
	// A newline, which JSON escapes, ends each.
	data []byte
}

func (r row) split() (identity, cells []byte) {
	identity, cells, _ = bytes.Cut(r.data, []byte("\n"))
	return identity, cells
}

// encode uses scratch, and returns it grown.
func (l *layout) encode(scratch []byte, e *change.Event, nul string) (data []byte, err error) {
	inKeys := form{nul: strings.Replace(nul, "replace", "error", 1)} // two keys could become one
	identity := form{nul: inKeys.nul, identity: true}
	data = scratch[:0]
	for i, k := range l.key {
		inKey, inRow := k.Values(e)
		c, start := l.columns[i], len(data)
		if inKey.Kind == change.Null {
			return nil, failure.Badf("key column %s is null", c.label)
		} else if data, err = c.cell(data, inKey, identity); err != nil {
			return nil, err
		}
		if other, err := c.cell(data[len(data):], inRow, identity); err != nil {
			return nil, err
		} else if !bytes.Equal(other, data[start:]) {
			return nil, tables.KeysDiffer(c.label)
		}
	}
	for i, k := range l.key {
		_, inRow := k.Values(e)
		data, _ = l.columns[i].cell(append(data, '\n'), inRow, inKeys) // it passed above
	}
	for i, c := range l.row {
		if c == nil {
			continue
		} else if c.notNull && e.Row[i].Value.Kind == change.Null {
			return nil, failure.Badf("column %s can't be null", c.label)
		} else if data, err = c.cell(append(data, '\n'), e.Row[i].Value, form{nul: nul, document: l.documents[i]}); err != nil {
			return nil, err
		}
	}
	if len(data) > maxRow {
		return nil, failure.Badf("the row takes %d bytes to load; the limit is %d", len(data), maxRow)
	}
	return append(data, '\n'), nil
}
