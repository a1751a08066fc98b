package postgres

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

func (*dialect) Tidy(t tables.Target[row], column int) func([]byte) []byte {
	switch t.(*table).columns[column].typ.oid {
	case pgtype.NumericOID:
		return tidyNumeric
	case pgtype.BPCharOID:
		return func(cell []byte) []byte { return cell[:len(bytes.TrimRight(cell, " "))] }
	case pgtype.Float4OID, pgtype.Float8OID:
		return tidyNaN
	}
	return nil
}

// tidyNumeric gives equal numbers one display scale, which hides none of their digits.
func tidyNumeric(cell []byte) []byte {
	groups, weight := int(binary.BigEndian.Uint16(cell)), int(int16(binary.BigEndian.Uint16(cell[2:])))
	if groups == 0 {
		weight = 0
		binary.BigEndian.PutUint16(cell[2:], 0)
	}
	binary.BigEndian.PutUint16(cell[6:], uint16(min(max(groups-weight-1, 0)*4, numericMaxFraction)))
	return cell
}

func tidyNaN(cell []byte) []byte {
	if len(cell) == 4 && math.IsNaN(float64(math.Float32frombits(binary.BigEndian.Uint32(cell)))) {
		binary.BigEndian.PutUint32(cell, math.Float32bits(float32(math.NaN())))
	} else if len(cell) == 8 && math.IsNaN(math.Float64frombits(binary.BigEndian.Uint64(cell))) {
		binary.BigEndian.PutUint64(cell, math.Float64bits(math.NaN()))
	}
	return cell
}

var codecs = pgtype.NewMap()

func (*dialect) Text(t tables.Target[row], column int, cell []byte) string {
	c := t.(*table).columns[column]
	known, ok := codecs.TypeForOID(c.typ.oid)
	if c.Family == change.TimeOfDayTZ {
		zone := time.FixedZone("", -int(int32(binary.BigEndian.Uint32(cell[8:]))))
		return time.Date(0, 1, 1, 0, 0, 0, 0, zone).Add(time.Duration(binary.BigEndian.Uint64(cell)) * time.Microsecond).Format("15:04:05.999999-07:00")
	} else if !ok || !c.typ.binary() {
		return string(cell)
	}
	value, _ := known.Codec.DecodeDatabaseSQLValue(codecs, c.typ.oid, pgtype.BinaryFormatCode, cell) // the server has sent it
	switch v := value.(type) {
	case string:
		if c.Family == change.Numeric && strings.Contains(v, ".") {
			return strings.TrimSuffix(strings.TrimRight(v, "0"), ".")
		}
	case float64:
		return strconv.FormatFloat(v, 'g', -1, 8*len(cell))
	case []byte:
		if c.Family == change.JSON {
			return string(v)
		}
	}
	return change.TextOf(value, c.Family)
}
