package change

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"
)

// Kind is the JSON kind of a value.
type Kind uint8

// The kinds of value. Only a [Row] has the last two, as JSON can't tell them.
const (
	Null Kind = iota
	Bool
	Number
	String
	Object
	Array
	// Document is the text of a json or jsonb column.
	Document
	// Absent is a value that the source didn't send, such as an unchanged TOAST value.
	Absent
)

// String names the kind in errors.
func (k Kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "an object", "an array", "a document", "absent"}[k]
}

// Value is a column's value. It is never converted, so never rounded.
type Value struct {
	Kind Kind
	// Text is a string's content, and any other value's JSON. A null may have none.
	Text []byte
}

// Equal reports whether two values are written alike.
func (v Value) Equal(other Value) bool {
	return v.Kind == other.Kind && bytes.Equal(v.Text, other.Text)
}

// IsBlank reports whether a value is null or empty. An unchanged one is neither, so under
// its name this is what a processor made of a column that it didn't find.
func (v Value) IsBlank() bool {
	return v.Kind == Null || len(v.Text) == 0 || (v.Kind == Array || v.Kind == Object) && len(v.Text) == 2
}

var errZoneDropped = errors.New("has a UTC offset, which the column would drop")

// NULPolicy says what to do with a NUL character in text. It is a value of nul_bytes; any other refuses the text.
type NULPolicy string

// The policies that accept a NUL character.
const (
	ReplaceNUL NULPolicy = "replace"
	KeepNUL    NULPolicy = "keep"
)

// ErrNUL is the error of text that its [NULPolicy] refuses.
var ErrNUL = errors.New("has a NUL character (see nul_bytes)")

// FitText gives text as a column of that many characters takes it. With a limit of 0 or less, any length fits.
func FitText(text []byte, limit int, nul NULPolicy) ([]byte, error) {
	if bytes.IndexByte(text, 0) >= 0 && nul != KeepNUL {
		if nul != ReplaceNUL {
			return nil, ErrNUL
		}
		text = bytes.ReplaceAll(text, []byte{0}, []byte("\uFFFD"))
	}
	if limit > 0 && len(text) > limit && utf8.RuneCount(text) > limit {
		return nil, fmt.Errorf("is too long: %d characters", utf8.RuneCount(text))
	}
	return text, nil
}

// Bool reads a boolean, also as databases write one.
func (v Value) Bool() (bool, error) {
	word := v.Text
	if v.Kind == String {
		word = bytes.ToLower(word)
	}
	switch string(word) {
	case "true", "t", "1", "yes", "y", "on":
		return true, nil
	case "false", "f", "0", "no", "n", "off":
		return false, nil
	}
	return false, errors.New("is not true or false")
}

// Special reads the numbers that JSON can only hold as strings.
func (v Value) Special() (f float64, ok bool) {
	if n := len(v.Text); v.Kind != String || n == 0 || n > len("-infinity") || v.Text[n-1] <= '9' {
		return 0, false
	}
	switch strings.ToLower(string(v.Text)) {
	case "nan":
		return math.NaN(), true
	case "infinity", "+infinity", "inf", "+inf":
		return math.Inf(1), true
	case "-infinity", "-inf":
		return math.Inf(-1), true
	}
	return 0, false
}

// Float reads a float of that many bits: see [ParseFloat] and [Value.Special].
func (v Value) Float(bits int) (float64, error) {
	if f, ok := v.Special(); ok {
		return f, nil
	}
	return ParseFloat(v.Text, bits)
}

// AppendBytes appends what a string holds as base64, or as PostgreSQL's hex.
func (v Value) AppendBytes(dst []byte) (out []byte, err error) {
	if digits, isHex := bytes.CutPrefix(v.Text, []byte(`\x`)); isHex {
		out, err = hex.AppendDecode(dst, digits)
	} else {
		out, err = base64.StdEncoding.AppendDecode(dst, v.Text)
	}
	if err != nil || v.Kind != String {
		return dst, errors.New("is not base64")
	}
	return out, nil
}

// Moment reads a value for a column of a date or time family, if that keeps all its parts.
func (v Value) Moment(family Family) (Moment, error) {
	m, err := ParseMoment(v.Text)
	clockOnly := family == TimeOfDay || family == TimeOfDayTZ
	switch {
	case err != nil || !clockOnly && !m.HasDate:
		return m, ErrNotISO
	case clockOnly && m.HasDate:
		return m, errors.New("has a date, which the column would drop")
	case family == Date && m.Nanos != 0:
		return m, errors.New("has a time of day, which the column would drop")
	case m.Zone != 0 && family != TimestampTZ && family != TimeOfDayTZ:
		return m, errZoneDropped
	}
	return m, nil
}

// TextOf is what a driver has read from a column of a family, as an event would have it.
func TextOf(value any, family Family) string {
	switch v := value.(type) {
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	case time.Time:
		const clock = "15:04:05.999999999"
		switch family {
		case Date:
			return v.Format(time.DateOnly)
		case TimeOfDay:
			return v.Format(clock)
		case Timestamp:
			return v.Format(time.DateOnly + "T" + clock)
		}
		return v.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprint(value)
}
