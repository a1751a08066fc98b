package snowflake

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// encoding says how to write a value.
type encoding struct {
	nul change.NULPolicy
	// document is set when a string holds JSON as text.
	document bool
	// canonical asks for bytes that are equal for equal values, in place of the cell.
	canonical bool
}

// cell appends JSON: null, or a string that the column takes with nothing lost.
// Snowflake's casts round silently, so it never gets a value that they would.
func (c *column) cell(dst []byte, v change.Value, f encoding) (out []byte, err error) {
	if v.Kind == change.Null {
		return append(dst, "null"...), nil
	}
	switch t := c.typ; t.Family {
	case change.Text:
		out, err = appendText(dst, v.Text, t.Size, f)
	case change.JSON:
		out, err = t.appendDocument(dst, v, f)
	default: // these need no escapes
		out, err = t.appendPlain(append(dst, '"'), v, f)
		out = append(out, '"')
	}
	if err != nil {
		return nil, tables.BadValue(c.Label, v, err)
	}
	return out, nil
}

func appendText(dst, text []byte, limit int, f encoding) ([]byte, error) {
	text, err := change.FitText(text, limit, f.nul)
	if err != nil {
		return nil, err
	}
	return jsontext.AppendQuote(dst, text)
}

func (t sqlType) appendPlain(dst []byte, v change.Value, f encoding) ([]byte, error) {
	switch t.Family {
	case change.Boolean:
		b, err := v.Bool()
		return strconv.AppendBool(dst, b), err
	case change.Numeric:
		dst, err := appendNumber(dst, v.Text, t.Size, t.Scale)
		if err != nil && v.Kind == change.Number && t.Type == parseType(anyNumber).Type {
			err = fmt.Errorf("%w (for floats, use a FLOAT column: header types asks for one)", err)
		}
		return dst, err
	case change.Float64:
		n, err := v.Float(64)
		if math.IsInf(n, 0) {
			return append(dst, strings.ToLower(strings.TrimPrefix(fmt.Sprint(n), "+"))...), nil
		} else if n == 0 && f.canonical {
			n = 0 // -0 is equal to it
		}
		return strconv.AppendFloat(dst, n, 'g', -1, 64), err
	case change.Binary:
		raw, err := v.AppendBytes(nil)
		if t.Size > 0 && len(raw) > t.Size {
			return nil, fmt.Errorf("is too long: %d bytes", len(raw))
		}
		return hex.AppendEncode(dst, raw), err
	}
	return t.appendMoment(dst, v, f)
}

// appendNumber writes plain digits, the same for equal numbers.
func appendNumber(dst, text []byte, precision, scale int) ([]byte, error) {
	var buf [maxDigits + 2]byte
	d, err := change.ParseDecimal(buf[:0], text)
	if err == nil {
		err = d.Fits(precision-scale, scale)
	}
	if err != nil {
		return nil, err
	}
	if d.Negative {
		dst = append(dst, '-')
	}
	whole := len(d.Digits) + d.Exponent
	for i := min(whole-1, 0); i < max(whole, len(d.Digits)); i++ {
		if i == whole {
			dst = append(dst, '.')
		}
		if dst = append(dst, '0'); i >= 0 && i < len(d.Digits) {
			dst[len(dst)-1] = d.Digits[i]
		}
	}
	return dst, nil
}

func (t sqlType) appendMoment(dst []byte, v change.Value, f encoding) ([]byte, error) {
	m, err := v.Moment(t.Family)
	if err != nil {
		return nil, err
	}
	if t.Family.HasFractionalSeconds() { // digits past the precision are cut
		m.Nanos -= m.Nanos % int64(math.Pow10(max(9-t.Size, 0)))
	}
	at := time.Unix(m.Days*24*60*60-int64(m.Zone), m.Nanos).UTC()
	if m.Zone%60 == 0 && m.Zone != 0 && !f.canonical { // Snowflake's offsets are whole minutes
		at = at.In(time.FixedZone("", m.Zone))
	}
	if at.Year() < 1 || at.Year() > 9999 || t.Family == change.TimeOfDay && at.Day() > 1 {
		return nil, change.ErrRange
	}
	const date, clock = time.DateOnly, "15:04:05.999999999"
	switch t.Family {
	case change.Date:
		return at.AppendFormat(dst, date), nil
	case change.TimeOfDay:
		return at.AppendFormat(dst, clock), nil
	case change.Timestamp:
		return at.AppendFormat(dst, date+"T"+clock), nil
	}
	return at.AppendFormat(dst, date+"T"+clock+"-07:00"), nil
}

func (t sqlType) appendDocument(dst []byte, v change.Value, f encoding) ([]byte, error) {
	document := v.Text
	if v.Kind == change.String && !f.document {
		document = v.AppendJSON(nil)
	}
	if kind := jsontext.Value(document).Kind(); t.Name == "object" && kind != '{' || t.Name == "array" && kind != '[' {
		return nil, fmt.Errorf("is not a JSON %s", t.Name)
	}
	var checked bytes.Buffer
	in, out := jsontext.NewDecoder(bytes.NewBuffer(document)), jsontext.NewEncoder(&checked)
	for first := true; first || in.StackDepth() > 0; first = false {
		if err := copyToken(out, in, f); err != nil {
			return nil, err
		}
	}
	if _, err := in.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errNotJSON
	}
	return jsontext.AppendQuote(dst, bytes.TrimSpace(checked.Bytes()))
}

var errNotJSON = errors.New("is not JSON, or has a name twice in an object")

// copyToken writes a number so that a VARIANT keeps it. That holds 38 plain
// digits exactly, and makes a float of any more, or of an exponent.
func copyToken(out *jsontext.Encoder, in *jsontext.Decoder, f encoding) (err error) {
	var token jsontext.Value
	switch in.PeekKind() {
	case '0':
		if token, err = in.ReadValue(); err != nil || len(token) < maxDigits && !bytes.ContainsAny(token, "eE") {
			break
		}
		if _, inexact := change.ParseFloat(token, 64); inexact == nil {
			break
		}
		d, _ := change.ParseDecimal(nil, token) // appendNumber reports it
		if token, err = appendNumber(nil, token, maxDigits, min(max(-d.Exponent, 0), maxDigits-1)); err != nil {
			return fmt.Errorf("holds a number that %w", err)
		}
	case '"':
		var text jsontext.Token
		if text, err = in.ReadToken(); err != nil {
			break
		}
		if token, err = appendText(nil, []byte(text.String()), 0, f); err != nil {
			return err
		}
	default:
		if other, err := in.ReadToken(); err != nil || out.WriteToken(other) != nil {
			return errNotJSON
		}
		return nil
	}
	if err != nil || out.WriteValue(token) != nil {
		return errNotJSON
	}
	return nil
}
