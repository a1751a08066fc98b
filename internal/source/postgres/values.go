package postgres

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/model/change"
)

var errTextFormat = errors.New("the server sent a value in a text format that Foz doesn't recognize")

var jsonTrue, jsonFalse = []byte("true"), []byte("false")

// decoder converts values from the server's text format, as settingsSQL fixes it. The results are valid until reset.
type decoder struct {
	moneyScale int
	scratch    []byte
}

func (d *decoder) reset() {
	if d.scratch = d.scratch[:0]; cap(d.scratch) > 1<<20 {
		d.scratch = nil
	}
}

func (d *decoder) convert(t *pgType, text []byte) (change.Value, error) {
	if t.element != nil {
		return d.array(t, text)
	}
	start := len(d.scratch)
	switch t.oid {
	case pgtype.BoolOID:
		if string(text) == "t" {
			return change.Value{Kind: change.Bool, Text: jsonTrue}, nil
		}
		return change.Value{Kind: change.Bool, Text: jsonFalse}, nil
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.Float4OID, pgtype.Float8OID:
		if n := len(text); n > 0 && text[n-1] <= '9' { // otherwise NaN or Infinity
			return change.Value{Kind: change.Number, Text: text}, nil
		}
		return change.Value{Kind: change.String, Text: text}, nil
	case pgtype.JSONOID, pgtype.JSONBOID:
		return change.Value{Kind: change.Document, Text: text}, nil
	case pgtype.ByteaOID:
		data, err := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`)))
		if err != nil {
			return change.Value{}, errTextFormat
		}
		d.scratch = base64.StdEncoding.AppendEncode(d.scratch, data)
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		d.scratch = appendTimestamp(d.scratch, text)
	case pgtype.TimetzOID:
		if d.scratch = append(d.scratch, text...); len(text) > 3 && text[len(text)-3] != ':' {
			d.scratch = append(d.scratch, ":00"...) // as RFC 3339 has an offset
		}
	case moneyOID:
		d.scratch = appendMoney(d.scratch, text, d.moneyScale)
	default: // including numeric, as a consumer would parse a JSON number as a float
		return change.Value{Kind: change.String, Text: text}, nil
	}
	return change.Value{Kind: change.String, Text: d.scratch[start:]}, nil
}

// appendTimestamp converts "2031-01-02 03:04:05+00" to ISO 8601. A BC suffix, or infinity, is kept.
func appendTimestamp(dst, text []byte) []byte {
	date, clock, ok := bytes.Cut(text, []byte(" "))
	if dst = append(dst, date...); !ok {
		return dst
	}
	clock, name, inUTC := bytes.Cut(clock, []byte("+00"))
	if dst = append(append(dst, 'T'), clock...); inUTC {
		dst = append(append(dst, 'Z'), name...)
	}
	return dst
}

// appendMoney extracts the amount from any locale's format. Setting
// lc_monetary instead would change the amount where a currency has no cents.
func appendMoney(dst, text []byte, scale int) []byte {
	digits := bytes.Repeat([]byte{'0'}, scale+1)
	for _, c := range text {
		if c >= '0' && c <= '9' {
			digits = append(digits, c)
		}
	}
	for len(digits) > scale+1 && digits[0] == '0' {
		digits = digits[1:]
	}
	if bytes.ContainsAny(text, "-(\u2212") {
		dst = append(dst, '-')
	}
	if dst = append(dst, digits[:len(digits)-scale]...); scale > 0 {
		dst = append(append(dst, '.'), digits[len(digits)-scale:]...)
	}
	return dst
}

var asLiteral = strings.NewReplacer("[", "{", "]", "}", "null", "NULL")

// array converts an array literal to a JSON array. What JSON can't express stays a literal: lower
// bounds other than 1, and arrays of JSON documents, which may themselves be arrays or null.
func (d *decoder) array(t *pgType, text []byte) (change.Value, error) {
	if bounds, list, ok := bytes.Cut(text, []byte("={")); ok && text[0] == '[' && t.element.oid == moneyOID { // the amounts still need converting
		decoded, err := d.array(t, append([]byte{'{'}, list...))
		return change.Value{Kind: change.String, Text: []byte(string(bounds) + "=" + asLiteral.Replace(string(decoded.Text)))}, err
	}
	if len(text) == 0 || text[0] != '{' || t.element.oid == pgtype.JSONOID || t.element.oid == pgtype.JSONBOID {
		return change.Value{Kind: change.String, Text: text}, nil
	}
	out := make([]byte, 0, len(text)+16)
	for len(text) > 0 {
		switch text[0] {
		case '{':
			out, text = append(out, '['), text[1:]
		case '}':
			out, text = append(out, ']'), text[1:]
		case t.delimiter:
			out, text = append(out, ','), text[1:]
		default:
			item, rest, err := cutItem(text, t.delimiter)
			decoded := change.Value{Kind: change.Null}
			if err == nil && item != nil {
				decoded, err = d.convert(t.element, item)
			}
			if err == nil {
				out, err = decoded.Append(out)
			}
			if text = rest; err != nil {
				return change.Value{}, err
			}
		}
	}
	return change.Value{Kind: change.Array, Text: out}, nil
}

// cutItem takes the first element off an array literal. It returns nil for NULL.
func cutItem(text []byte, delimiter byte) (item, rest []byte, err error) {
	if text[0] != '"' {
		end := bytes.IndexFunc(text, func(c rune) bool { return c == '}' || c == rune(delimiter) })
		if end <= 0 {
			return nil, nil, errTextFormat
		} else if string(text[:end]) == "NULL" {
			return nil, text[end:], nil
		}
		return text[:end], text[end:], nil
	}
	item = []byte{}
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return item, text[i+1:], nil
		} else if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		item = append(item, text[i])
	}
	return nil, nil, errTextFormat
}
