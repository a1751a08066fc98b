package change

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var typeCases = map[string]Type{
	"INT":                         {Int32, "int", -1, 0, false, false},
	"int identity":                {Int32, "int", -1, 0, false, false},
	"int8 identity":               {Int64, "int8", -1, 0, false, false},
	"decimal(18,0) identity":      {Numeric, "decimal", 18, 0, false, false},
	"numeric ( 5 , -2 )":          {Numeric, "numeric", 5, -2, false, false},
	"money":                       {Numeric, "money", 21, 4, false, false},
	"double  precision[]":         {Float64, "double precision", -1, 0, true, false},
	"float(24)":                   {Float32, "float", 24, 0, false, false},
	"float(25)":                   {Float64, "float", 25, 0, false, false},
	"nvarchar(MAX)":               {Text, "nvarchar", -1, 0, false, false},
	"character varying(9) [3][]":  {Text, "character varying", 9, 0, true, false},
	"bit":                         {Boolean, "bit", -1, 0, false, false},
	"bit(8)":                      {Other, "bit", 8, 0, false, false},
	"datetime2(7)":                {Timestamp, "datetime2", 7, 0, false, false},
	"timestamp":                   {TimestampOrBinary, "timestamp", -1, 0, false, false},
	"timestamp(0)":                {Timestamp, "timestamp", 0, 0, false, false},
	"timestamp(3) with time zone": {TimestampTZ, "timestamp with time zone", 3, 0, false, false},
	"time(3)with time zone":       {TimeOfDayTZ, "time with time zone", 3, 0, false, false},
	"int2 vector":                 {Other, "int2 vector", -1, 0, false, false},
	"d ate":                       {Other, "d ate", -1, 0, false, false},
	"jsonb as text":               {JSON, "jsonb", -1, 0, false, true},
	"int; drop table t":           {Size: -1},
	"":                            {Size: -1},
}

func TestParseType(t *testing.T) {
	for text, want := range typeCases {
		if got := ParseType(text); got != want {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

// A type's name may reach DDL, so it is plain words, and only those that were written.
func FuzzParseType(f *testing.F) {
	for text := range typeCases {
		f.Add(text)
	}
	word := regexp.MustCompile(`\w+`)
	f.Fuzz(func(t *testing.T, text string) {
		got := ParseType(text)
		if got.Name == "" {
			if got != (Type{Size: -1}) {
				t.Fatalf("got %+v", got)
			}
			return
		}
		written := word.FindAllString(strings.ToLower(text), -1)
		for w := range strings.SplitSeq(got.Name, " ") {
			if !slices.Contains(written, w) {
				t.Fatalf("name %q", got.Name)
			}
		}
	})
}

func TestTypeFor(t *testing.T) {
	types := &Types{Columns: []Column{{"ID", ParseType("text")}, {"id", ParseType("int")}, {"Stamp", ParseType("timestamp")}}}
	for _, c := range []struct {
		name  string
		value Value
		want  Family // Other when it can't be known
	}{
		{"id", Value{}, Int32},
		{"stamp", Value{String, []byte("AAAAAAAAB9E=")}, Binary},
		{"stamp", Value{String, []byte("2031-01-01")}, Timestamp},
		{"stamp", Value{}, Other},
		{"new", Value{Number, []byte("10")}, Numeric},
		{"new", Value{Array, []byte("[]")}, JSON},
		{"new", Value{}, Other},
	} {
		if got, ok := TypeFor(c.name, c.value, types); ok != (c.want != Other) || ok && got.Family != c.want {
			t.Errorf("%s %q: got %+v, %v", c.name, c.value.Text, got, ok)
		}
	}
}
