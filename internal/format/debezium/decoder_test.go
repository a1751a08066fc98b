package debezium

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/foz-stream/foz/internal/model/change"
)

func newDecoder(t interface{ Fatal(...any) }, placeholder string, accepted ...Loss) *Decoder {
	p, err := NewPlaceholder(cmp.Or(placeholder, DefaultPlaceholder))
	if err != nil {
		t.Fatal(err)
	}
	return NewDecoder(Options{Unavailable: p, Accepted: accepted, Topics: new(Topics)})
}

func decodeJSON(d *Decoder, key, value []byte) (Event, error) {
	return d.Decode(Record{Key: Part{Data: key}, Value: Part{Data: value}})
}

func deleteOf(d *Decoder, key []byte, topic string) (Event, error) {
	d.TombstonesDelete = true
	return d.Decode(Record{Key: Part{Data: key}, Topic: topic})
}

// field is a column's schema, from its members.
func field(name, members string) string { return fmt.Sprintf(`{%s,"field":%q}`, members, name) }

func named(primitive, name string) string { return fmt.Sprintf(`"type":%q,"name":%q`, primitive, name) }

func wrap(fields, payload string) string {
	return `{"schema":{"type":"struct","fields":[` + fields + `]},"payload":` + payload + `}`
}

func wrapEnvelope(connector, columns, payload string) string {
	image := `"type":"struct","optional":true,"fields":[` + columns + `]`
	source := field("source", named("struct", "io.debezium.connector."+connector+".Source"))
	return wrap(field("before", image)+","+field("after", image)+","+source+","+field("op", `"type":"string"`), payload)
}

func payload(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"db":"erp","schema":"shop","table":"t"},"op":%q,"ts_ms":1}`, before, after, op)
}

// show gives all of an event as one line.
func show(e Event, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s %s %s %s", e.Kind, e.Op, e.Schema, e.Table, e.Key, e.Value, e.Types)), " ")
}

var (
	dayColumn = field("day", named("int32", "io.debezium.time.Date"))
	columns   = dayColumn + "," + field("v", `"type":"string"`)
)

var records = []struct{ name, key, value, want string }{
	{"no schema", `{"id":9007199254740993}`, payload("c", "null", `{"id":9007199254740993,"n":1.10,"a":[1,[2]],"s":"\u00e9\n"}`),
		`change c shop t {"id":9007199254740993} {"id":9007199254740993,"n":1.10,"a":[1,[2]],"s":"é\n"}`},
	{"documents with no schema", "", payload("c", "null", `{"a":"[1]","b":"null","c":"12.50","d":"[1","e":"\"\"","f":""}`),
		`change c shop t {"a":"[1]","b":"null","c":"12.50","d":"[1","e":"\"\"","f":""} {"a":"text","b":"text","e":"text"}`},
	{"both with a schema", wrap(dayColumn, `{"day":1}`), wrapEnvelope("x", columns, payload("r", "null", `{"day":1,"v":null}`)),
		`change r shop t {"day":"1970-01-02"} {"day":"1970-01-02","v":null} {"day":"date","v":"text"}`},
	{"only the value with a schema", `{"day":1}`, wrapEnvelope("x", columns, payload("u", "null", `{"v":"a","day":1}`)),
		`change u shop t {"day":"1970-01-02"} {"day":"1970-01-02","v":"a"} {"day":"date","v":"text"}`},
	{"only the key with a schema", wrap(dayColumn, `{"day":1}`), payload("u", "null", `{"day":1,"v":2}`),
		`change u shop t {"day":"1970-01-02"} {"day":"1970-01-02","v":2}`},
	{"a null schema", `{"schema":null,"payload":{"id":1}}`, `{"payload":` + payload("c", "null", `{"id":1}`) + `,"schema":null}`, `change c shop t {"id":1} {"id":1}`},
	{"columns named as a wrapper is", `{"schema":"a","payload":"b"}`, wrapEnvelope("x", field("schema", `"type":"string"`)+","+field("payload", `"type":"string"`), payload("c", "null", `{"schema":"a","payload":"b"}`)),
		`change c shop t {"schema":"a","payload":"b"} {"schema":"a","payload":"b"} {"schema":"text","payload":"text"}`},
	{"a decimal that is plain without a schema", "", payload("c", "null", `{"n":{"scale":1,"value":"DA=="},"a":[{"scale":0,"value":"DA=="}],"m":{"scale":"1","value":"DA=="}}`),
		`change c shop t {"n":"1.2","a":["12"],"m":{"scale":"1","value":"DA=="}}`},
	{"delete", `{"day":1}`, wrapEnvelope("x", columns, payload("d", `{"day":1,"v":""}`, "null")), `change d shop t {"day":"1970-01-02"} {"day":"date","v":"text"}`},
	{"delete with no key", "", payload("d", `{"id":1}`, "null"), `change d shop t {"id":1}`},
	{"truncate", "", `{"source":{"schema":"shop","table":"t"},"op":"t"}`, `truncate t shop t`},
	{"MySQL", `{"id":1}`, `{"after":{"id":1},"source":{"db":"erp","table":"t"},"op":"c"}`, `change c erp t {"id":1} {"id":1}`},

	{"tombstone", `{"id":1}`, "", "tombstone"},
	{"tombstone as JSON", `{"id":1}`, "null", "tombstone"},
	{"tombstone in a wrapper", `{"id":1}`, `{"schema":null,"payload":null}`, "tombstone"},
	{"heartbeat", `{"serverName":"erp"}`, wrap(field("ts_ms", `"type":"int64"`), `{"ts_ms":1}`), "heartbeat"},
	{"transaction", `{"id":"5:6"}`, `{"status":"BEGIN","id":"5:6","event_count":null,"data_collections":null,"ts_ms":1}`, "transaction"},
	{"schema change", "", `{"source":{"db":"erp"},"databaseName":"erp","ddl":"drop table t","tableChanges":[]}`, "schema_change"},
	{"logical message", "", `{"source":{"schema":"","table":""},"op":"m","message":{"prefix":"p","content":""}}`, "message"},

	{"Avro", "", "\x00\x00\x00\x00\x01secret", "error: the value is not Debezium's JSON ("},
	{"cut short", "", `{"op":"c","after":{"v":"secret`, "error: the value is not Debezium's JSON"},
	{"an empty object", "", `{}`, "error: the value is not a Debezium envelope"},
	{"a flat row", "", `{"id":1,"status":"END","op":"c","source":"secret","ts_ms":1}`, "error: the value is not a Debezium envelope"},
	{"op twice", "", `{"op":"c","op":"d"}`, `error: the value is not Debezium's JSON (is value.converter the JsonConverter?): it has "op" twice`},
	{"unknown op", "", payload("x", "null", "{}"), `error: the envelope's op is "x"`},
	{"MongoDB", "", `{"after":"{}","source":{"db":"erp","collection":"c"},"op":"c"}`, "error: the envelope has no source.table"},
	{"no row", `{"id":1}`, payload("u", "{}", "null"), `error: table "shop.t": op u with no row: after is null`},
	{"delete of nothing", "", payload("d", "null", "null"), `error: table "shop.t": op d with no row: before is null`},
	{"a key of StringConverter", "Struct{id=secret}", payload("c", "null", "{}"), `error: table "shop.t": the key is not a JSON object of the key's columns (is key.converter`},
	{"an unavailable key", `{"id":"__debezium_unavailable_value"}`, payload("d", "null", "null"), `error: table "shop.t": the key's column "id" holds the placeholder`},
	{"a column that the schema lacks", "", wrapEnvelope("x", columns, payload("c", "null", `{"w":"secret"}`)), `error: table "shop.t": column "w" is not in the schema`},
	{"a column twice", "", wrapEnvelope("x", columns, payload("c", "null", `{"v":"a","v":"secret"}`)), `error: table "shop.t": column "v" comes twice`},
	{"another record's schema", "", wrap(columns, payload("c", "null", "{}")), `error: table "shop.t": the schema has no struct for after`},
}

func TestRecords(t *testing.T) {
	d := newDecoder(t, "")
	for _, c := range records {
		// The second time, the schema is known.
		for _, form := range []func(string) string{strings.Clone, strings.Clone, asOnWindows} {
			got := show(decodeJSON(d, []byte(form(c.key)), []byte(form(c.value))))
			sameError := strings.HasPrefix(c.want, "error") && strings.HasPrefix(got, c.want)
			if got != c.want && !sameError || strings.Contains(got, "secret") {
				t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
			}
		}
	}
}

// asOnWindows indents JSON, with a byte order mark and CRLF.
func asOnWindows(text string) string {
	value := jsontext.Value(text)
	_ = value.Indent() // what is not JSON stays as it is
	return "\uFEFF" + strings.ReplaceAll(string(value)+"\n", "\n", "\r\n")
}

func TestDeleteOfATombstone(t *testing.T) {
	for _, c := range []struct{ key, topic, want string }{
		{wrap(dayColumn, `{"day":1}`), "eu.erp.dbo.Orders", `change d dbo Orders {"day":"1970-01-02"}`},
		{"", "erp.dbo.Orders", "tombstone"},
		{`{"id":1}`, "orders", `error: it is a tombstone, and its table is taken from its topic, but "orders" is not prefix.schema.table`},
	} {
		if got := show(deleteOf(newDecoder(t, ""), []byte(c.key), c.topic)); got != c.want {
			t.Errorf("got %s\nwant %s", got, c.want)
		}
	}
}

func TestRememberedSchemasAreBounded(t *testing.T) {
	d := newDecoder(t, "")
	const size = maxSchemaBytes / 4
	for i := range 6 {
		column := field(fmt.Sprint("c", i), `"type":"int32","doc":"`+strings.Repeat("x", size)+`"`)
		e, err := deleteOf(d, []byte(wrap(column, fmt.Sprintf(`{"c%d":1}`, i))), "a.b.c")
		if err != nil || string(e.Key) != fmt.Sprintf(`{"c%d":1}`, i) || len(d.schemas.known)*size > maxSchemaBytes {
			t.Fatalf("got %s, with %d schemas kept", show(e, err), len(d.schemas.known))
		}
	}
}

// FuzzDecode holds the short cut past a known schema to the long way, and every event to what outputs read.
func FuzzDecode(f *testing.F) {
	for _, c := range records {
		f.Add([]byte(c.key), []byte(c.value))
	}
	for _, c := range values {
		f.Add([]byte(`{"c":`+c.in+`}`), []byte(c.record()))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		d, before := newDecoder(t, ""), string(key)+string(value)
		e, err := decodeJSON(d, key, value)
		again, errAgain := decodeJSON(d, key, value)
		if !reflect.DeepEqual(e, again) || (err == nil) != (errAgain == nil) || before != string(key)+string(value) {
			t.Fatalf("first %s\n then %s", show(e, err), show(again, errAgain))
		}
		if err != nil || e.Kind != Change {
			return
		}
		if e.Table == "" || e.Value == nil && (e.Op != "d" || e.Key == nil) {
			t.Fatalf("got %s", show(e, nil))
		}
		for _, part := range [][]byte{e.Key, e.Value} {
			if _, err := new(change.Objects).Parse(part); part != nil && err != nil {
				t.Fatalf("%s: %v", part, err)
			}
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	var fields, cells []string
	for i, c := range values[:12] {
		name := fmt.Sprint("column_", i)
		fields, cells = append(fields, field(name, c.schema)), append(cells, fmt.Sprintf("%q:%s", name, c.in))
	}
	bare := payload("c", "null", "{"+strings.Join(cells, ",")+"}")
	for name, record := range map[string]string{"bare": bare, "wrapped": wrapEnvelope("x", strings.Join(fields, ","), bare)} {
		b.Run(name, func(b *testing.B) {
			d, key, value := newDecoder(b, ""), []byte(`{"column_0":true}`), []byte(record)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := decodeJSON(d, key, value); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
