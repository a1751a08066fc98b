package snowflake

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// maxRow leaves room in a VARCHAR for the cells that other rows add.
const maxRow = maxText - 1<<20

// layout encodes the events of a [tables.Layout].
type layout struct {
	*tables.Layout
	table *table
	// columns are those that a row's cells are for: the key's, then the rest.
	columns []*column
}

func (t *table) NewEncoder(shared *tables.Layout) (tables.Encoder[row], error) {
	l := &layout{Layout: shared, table: t, columns: tables.Written(shared, t.columns)}
	var key, unique []int
	for _, k := range l.Key {
		if c := t.columns[k.Column]; c.typ.collated || c.Generated || c.Family == change.JSON || c.Family == change.Other {
			return nil, l.KeyError(fmt.Errorf("column %s can't be in a key, as Foz can't tell which of its values are equal", c.Label))
		}
		key = append(key, k.Column)
	}
	for i, c := range t.columns {
		if c.unique {
			unique = append(unique, i)
		}
	}
	// Snowflake enforces no key, so any other would make duplicates.
	if !l.Truncate && len(t.Primary) > 0 && !slices.Equal(key, t.Primary) && !slices.Equal(key, unique) {
		return nil, l.KeyError(fmt.Errorf("the key (%s) is neither its primary key nor its unique columns", l.KeyLabel(&t.Table)))
	}
	for _, c := range l.columns {
		if c.Family == change.Other {
			return nil, fmt.Errorf("column %s has a type that Foz can't write: leave the field out, or use VARCHAR or VARIANT", c.Label)
		}
	}
	return l, nil
}

// row is an event in Snowflake's terms.
type row struct {
	op     change.Op
	layout *layout // nil when there is nothing to do
	// data has the key in canonical form, then a cell for each of the layout's columns.
	// A newline, which JSON escapes, ends each.
	data []byte
}

func (r row) split() (key, cells []byte) {
	key, cells, _ = bytes.Cut(r.data, []byte("\n"))
	return key, cells
}

// ReleaseRows has nothing to do, as each row has its own memory.
func (*dialect) ReleaseRows() {}

func (l *layout) Encode(_ context.Context, e *change.Event) (_ row, err error) {
	d := l.table.dialect
	var inKeys encoding
	if d.conf.NUL == change.KeepNUL { // if it were replaced, two keys could become one
		inKeys.nul = change.KeepNUL
	}
	canonical, data := encoding{nul: inKeys.nul, canonical: true}, d.scratch[:0]
	for i, k := range l.Key {
		inKey, inRow := k.Values(e)
		c, start := l.columns[i], len(data)
		if data, err = c.cell(data, inKey, canonical); err != nil {
			return row{}, err
		}
		if other, err := c.cell(data[len(data):], inRow, canonical); err != nil {
			return row{}, err
		} else if !bytes.Equal(other, data[start:]) {
			return row{}, tables.KeysDiffer(c.Label)
		}
	}
	for i, k := range l.Key {
		_, inRow := k.Values(e)
		data, _ = l.columns[i].cell(append(data, '\n'), inRow, inKeys) // it passed above
	}
	for i, part := range l.Values {
		c, v := l.columns[len(l.Key)+i], e.Row[part.InRow].Value
		if c.NotNull && v.Kind == change.Null {
			return row{}, l.refuseNull(c, e.Row[part.InRow].Name)
		} else if data, err = c.cell(append(data, '\n'), v, encoding{nul: d.conf.NUL, document: part.Document}); err != nil {
			return row{}, err
		}
	}
	if len(data) > maxRow {
		return row{}, failure.Badf("the row takes %d bytes to load; the limit is %d", len(data), maxRow)
	}
	d.scratch = append(data, '\n')
	return row{op: e.Op, layout: l, data: bytes.Clone(d.scratch)}, nil
}

// refuseNull offers to drop NOT NULL if the source's table, as header types shows it, has that column.
func (l *layout) refuseNull(c *column, field string) error {
	cause := failure.Badf("column %s can't be null", c.Label)
	if _, declared := l.Types.Of(field); !declared {
		return cause
	}
	fix := tables.Script[row]{Tables: []tables.Target[row]{l.table}, Statements: []string{"alter table " + l.table.SQL + " alter column " + c.sql + " drop not null"}}
	return &tables.Fixable[row]{Script: fix, Cause: cause}
}
