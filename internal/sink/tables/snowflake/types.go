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
	change.Numeric: "NUMBER", change.Text: "VARCHAR", change.Char: "VARCHAR",
	change.Float32: "FLOAT", change.Float64: "FLOAT", change.Binary: "BINARY", change.UUID: "VARCHAR(36)", change.JSON: "VARIANT",
	change.Date: "DATE", change.TimeOfDay: "TIME", change.Timestamp: "TIMESTAMP_NTZ", change.TimestampTZ: "TIMESTAMP_TZ",
}

var typeLimits = change.TypeLimits{Length: maxText, Precision: maxDigits, Scale: maxDigits - 1, FractionalSeconds: 9}

// columnType is the SQL for a new column's type. What Snowflake lacks becomes
// VARCHAR, which holds anything.
func columnType(t change.Type) string {
	name, known := familyTypes[t.Family]
	switch modifier := t.Modifier(typeLimits); {
	case t.Array:
		return "VARIANT"
	case t.Family == change.Numeric && t.Size <= 0:
		return anyNumber
	case !known, t.Family == change.Numeric && modifier == "":
		return "VARCHAR"
	default:
		return name + modifier
	}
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
	if t.Family = typeFamilies[t.Name]; t.Family.HasFractionalSeconds() && t.Size < 0 {
		t.Size = typeLimits.FractionalSeconds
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
