package sqlserver

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"time"

	"github.com/foz-stream/foz/internal/model/change"
)

// SQL formats the column's type for T-SQL.
func (c Column) SQL() string {
	switch c.Type {
	case "decimal", "numeric":
		return fmt.Sprintf("%s(%d,%d)", c.Type, c.Precision, c.Scale)
	case "time", "datetime2", "datetimeoffset":
		return fmt.Sprintf("%s(%d)", c.Type, c.Scale)
	case "timestamp": // a rowversion, as its change table has it
		return "binary(8)"
	case "nchar", "nvarchar", "char", "varchar", "binary", "varbinary":
		if c.Length < 0 {
			return c.Type + "(max)"
		} else if c.Type[0] == 'n' {
			return fmt.Sprintf("%s(%d)", c.Type, c.Length/2)
		}
		return fmt.Sprintf("%s(%d)", c.Type, c.Length)
	}
	return c.Type
}

// headerType is how the types header names the column's type.
func (c Column) headerType() string {
	if c.Type == "hierarchyid" || c.Type == "geometry" || c.Type == "geography" || c.Type == CLRType {
		return "varbinary(max)"
	}
	return c.SQL()
}

// CLRType stands for the name of a user's CLR type.
const CLRType = "clr"

func (c Column) large() bool {
	return c.Length < 0 || c.Type == "text" || c.Type == "ntext" || c.Type == "image"
}

func (c Column) isDecimal() bool {
	return c.Type == "decimal" || c.Type == "numeric" || c.Type == "money" || c.Type == "smallmoney"
}

const clock = "15:04:05.9999999"

var timeLayouts = map[string]string{
	"date": time.DateOnly, "time": clock, "datetimeoffset": "2006-01-02T" + clock + "Z07:00",
	"datetime": "2006-01-02T" + clock, "smalldatetime": "2006-01-02T" + clock, "datetime2": "2006-01-02T" + clock,
}

// decode converts a value from the driver, whose GUID conversion must be off.
func (c Column) decode(value any) (change.Value, error) {
	number := func(text []byte) (change.Value, error) { return change.Value{Kind: change.Number, Text: text}, nil }
	text := func(text []byte) (change.Value, error) { return change.Value{Kind: change.String, Text: text}, nil }
	switch v := value.(type) {
	case nil:
		return change.Value{Kind: change.Null}, nil
	case bool:
		return change.Value{Kind: change.Bool, Text: strconv.AppendBool(nil, v)}, nil
	case int64:
		return number(strconv.AppendInt(nil, v, 10))
	case float64:
		if c.Type == "real" { // the driver widens it
			return number(strconv.AppendFloat(nil, v, 'g', -1, 32))
		}
		return number(strconv.AppendFloat(nil, v, 'g', -1, 64))
	case string:
		if c.Type == "json" {
			return change.Value{Kind: change.Document, Text: []byte(v)}, nil
		}
		return text([]byte(v))
	case time.Time:
		if layout, ok := timeLayouts[c.Type]; ok {
			return text(v.AppendFormat(nil, layout))
		}
	case []byte:
		switch {
		case c.isDecimal():
			return text(v)
		case c.Type != "uniqueidentifier":
			return text(base64.StdEncoding.AppendEncode(nil, v))
		case len(v) == 16: // its first three groups are little-endian
			return text(fmt.Appendf(nil, "%x-%x-%x-%x-%x", []byte{v[3], v[2], v[1], v[0]}, []byte{v[5], v[4]}, []byte{v[7], v[6]}, v[8:10], v[10:]))
		}
	}
	return change.Value{}, fmt.Errorf("the driver returned a Go %T for a column of type %s", value, c.SQL())
}

// parameter turns a decoded value's text back into a parameter that the server can compare with the column.
func (c Column) parameter(text string) (any, error) {
	switch c.Type {
	case "bit":
		return strconv.ParseBool(text)
	case "tinyint", "smallint", "int", "bigint":
		return strconv.ParseInt(text, 10, 64)
	case "real":
		return strconv.ParseFloat(text, 32)
	case "float":
		return strconv.ParseFloat(text, 64)
	case "binary", "varbinary", "timestamp", "hierarchyid", CLRType:
		return base64.StdEncoding.DecodeString(text)
	}
	return text, nil
}

// sizeOf estimates how much memory values take.
func sizeOf(values []any) int {
	n := 64 + 48*len(values)
	for _, value := range values {
		switch v := value.(type) {
		case string:
			n += len(v)
		case []byte:
			n += len(v)
		}
	}
	return n
}
