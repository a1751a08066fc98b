package snowflake

import (
	"encoding/json"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/model/change"
)

// The stand-in keeps microseconds and no UTC offset, so it can't judge these.
func TestCellsWriteValuesExactly(t *testing.T) {
	for _, c := range []struct{ column, value, want string }{
		{"TIMESTAMP_NTZ(9)", "9999-12-31T23:59:59.9999999999", "9999-12-31T23:59:59.999999999"},
		{"TIMESTAMP_NTZ(7)", "1969-12-31 23:59:59.99999999", "1969-12-31T23:59:59.9999999"},
		{"TIMESTAMP_TZ(9)", "2030-01-01T00:00:00.000000001-03:30", "2030-01-01T00:00:00.000000001-03:30"},
		{"TIMESTAMP_TZ(0)", "1900-01-01 00:00:00-03:06:28", "1900-01-01T03:06:28+00:00"},
		{"TIMESTAMP_LTZ(3)", "2030-01-01", "2030-01-01T00:00:00+00:00"},
		{"TIME(9)", "00:00:00.123456789", "00:00:00.123456789"},
		{"TIME(9)", "24:00:00", ""},
		{"FLOAT", "-Infinity", "-inf"},
		{"FLOAT", "Infinity", "inf"},
		{"FLOAT", "NaN", "NaN"},
		{"FLOAT", "5e-324", "5e-324"},
		{"NUMBER(38,18)", "-0.0", "0"},
		{"NUMBER(38,18)", "18446744073709551615", "18446744073709551615"},
		{"NUMBER(38,18)", "NaN", ""},
		{"BINARY(8388608)", "AAH/", "0001ff"},
	} {
		cell, err := (&column{typ: parseType(c.column)}).cell(nil, change.Value{Kind: change.String, Text: []byte(c.value)}, encoding{})
		if got := strings.Trim(string(cell), `"`); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s as %s is %q, %v; want %q", c.value, c.column, got, err, c.want)
		}
	}
}

// exact reads JSON with each number as a fraction.
func exact(t *testing.T, text string) any {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var tokens []any
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if number, ok := token.(json.Number); ok {
			if _, power, _ := strings.Cut(strings.ToLower(string(number)), "e"); len(power) > 4 {
				t.Skip("too large a number to hold")
			}
			fraction, _ := new(big.Rat).SetString(string(number))
			token = [1]string{fraction.String()}
		}
		tokens = append(tokens, token)
	}
	return tokens
}

func FuzzCellKeepsTheValueOrRefusesIt(f *testing.F) {
	for _, seed := range []string{`1.50`, `-120e-3`, `0.001`, `{"a":[1e2,12345678901234567890123e2,"\t\u0000"],"b":null}`, `{"a":1,"a":2}`, `1 2`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"NUMBER(38,18)", "NUMBER(3,1)", "VARIANT"} {
			cell, err := (&column{typ: parseType(name)}).cell(nil, change.Value{Kind: change.String, Text: []byte(text)}, encoding{nul: "keep", document: true})
			if err != nil || name != "VARIANT" && !json.Valid([]byte(text)) {
				continue
			}
			var loaded string
			if json.Unmarshal(cell, &loaded) != nil || strings.ContainsAny(string(cell), "\t\r\n") || !json.Valid([]byte(loaded)) ||
				!reflect.DeepEqual(exact(t, loaded), exact(t, text)) {
				t.Errorf("%q as %s is loaded as %s", text, name, cell)
			}
		}
	})
}
