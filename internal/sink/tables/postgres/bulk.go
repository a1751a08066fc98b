package postgres

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// The functions here make one step of several rows of one layout, in
// PostgreSQL's binary formats for COPY and for arrays.

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" // no flags, no extension
	copyTrailer = "\xff\xff"
)

func appendCell(dst, cell []byte) []byte {
	if cell == nil {
		return append(dst, 0xff, 0xff, 0xff, 0xff)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(cell))), cell...)
}

// copyStep inserts rows. It fails if one has a key that is taken.
func copyStep(rows []row, which []int) step {
	l := rows[which[0]].layout
	if l.copy == nil {
		sql := fmt.Sprintf("copy %s (%s) from stdin (format binary)", l.table.SQL, strings.Join(l.insertNames(), ", "))
		l.copy = &statement{sql: sql, table: l.table}
	}
	return step{statement: l.copy, copy: &copyReader{rows: rows, which: which}, row: -1}
}

// copyReader writes rows straight into the connection's buffer.
type copyReader struct {
	rows  []row
	which []int
	spill []byte // what the buffer had no room for
}

func (c *copyReader) Read(p []byte) (int, error) {
	if len(c.spill) == 0 {
		if len(c.which) == 0 {
			return 0, io.EOF
		}
		data := p[:0:len(p)]
		for ; len(c.which) > 0 && len(data) <= len(p)*7/8; c.which = c.which[1:] {
			data = c.rows[c.which[0]].appendTuple(data)
		}
		if len(data) <= len(p) {
			return len(data), nil
		}
		c.spill = data
	}
	n := copy(p, c.spill)
	c.spill = c.spill[n:]
	return n, nil
}

func (r *row) appendTuple(dst []byte) []byte {
	cells := r.cells
	if r.layout.softDelete != nil {
		cells = append(cells, []byte{0})
	}
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(cells)))
	for _, cell := range cells {
		dst = appendCell(dst, cell)
	}
	return dst
}

// setStep upserts or deletes rows whose keys all differ, with an array for each column.
func setStep(rows []row, which []int) step {
	l := rows[which[0]].layout
	params := make([][]byte, len(l.columns))
	for n, c := range l.columns {
		element, _ := c.wireType()
		params[n] = binaryArray(element, len(which), func(i int) []byte { return rows[which[i]].cells[n] })
	}
	return step{statement: l.setStatement(), params: params, row: -1}
}

func binaryArray(element uint32, n int, cell func(i int) []byte) []byte {
	header := [...]uint32{1, 1, element, uint32(n), 1} // dimensions, may have nulls, type, length, first index
	size := 4 * len(header)
	for i := range n {
		size += 4 + len(cell(i))
	}
	array := make([]byte, 0, size)
	for _, word := range header {
		array = binary.BigEndian.AppendUint32(array, word)
	}
	for i := range n {
		array = appendCell(array, cell(i))
	}
	return array
}

// wireType is the type, and its array type, in which a column's cells travel.
func (c *column) wireType() (element, array uint32) {
	if c.typ.binary() {
		return c.typ.oid, c.typ.arrayOID
	}
	return pgtype.TextOID, pgtype.TextArrayOID
}
