package framed

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
)

const frame = "\x00\x00\x00\x00\x01"

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

func sized(text string) string { return long(int64(len(text))) + text }

func logicalType(base, name, more string) string {
	return fmt.Sprintf(`{"type":%q,"name":"n","logicalType":%q%s}`, base, name, more)
}

// inMessage is field number of a Protobuf message.
func inMessage(number protowire.Number, content string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
}

func nestedMessages(depth int) (data string) {
	for range depth {
		data = inMessage(1, data)
	}
	return data
}

const (
	list   = `{"type":"record","name":"L","namespace":"a","fields":[{"name":"next","type":["null","L"]}]}`
	nulls  = `{"type":"array","items":"null"}`
	proto3 = `syntax = "proto3"; import "google/protobuf/struct.proto"; import "google/protobuf/duration.proto"; import "confluent/meta.proto"; import "google/type/timeofday.proto";`
	tree   = proto3 + "message M { repeated M m = 1; }"
)

// An Avro case with a column is the one field, v, of a record. A want that starts with ! is a part of the error.
var cases = []struct{ kind, schema, data, want, column string }{
	{"AVRO", `"long"`, long(-1 << 63), "-9223372036854775808", "bigint"},
	{"AVRO", `["string","null"]`, long(0) + sized("é\n"), `"é\n"`, "text"},
	{"AVRO", `["null","int","string"]`, long(1) + long(5), "5", "jsonb"},
	{"AVRO", `"double"`, "\x00\x00\x00\x00\x00\x00\xf0\xff", `"-Infinity"`, "double precision"},
	{"AVRO", `{"type":"map","values":"boolean"}`, long(-1) + long(3) + sized("a") + "\x01" + long(1) + sized("b") + "\x00" + long(0), `{"a":true,"b":false}`, "jsonb"},
	{"AVRO", `{"type":"array","items":["null",` + logicalType("int", "date", "") + `]}`, long(2) + long(0) + long(1) + long(-719163) + long(0), `[null,"0001-12-31 BC"]`, "date[]"},
	{"AVRO", logicalType("fixed", "decimal", `,"size":2,"precision":4,"scale":3`), "\xff\xff", `"-0.001"`, "numeric(4,3)"},
	{"AVRO", logicalType("bytes", "decimal", `,"precision":2,"scale":-2`), sized("\x07"), `"700"`, "numeric"},
	{"AVRO", logicalType("bytes", "decimal", `,"precision":2,"scale":"5"`), sized("\x07"), `"0.00007"`, "numeric"},
	{"AVRO", logicalType("bytes", "big-decimal", ""), sized(sized("\x00\x80") + long(1)), `"12.8"`, "numeric"},
	{"AVRO", logicalType("long", "timestamp-nanos", ""), long(-1), `"1969-12-31T23:59:59.999999999Z"`, "timestamp(9) with time zone"},
	{"AVRO", logicalType("long", "local-timestamp-millis", ""), long(1500), `"1970-01-01T00:00:01.5"`, "timestamp(3)"},
	{"AVRO", logicalType("long", "time-micros", ""), long(3600_000010), `"01:00:00.00001"`, "time(6)"},
	{"AVRO", logicalType("fixed", "duration", `,"size":12`), "\x01\x00\x00\x00\x02\x00\x00\x00\xe9\x03\x00\x00", `"P1M2DT1.001S"`, "interval"},
	{"AVRO", logicalType("fixed", "uuid", `,"size":16`), strings.Repeat("\xff", 16), `"ffffffff-ffff-ffff-ffff-ffffffffffff"`, "uuid"},
	{"AVRO", logicalType("string", "date", ""), sized("x"), `"x"`, "text"},
	{"AVRO", `{"type":"int","connect.parameters":{"p":1}}`, long(1), "1", "integer"},
	{"AVRO", `"bytes"`, "\xff", `"/w=="`, ""},
	{"AVRO", list, long(1) + long(0), `{"next":{"next":null}}`, ""},
	{"AVRO", `"string"`, sized("\xff"), "!field v is not valid UTF-8", "text"},
	{"AVRO", `"int"`, long(1 << 31), "!too large for an int", ""},
	{"AVRO", `"string"`, long(1 << 40), "!cut short", ""},
	{"AVRO", `["null"]`, long(1), "!union's types", ""},
	{"AVRO", `"other"`, "", `!doesn't define type "other"`, ""},
	{"AVRO", list, strings.Repeat(long(1), 1e6), "!nested more than 64 deep", ""},
	{"AVRO", `{"type":"record","name":"R","fields":[{"name":"r","type":"R"}]}`, "", "!nested more than 64 deep", ""},
	{"AVRO", nulls, long(1 << 60), "!past its limit", ""},
	{"AVRO", nulls, strings.Repeat(long(200_000), 100), "!past its limit", ""},
	{"AVRO", strings.Repeat(`{"type":"array","items":`, 200) + `"int"` + strings.Repeat("}", 200), "", "!nested more than 64 deep", ""},

	{"PROTOBUF", proto3 + `message M { optional int32 a = 1 [(confluent.field_meta) = {doc: "x"}]; E e = 2; map<int32, bytes> m = 3; enum E { A = 0; } }`,
		"\x00\x10\x05" + inMessage(3, "\x08\x02") + inMessage(3, "\x08\x01"+inMessage(2, "\xff")), `{"a":null,"e":"5","m":{"1":"/w==","2":""}}`, ""},
	{"PROTOBUF", proto3 + "message A {} message M { google.protobuf.Struct s = 1; google.protobuf.Duration d = 2; google.type.TimeOfDay t = 3; }",
		long(1) + long(1) + inMessage(1, inMessage(1, inMessage(1, "k")+inMessage(2, "\x20\x01"))) + inMessage(2, "\x08\x3d\x10\x01") + inMessage(3, "\x08\x01"),
		`{"s":{"k":true},"d":"00:01:01.000000001","t":"01:00:00"}`, ""},
	{"PROTOBUF", proto3 + "message O { map<string, string> m = 1; message I { string name = 1; } }", long(2) + long(0) + long(0) + inMessage(1, "a"), `{"name":"a"}`, ""},
	{"PROTOBUF", proto3 + "message O { map<string, string> m = 1; message I { string name = 1; } }", long(2) + long(0) + long(1) + inMessage(1, "a"), `{"name":"a"}`, ""},
	{"PROTOBUF", proto3 + "message O { repeated .O.MEntry m = 1; message MEntry { option map_entry = true; string key = 1; int32 value = 2; } }",
		"\x00" + inMessage(1, inMessage(1, "a")+"\x10\x01"), `{"m":{"a":1}}`, ""},
	{"PROTOBUF", tree, "\x00\x10\x01", "!has a field 2 that message M lacks", ""},
	{"PROTOBUF", tree, "\x00\x08\x01", "!not of its field's type", ""},
	{"PROTOBUF", tree, long(1) + long(1), "!which its schema lacks", ""},
	{"PROTOBUF", tree, long(1 << 40), "!indexes are damaged", ""},
	{"PROTOBUF", tree, "\x00" + nestedMessages(100), "!nested more than 64 deep", ""},
	{"PROTOBUF", tree, "\x00" + strings.Repeat(inMessage(1, ""), 200_000), "!more than 100000 messages", ""},
	{"PROTOBUF", `import "/etc/passwd";`, "\x00", "!it has no reference for", ""},

	{"JSON", `{"properties":{"d":{"type":"number","title":"org.apache.kafka.connect.data.Decimal"}}}`, `{"d":"1234"}`, "!decimal.format=NUMERIC", ""},
	{"JSON", `{}`, "\uFEFF" + `{"n":1.10}`, `{"n":1.10}`, ""},
	{"JSON", `{"$ref":"#"}`, `{"n":`, "!is not JSON", ""},
	{"JSON", `{}`, `{} {}`, "!more after its JSON", ""},
	{"JSON", `{}`, strings.Repeat("[", 100), "!nested more than 64 deep", ""},
	{"JSON", `{"oneOf":[{"$ref":"#"},{"$ref":"#"}],"description":"` + strings.Repeat("x", 1e5) + `"}`, "1", "!too large", ""},
}

func decode(kind, text, data string) (string, string, error) {
	s, err := Compile(Source{Kind: kind, Text: text})
	if err != nil {
		return "", "", err
	}
	f, err := Unframe([]byte(frame+data), "")
	value, types, failed := s.Decode(f)
	return string(value), types, cmp.Or(err, failed)
}

func TestDecode(t *testing.T) {
	for _, c := range cases {
		cause, fails := strings.CutPrefix(c.want, "!")
		if c.column != "" {
			c.schema, c.want = `{"type":"record","name":"R","fields":[{"name":"v","type":`+c.schema+`}]}`, `{"v":`+c.want+`}`
		}
		got, types, err := decode(c.kind, c.schema, c.data)
		if fails && (err == nil || !strings.Contains(err.Error(), cause)) || !fails && (err != nil || got != c.want || c.column != "" && types != `{"v":"`+c.column+`"}`) {
			t.Errorf("%.300s gives %.300s with types %s, %v\nwant %s as %s", c.schema, got, types, err, c.want, c.column)
		}
	}
}

func TestADecimalKeepsEveryDigit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, scale := rapid.SliceOfN(rapid.Byte(), 1, 20).Draw(t, "data"), rapid.IntRange(0, 50).Draw(t, "scale")
		n := big.NewInt(int64(int8(data[0])))
		for _, b := range data[1:] {
			n.Add(n.Lsh(n, 8), big.NewInt(int64(b)))
		}
		want := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
		if got, _, err := decode("AVRO", logicalType("fixed", "decimal", fmt.Sprintf(`,"size":%d,"scale":%d`, len(data), scale)), string(data)); got != `"`+want+`"` {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
	})
}

func TestConnectSchemas(t *testing.T) {
	const want = `{"type":"struct","name":"a.Value","optional":false,"fields":[{"type":"int16","field":"n","optional":true,"default":7},` +
		`{"type":"int64","name":"io.debezium.time.MicroTime","field":"at","optional":false,"parameters":{"p":"1"}}]}`
	for kind, c := range map[string][2]string{
		"AVRO": {`{"type":"record","name":"Value","namespace":"a","fields":[{"name":"n","type":[{"type":"int","connect.type":"int16","connect.default":7},"null"]},
			{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.MicroTime","connect.parameters":{"p":"1"}}}]}`, long(1) + long(5)},
		"JSON": {`{"type":"object","title":"a.Value","properties":{"at":{"type":"integer","title":"io.debezium.time.MicroTime","connect.type":"int64","connect.index":1,"connect.parameters":{"p":"1"}},
			"n":{"connect.index":0,"oneOf":[{"type":"null"},{"type":"integer","connect.type":"int16","default":7}]}}}`, `{"n":null,"at":5}`},
	} {
		s, err := Compile(Source{Kind: kind, Text: c[0]})
		if err != nil {
			t.Fatal(err)
		}
		if payload, schema, err := s.DecodeConnect(nil, Frame{payload: []byte(c[1])}); string(payload) != `{"n":null,"at":5}` || schema != want {
			t.Errorf("%s gives %s, %v, with the schema %s", kind, payload, err, schema)
		}
	}
	for label, refused := range map[string]bool{"": true, "optional": false} {
		s, err := Compile(Source{Kind: "PROTOBUF", Text: proto3 + "message Envelope { string op = 1; " + label + " int64 ts_ms = 2; }"})
		if err == nil {
			_, _, err = s.DecodeConnect(nil, Frame{payload: []byte{0}})
		}
		if refused != strings.Contains(fmt.Sprint(err), "optional.for.nullables") || !refused && err != nil {
			t.Errorf("with %q it gives %v", label, err)
		}
	}
}

func TestAConnectSchemaIsBounded(t *testing.T) {
	fields := make([]string, 8000)
	for i := range fields {
		fields[i] = fmt.Sprintf(`{"name":"f%d","type":["null","R"]}`, i)
	}
	s, err := Compile(Source{Kind: "AVRO", Text: `{"type":"record","name":"R","doc":"","connect.name":"` + strings.Repeat("x", 20_000) + `","fields":[` + strings.Join(fields, ",") + `]}`})
	if err != nil {
		t.Fatal(err)
	} else if _, schema, err := s.DecodeConnect(nil, Frame{payload: make([]byte, len(fields))}); err != nil || len(schema) > 2*connectBytes {
		t.Errorf("it has %d bytes: %v", len(schema), err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range cases {
		if len(c.schema)+len(c.data) < 1000 {
			f.Add(c.kind, c.schema, []byte(frame+c.data), "")
			f.Add(c.kind, c.schema, []byte(c.data), "\x01"+strings.Repeat("g", 16)+"\x00")
		}
	}
	f.Fuzz(func(t *testing.T, kind, text string, data []byte, header string) {
		framed, err := Unframe(data, header)
		s, invalid := Compile(Source{Kind: kind, Text: text})
		if err != nil || invalid != nil {
			return
		}
		value, types, err := s.Decode(framed)
		payload, schema, failed := s.DecodeConnect(nil, framed)
		for _, text := range []string{string(value), cmp.Or(types, "{}"), string(payload), cmp.Or(schema, "{}")} {
			if err == nil && failed == nil && !jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)) {
				t.Fatalf("%q is not JSON", text)
			}
		}
	})
}
