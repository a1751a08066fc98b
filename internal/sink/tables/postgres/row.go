package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// row is an event in PostgreSQL's terms.
type row struct {
	op     change.Op
	layout *layout // nil when there is nothing to do
	// cells has a value for each of the layout's columns; nil is NULL.
	cells [][]byte
}

// arena is memory for the rows of one transaction.
type arena struct {
	bytes []byte
	cells [][]byte
}

func (d *dialect) ReleaseRows() {
	a := &d.arena
	if a.bytes == nil || cap(a.bytes) > 64<<20 { // one huge row shouldn't set our size for good
		a.bytes = make([]byte, 0, 4096)
	}
	clear(a.cells)
	a.bytes, a.cells = a.bytes[:0], a.cells[:0]
}

func (a *arena) cell(c *column, v change.Value, f encoding) ([]byte, error) {
	if v.Kind == change.Null {
		return nil, nil
	}
	start := len(a.bytes)
	grown, err := c.typ.append(a.bytes, v, f)
	if err != nil {
		return nil, tables.BadValue(c.Label, v, err)
	}
	if cap(grown) == cap(a.bytes) {
		a.bytes = a.bytes[:len(grown)] // storing no pointer spares a write barrier
	} else {
		a.bytes = grown
	}
	return grown[start:len(grown):len(grown)], nil
}

func (l *layout) Encode(ctx context.Context, e *change.Event) (row, error) {
	d := l.table.dialect
	a := &d.arena
	first := len(a.cells)
	for i, k := range l.Key {
		inKey, inRow := k.Values(e)
		cell, err := d.keyCell(ctx, l.key[i], inKey, inRow)
		if err != nil {
			return row{}, err
		}
		a.cells = append(a.cells, cell)
	}
	columns := l.columns[len(l.Key):]
	for i, v := range l.Values {
		cell, err := a.cell(columns[i], e.Row[v.InRow].Value, encoding{nul: d.conf.NUL, document: v.Document})
		if err != nil {
			return row{}, err
		}
		a.cells = append(a.cells, cell)
	}
	return row{op: e.Op, layout: l, cells: a.cells[first:len(a.cells):len(a.cells)]}, nil
}

// keyCell encodes a key column, and checks that key and value agree on it.
func (d *dialect) keyCell(ctx context.Context, k *column, inKey, inRow change.Value) ([]byte, error) {
	cell, err := d.arena.cell(k, inKey, encoding{})
	if err != nil || inKey.Kind == inRow.Kind && bytes.Equal(inKey.Text, inRow.Text) {
		return cell, err
	}

	other, err := d.arena.cell(k, inRow, encoding{})
	if err != nil {
		return nil, err
	}
	same := other != nil && bytes.Equal(k.appendKey(nil, cell), k.appendKey(nil, other))
	if !same && other != nil && !k.exact {
		if same, err = d.equalOnServer(ctx, k, cell, other); err != nil {
			return nil, classify(err)
		}
	}
	if !same {
		return nil, tables.KeysDiffer(k.Label)
	}
	return other, nil
}

// appendKey appends bytes that are equal for equal values of an exact column.
func (c *column) appendKey(dst, cell []byte) []byte {
	switch c.typ.oid {
	case pgtype.NumericOID: // less its display scale
		return append(append(dst, cell[:6]...), cell[8:]...)
	case pgtype.BPCharOID:
		cell = bytes.TrimRight(cell, " ")
	}
	return append(dst, cell...)
}

// equalOnServer compares two cells of a column that is not exact.
func (d *dialect) equalOnServer(ctx context.Context, c *column, a, b []byte) (bool, error) {
	if d.overlapping {
		return false, tables.ErrNoOverlap
	}
	result := d.conn.PgConn().ExecParams(ctx, "select $1 "+c.typ.equals+" $2"+c.collate, [][]byte{a, b},
		[]uint32{c.typ.oid, c.typ.oid}, []int16{c.format()}, nil).Read()
	return result.Err == nil && string(result.Rows[0][0]) == "t", result.Err
}

func (c *column) format() int16 {
	if c.typ.binary() {
		return pgtype.BinaryFormatCode
	}
	return pgtype.TextFormatCode
}
