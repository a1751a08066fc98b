package snowflake

import (
	"fmt"
	"strings"

	"github.com/foz-stream/foz/internal/model/change"
)

const (
	maxDigits = 38
	// maxText is the length of a plain VARCHAR, and twice that of a plain BINARY.
	maxText = 16 << 20
	// anyNumber is for a number of no declared size. A scale can't be altered,
	// so it has room for any 64-bit integer and for a fraction.
	anyNumber = "NUMBER(38,18)"
)

var familyTypes = map[change.Family]string{
	change.Boolean: "BOOLEAN", change.Int16: "NUMBER(38,0)", change.Int32: "NUMBER(38,0)", change.Int64: "NUMBER(38,0)",
	change.Float32: "FLOAT", change.Float64: "FLOAT", change.Binary: "BINARY", change.UUID: "VARCHAR(36)", change.JSON: "VARIANT",
	change.Date: "DATE", change.TimeOfDay: "TIME", change.Timestamp: "TIMESTAMP_NTZ", change.TimestampTZ: "TIMESTAMP_TZ",
}

// columnType is the SQL for a new column's type. What Snowflake lacks becomes
// VARCHAR, which holds anything.
func columnType(t change.Type) string {
	name, known := familyTypes[t.Family]
	switch {
	case t.Array:
		return "VARIANT"
	case t.Family == change.Numeric && t.Size <= 0:
		return anyNumber
	case t.Family == change.Numeric && t.Size <= maxDigits && t.Scale >= 0 && t.Scale <= min(t.Size, maxDigits-1):
		return fmt.Sprintf("NUMBER(%d,%d)", t.Size, t.Scale)
	case (t.Family == change.Text || t.Family == change.Char) && t.Size > 0 && t.Size <= maxText:
		return fmt.Sprintf("VARCHAR(%d)", t.Size)
	case !known:
		return "VARCHAR"
	case t.Family >= change.TimeOfDay && t.Size >= 0 && t.Size < 9:
		return fmt.Sprintf("%s(%d)", name, t.Size)
	}
	return name
}

// sqlType is an existing column's type. Its Family is Other if we can't write it.
type sqlType struct {
	change.Type
	collated bool
}

var typeFamilies = map[string]change.Family{
	"boolean": change.Boolean, "number": change.Numeric, "float": change.Float64, "varchar": change.Text, "binary": change.Binary,
	"variant": change.JSON, "object": change.JSON, "array": change.JSON, "date": change.Date, "time": change.TimeOfDay,
	"timestamp_ntz": change.Timestamp, "timestamp_tz": change.TimestampTZ, "timestamp_ltz": change.TimestampTZ,
}

// parseType reads a type as DESCRIBE TABLE or columnType writes it.
func parseType(text string) sqlType {
	text, collation, _ := strings.Cut(text, " COLLATE ")
	t := sqlType{Type: change.ParseType(text), collated: collation != "" && collation != "''"}
	if t.Family = typeFamilies[t.Name]; t.Family >= change.TimeOfDay && t.Size < 0 {
		t.Size = 9
	}
	return t
}

// from is the SQL that makes a value of this type from a cell's text.
func (t sqlType) from(text string) string {
	switch t.Family {
	case change.Text:
		return text
	case change.Numeric:
		return fmt.Sprintf("%s::number(%d,%d)", text, t.Size, t.Scale)
	case change.Binary:
		return "to_binary(" + text + ", 'HEX')"
	case change.JSON:
		text = "parse_json(" + text + ")"
	}
	return text + "::" + t.Name
}
