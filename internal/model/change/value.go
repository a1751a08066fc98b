package change

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math"
	"strings"
)

var errZoneDropped = errors.New("has a UTC offset, which the column would drop")

// Bool reads a boolean, also as databases spell one.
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
