package postgres

import (
	"bytes"
	"encoding/binary"
	"fmt"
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
	names, live := l.insertNames(), []byte(nil)
	if l.deleted != nil {
		live = appendCell(nil, []byte{0})
	}
	size := 0
	for _, i := range which {
		size += 2 + len(live)
		for _, cell := range rows[i].cells {
			size += 4 + len(cell)
		}
	}
	data := make([]byte, 0, size)
	for _, i := range which {
		data = binary.BigEndian.AppendUint16(data, uint16(len(names)))
		for _, cell := range rows[i].cells {
			data = appendCell(data, cell)
		}
		data = append(data, live...)
	}
	sql := fmt.Sprintf("copy %s (%s) from stdin (format binary)", l.table.sql, strings.Join(names, ", "))
	return step{statement: &statement{sql: sql, table: l.table}, copy: bytes.NewReader(data), row: -1}
}

// setStep upserts or deletes rows whose keys all differ, with an array for each column.
func setStep(rows []row, which []int) step {
	l := rows[which[0]].layout
	params := make([][]byte, len(l.columns))
	for n, c := range l.columns {
		element, _ := c.carrier()
		header := [...]uint32{1, 1, element, uint32(len(which)), 1} // dimensions, may have nulls, type, length, first index
		size := 4 * len(header)
		for _, i := range which {
			size += 4 + len(rows[i].cells[n])
		}
		array := make([]byte, 0, size)
		for _, word := range header {
			array = binary.BigEndian.AppendUint32(array, word)
		}
		for _, i := range which {
			array = appendCell(array, rows[i].cells[n])
		}
		params[n] = array
	}
	return step{statement: l.setStatement(), params: params, row: -1}
}

// carrier is the type, and its array type, in which a column's cells travel.
func (c *column) carrier() (element, array uint32) {
	if c.typ.binary() {
		return c.typ.oid, c.typ.arrayOID
	}
	return pgtype.TextOID, pgtype.TextArrayOID
}
