package debezium

import (
	"fmt"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/model/change"
)

func timeType(primitive, name string) string { return named(primitive, "io.debezium.time."+name) }
func dataType(primitive, name string) string { return named(primitive, "io.debezium.data."+name) }
func arrayOf(items string) string            { return `"type":"array","items":{` + items + `}` }

func decimalType(scale int) string {
	return named("bytes", "org.apache.kafka.connect.data.Decimal") + fmt.Sprintf(`,"parameters":{"scale":"%d","connect.decimal.precision":"30"}`, scale)
}

func fromSource(name string) string {
	return `,"parameters":{"__debezium.source.column.type":"` + name + `","__debezium.source.column.length":"9","__debezium.source.column.scale":"2","length":"9"}`
}

const (
	stringType = `"type":"string"`
	hstoreType = `"type":"map","keys":{"type":"string"},"values":{"type":"string"}`
)

var geometryType = dataType("struct", "geometry.Geometry")

// segment is the line string from (0,0) to (1,1).
const segment = "AQIAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAA8D8="

func outline(wkb, kind string) string {
	return `{"wkb":"` + wkb + `","srid":null,"extensions":{"type":` + kind + `}}`
}

// valueCase wants an error if it has no typeName.
type valueCase struct{ schema, in, want, typeName string }

func (c valueCase) record() string {
	connector := "postgresql"
	if strings.Contains(c.want+c.typeName, "datetime2") {
		connector = "sqlserver"
	}
	return wrapEnvelope(connector, field("c", c.schema), payload("u", "null", `{"c":`+c.in+`}`))
}

var values = []valueCase{
	{`"type":"boolean"`, `true`, `true`, "boolean"},
	{`"type":"int8"`, `-128`, `-128`, "smallint"},
	{`"type":"int64"`, `-9223372036854775808`, `-9223372036854775808`, "bigint"},
	{`"type":"double"`, `1.0E-320`, `1.0E-320`, "double precision"},
	{`"type":"float"`, `"-Infinity"`, `"-Infinity"`, "real"},
	{`"type":"float"`, `6.0335273E25`, `6.0335274e+25`, "real"},
	{`"type":"int64"` + fromSource("BIGINT UNSIGNED ZEROFILL"), `-1`, `18446744073709551615`, "numeric(20,0)"},
	{`"type":"bytes"` + fromSource("PG_LSN"), `"MTYvQjM3NEQ4NDg="`, `"16/B374D848"`, "pg_lsn"},
	{`"type":"bytes"` + fromSource("A_DOMAIN"), `"AP8="`, `"AP8="`, "bytea"},
	{`"type":"bytes"`, `"AP8="`, `"AP8="`, "bytea"},
	{stringType + `,"default":"x"`, `null`, `null`, "text"},
	{dataType("string", "Enum"), `"sad"`, `"sad"`, "text"},
	{timeType("int32", "Year"), `2031`, `2031`, "integer"},
	{timeType("int32", "Year"), `1900`, `0`, "integer"},

	{decimalType(2), `"MDk="`, `"123.45"`, "numeric(30,2)"},
	{timeType("int32", "Date"), `-1`, `"1969-12-31"`, "date"},
	{timeType("int64", "MicroTimestamp"), `1529507596945104`, `"2018-06-20T15:13:16.945104"`, "timestamp(6)"},
	{decimalType(4), `"/w=="`, `"-0.0001"`, "numeric(30,4)"},
	{decimalType(2), `"AA=="`, `"0.00"`, "numeric(30,2)"},
	{decimalType(0), `"AP//////////"`, `"18446744073709551615"`, "numeric(30,0)"},
	{decimalType(-2), `"gA=="`, `"-12800"`, "numeric"},
	{decimalType(2), `12345678901234567.80`, `"12345678901234567.80"`, "numeric(30,2)"},
	{dataType("struct", "VariableScaleDecimal"), `{"scale":3,"value":"MDk="}`, `"12.345"`, "numeric"},
	{dataType("struct", "VariableScaleDecimal"), `{"scale":2147483647,"value":"AQ=="}`, `"1e-2147483647"`, "numeric"},
	{stringType + fromSource("NUMERIC"), `"NAN"`, `"NaN"`, "numeric(9,2)"},
	{stringType + fromSource("MONEY"), `"1.50"`, `"1.50"`, "numeric(9,2)"},
	{arrayOf(stringType) + fromSource("_NUMERIC"), `["POSITIVE_INFINITY"]`, `["Infinity"]`, "numeric(9,2)[]"},
	{decimalType(2046), `12300.000`, `"12300"`, "numeric"},
	{decimalType(2046), `"AA=="`, `"0"`, "numeric"},
	{decimalType(2046), `"AQ=="`, `"1e-2046"`, "numeric"},
	{stringType, `"NAN"`, `"NAN"`, "text"},
	{stringType + fromSource("INET"), `"::1"`, `"::1"`, "inet"},

	{named("int32", "org.apache.kafka.connect.data.Date"), `-719163`, `"0001-12-31 BC"`, "date"},
	{timeType("int32", "Date"), `2932897`, `"10000-01-01"`, "date"},
	{timeType("int32", "Date"), `-2147472692`, `"infinity"`, "date"},
	{timeType("int32", "Date"), `-2147472691`, `"-infinity"`, "date"},
	{timeType("int64", "Timestamp"), `-1`, `"1969-12-31T23:59:59.999"`, "timestamp(3)"},
	{timeType("int64", "Timestamp"), `-9223372036832400000`, `"-infinity"`, "timestamp(3)"},
	{timeType("int64", "Timestamp"), `9223372036825200`, `"infinity"`, "timestamp(3)"},
	{timeType("int64", "MicroTimestamp"), `9223372036825200`, `"2262-04-11T23:47:16.8252"`, "timestamp(6)"},
	{timeType("int64", "MicroTimestamp"), `9223372036825200000`, `"infinity"`, "timestamp(6)"},
	{timeType("int64", "NanoTimestamp"), `1`, `"1970-01-01T00:00:00.000000001"`, "timestamp(9)"},
	{timeType("int64", "NanoTimestamp"), `-4852116231933722724`, `"9999-12-31T23:59:59.9999999"`, "datetime2(7)"},
	{timeType("int32", "Time"), `86400000`, `"24:00:00"`, "time(3)"},
	{timeType("int64", "MicroTime"), `-3020399000000`, `"-838:59:59"`, "time(6)"},
	{timeType("int64", "NanoTime"), `10000000100`, `"00:00:10.0000001"`, "time(9)"},
	{timeType("string", "ZonedTime"), `"10:00:00Z"`, `"10:00:00Z"`, "time with time zone"},
	{timeType("string", "ZonedTimestamp"), `"2031-01-02T03:04:05.1234567+05:30"`, `"2031-01-02T03:04:05.1234567+05:30"`, "timestamp with time zone"},
	{timeType("string", "ZonedTimestamp"), `"-0043-03-15T12:00:00Z"`, `"0044-03-15T12:00:00Z BC"`, "timestamp with time zone"},
	{timeType("string", "ZonedTimestamp"), `"-infinity"`, `"-infinity"`, "timestamp with time zone"},
	{timeType("string", "IsoDate"), `"0000-01-02Z"`, `"0001-01-02 BC"`, "date"},
	{timeType("string", "IsoDate"), `"-5877611-06-21Z"`, `"infinity"`, "date"},
	{timeType("string", "IsoTime"), `"04:05:06.7Z"`, `"04:05:06.7"`, "time"},
	{timeType("string", "IsoTimestamp"), `"+10000-01-01T00:00:00Z"`, `"10000-01-01T00:00:00"`, "timestamp without time zone"},
	{timeType("int64", "MicroDuration"), `-90061500000`, `"-25:01:01.5"`, "interval"},
	{timeType("string", "Interval"), `"P1Y2M3DT4H5M6.78S"`, `"P1Y2M3DT4H5M6.78S"`, "interval"},

	{dataType("string", "Json"), `"{\"n\": 1.10}"`, `{"n": 1.10}`, "jsonb"},
	{dataType("string", "Json"), `"null"`, `"null"`, "jsonb as text"},
	{dataType("string", "Json") + fromSource("JSON"), `"\"a\""`, `"\"a\""`, "json as text"},
	{dataType("bytes", "Bits") + `,"parameters":{"length":"10"}`, `"AgE="`, `"0100000010"`, "bit(10)"},
	{dataType("bytes", "Bits") + `,"parameters":{"length":"3"}`, `""`, `"000"`, "bit(3)"},
	{dataType("bytes", "Bits") + `,"parameters":{"length":"2147483647"}`, `"BQ=="`, `"101"`, "bit varying"},
	{dataType("bytes", "Bits") + fromSource("VARBIT"), `"BQ=="`, `"101"`, "bit varying"},
	{dataType("struct", "geometry.Point"), `{"x":1.5,"y":-2.0E10,"wkb":"AQ==","srid":null}`, `"(1.5,-2.0E10)"`, "point"},
	{dataType("struct", "geometry.Geometry") + `,"fields":[` + field("wkb", `"type":"bytes"`) + `]`, `{"wkb":"AQ=="}`, `{"wkb":"AQ=="}`, "jsonb"},
	{dataType("struct", "geometry.Line"), `{"a":1.0,"b":2.0,"c":"NaN"}`, `"{1.0,2.0,NaN}"`, "line"},
	{dataType("struct", "geometry.Circle"), `{"center":{"x":1.0,"y":2.0},"radius":0.5}`, `"<(1.0,2.0),0.5>"`, "circle"},
	{geometryType + fromSource("LSEG"), outline(segment, `"lseg"`), `"[(0,0),(1,1)]"`, "lseg"},
	{geometryType, outline(segment, `"path","closed":"true"`), `"((0,0),(1,1))"`, "jsonb"},
	{arrayOf(dataType("string", "Json")) + fromSource("_JSON"), `["1"]`, `"{\"1\"}"`, "json[]"},
	{arrayOf(timeType("int32", "Date")), `[0,null]`, `["1970-01-01",null]`, "date[]"},
	{arrayOf(arrayOf(decimalType(1))), `[["DA=="],[]]`, `[["1.2"],[]]`, "numeric(30,1)[]"},
	{arrayOf(dataType("string", "Json")), `["null",null,"\"\\\\\""]`, `"{\"null\",NULL,\"\\\"\\\\\\\\\\\"\"}"`, "jsonb[]"},
	{hstoreType, `{"a":null,"b":"1"}`, `{"a":null,"b":"1"}`, "jsonb"},
	{`"type":"map","keys":{"type":"int32"},"values":{` + decimalType(1) + `}`, `[[1,"DA=="]]`, `[[1,"1.2"]]`, "jsonb"},

	{`"type":"int32"`, `"7"`, "is a string, where the schema has a number", ""},
	{`"type":"double"`, `"7"`, "is a string, where the schema has a number", ""},
	{decimalType(2), `"12.5"`, "is not base64", ""},
	{decimalType(2), `""`, "is a decimal of 0 bytes", ""},
	{named("bytes", "org.apache.kafka.connect.data.Decimal"), `"DA=="`, "is a Decimal whose schema has no scale", ""},
	{timeType("int32", "Date"), `1.5`, change.ErrRounded.Error(), ""},
	{timeType("int32", "Date"), `9223372036854775807`, change.ErrRange.Error(), ""},
	{timeType("int64", "NanoTimestamp"), `1`, "is no datetime2: set time.precision.mode=isostring", ""},
	{timeType("struct", "StructuredDate"), `{}`, "is of type io.debezium.time.StructuredDate, which Foz can't read: choose another time.precision.mode", ""},
	{dataType("bytes", "Bits") + `,"parameters":{"length":"2"}`, `"BQ=="`, "has more than its 2 bits", ""},
	{timeType("int64", "MicroDuration"), `9223372036854775807`, "is too long an interval for microseconds: set interval.handling.mode=string", ""},
	{geometryType, outline(segment, `"box"`), "is not the well-known binary of a box", ""},
	{geometryType, outline(segment[:24], `"path"`), "is not the well-known binary of a path", ""},
	{dataType("struct", "geometry.Circle"), `{"center":{"x":1.0},"radius":0.5}`, "has no number for y", ""},
	{arrayOf(decimalType(1)), `["DA==",true]`, "at [1] is not base64", ""},
}

func TestValues(t *testing.T) {
	d := newDecoder(t, "", LeadingZeroBits)
	for _, c := range values {
		want := fmt.Sprintf(`change u shop t {"c":%s} {"c":%q}`, c.want, c.typeName)
		if c.typeName == "" {
			want = `error: table "shop.t": column "c" ` + c.want
		}
		if got := show(decodeJSON(d, nil, []byte(c.record()))); got != want {
			t.Errorf("%s of %s:\n got %s\nwant %s", c.in, c.schema, got, want)
		}
	}
}

func TestPlaceholders(t *testing.T) {
	const hexSetting = "hex:5ffbff"
	perByte := strings.ReplaceAll(fmt.Sprintf("%d", []byte(DefaultPlaceholder)), " ", ",")
	for _, c := range []struct {
		setting, schema, in string
		kept, needsSchema   bool
	}{
		{schema: stringType, in: `"__debezium_unavailable_value"`},
		{schema: dataType("string", "Json"), in: `"__debezium_unavailable_value"`},
		{schema: `"type":"bytes"`, in: `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`},
		{schema: decimalType(2), in: `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`},
		{schema: arrayOf(stringType), in: `["__debezium_unavailable_value"]`},
		{schema: arrayOf(`"type":"bytes"`), in: `["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]`},
		{schema: arrayOf(`"type":"int64"`), in: perByte},
		{schema: arrayOf(timeType("int32", "Date")), in: perByte},
		{schema: arrayOf(dataType("string", "Uuid")), in: `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`},
		{schema: hstoreType, in: `{"__debezium_unavailable_value":"__debezium_unavailable_value"}`},
		{schema: dataType("string", "Json"), in: `"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`},
		{setting: "n/a, sorry", schema: arrayOf(stringType), in: `["n/a, sorry"]`},
		{setting: hexSetting, schema: stringType, in: `"X_v_"`},
		{setting: hexSetting, schema: stringType, in: `"5ffbff"`},
		{setting: hexSetting, schema: arrayOf(`"type":"double"`), in: `[95.0,-5.0,-1.0]`},
		{setting: hexSetting, schema: arrayOf(decimalType(1)), in: `["A7Y=","zg==","9g=="]`, needsSchema: true},

		{kept: true, setting: "n/a", schema: stringType, in: `"__debezium_unavailable_value"`},
		{kept: true, schema: stringType, in: `"__debezium_unavailable_value "`},
		{kept: true, schema: arrayOf(stringType), in: `["__debezium_unavailable_value","b"]`},
		{kept: true, schema: arrayOf(stringType), in: `[]`},
		{kept: true, schema: arrayOf(`"type":"int32"`), in: strings.Replace(perByte, "95", "96", 1)},
		{kept: true, schema: hstoreType, in: `{"k":"__debezium_unavailable_value"}`},
	} {
		bare, want := payload("u", "null", `{"c":`+c.in+`}`), "{}"
		if c.kept {
			want = `{"c":` + c.in + `}`
		}
		forms := []string{wrapEnvelope("x", field("c", c.schema), bare)}
		if !c.needsSchema {
			forms = append(forms, bare)
		}
		for _, value := range forms {
			if e, err := decodeJSON(newDecoder(t, c.setting), nil, []byte(value)); err != nil || string(e.Value) != want {
				t.Errorf("%s: got %s, want %s", c.in, show(e, err), want)
			}
		}
	}
	for _, setting := range []string{"", "hex:", "hex:5"} {
		if _, err := NewPlaceholder(setting); err == nil {
			t.Errorf("the setting %q is accepted", setting)
		}
	}
}
