package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// row is an event in PostgreSQL's terms.
type row struct {
	op change.Op
	// skipped is set when the fence says that it was applied before.
	skipped bool
	layout  *layout // nil when there is nothing to do
	// cells has a value for each of the layout's columns; nil is NULL.
	cells [][]byte
}

// arena is memory for the rows of one transaction.
type arena struct {
	bytes []byte
	cells [][]byte
}

func (a *arena) reset() {
	if a.bytes == nil || cap(a.bytes) > 64<<20 { // one huge row shouldn't set our size for good
		a.bytes = make([]byte, 0, 4096)
	}
	clear(a.cells)
	a.bytes, a.cells = a.bytes[:0], a.cells[:0]
}

func (a *arena) cell(c *column, v change.Value, f form) ([]byte, error) {
	if v.Kind == change.Null {
		return nil, nil
	}
	start := len(a.bytes)
	grown, err := c.typ.append(a.bytes, v, f)
	if err != nil {
		return nil, tables.BadValue(c.label, v, err)
	}
	if cap(grown) == cap(a.bytes) {
		a.bytes = a.bytes[:len(grown)] // storing no pointer spares a write barrier
	} else {
		a.bytes = grown
	}
	return grown[start:len(grown):len(grown)], nil
}

// equality decides whether two cells of a column that is not exact are equal.
type equality func(c *column, a, b []byte) (bool, error)

func (w *Writer) encode(l *layout, e *change.Event, equal equality) (row, error) {
	a := &w.arena
	first := len(a.cells)
	for _, k := range l.key {
		cell, err := w.keyCell(k, e, equal)
		if err != nil {
			return row{}, err
		}
		a.cells = append(a.cells, cell)
	}
	for i, c := range l.row {
		if c == nil {
			continue
		}
		cell, err := a.cell(c, e.Row[i].Value, form{replaceNUL: w.conf.ReplaceNUL, document: l.documents[i]})
		if err != nil {
			return row{}, err
		}
		a.cells = append(a.cells, cell)
	}
	return row{op: e.Op, layout: l, cells: a.cells[first:len(a.cells):len(a.cells)]}, nil
}

// keyCell encodes a key column, and checks that key and value agree on it.
func (w *Writer) keyCell(k keyPart, e *change.Event, equal equality) ([]byte, error) {
	inKey, inRow := k.Values(e)
	if inKey.Kind == change.Null {
		return nil, failure.Badf("key column %s is null", k.label)
	}
	cell, err := w.arena.cell(k.column, inKey, form{})
	if err != nil || inKey.Kind == inRow.Kind && bytes.Equal(inKey.Text, inRow.Text) {
		return cell, err
	}

	other, err := w.arena.cell(k.column, inRow, form{})
	if err != nil {
		return nil, err
	}
	same := other != nil && bytes.Equal(k.appendKey(nil, cell), k.appendKey(nil, other))
	if !same && other != nil && !k.exact {
		if same, err = equal(k.column, cell, other); err != nil {
			return nil, classify(err)
		}
	}
	if !same {
		return nil, tables.KeysDiffer(k.label)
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

func (w *Writer) equalOnServer(ctx context.Context, c *column, a, b []byte) (bool, error) {
	result := w.conn.PgConn().ExecParams(ctx, "select $1 "+c.typ.equals+" $2"+c.collate, [][]byte{a, b},
		[]uint32{c.typ.oid, c.typ.oid}, []int16{c.format()}, nil).Read()
	return result.Err == nil && string(result.Rows[0][0]) == "t", result.Err
}

func (c *column) format() int16 {
	if c.typ.binary() {
		return pgtype.BinaryFormatCode
	}
	return pgtype.TextFormatCode
}
