package bench

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// connectField is a field of a Kafka Connect struct, with a value: an int, a float, a bool, a string, bytes, a struct's fields, or nil.
type connectField struct {
	field, kind, name string
	optional          bool
	value             any
}

// envelopeOf has the fields of Debezium 3.7's record of an insert in PostgreSQL.
func envelopeOf(o order) []connectField {
	cents, _ := strconv.Atoi(strings.Replace(string(o.Total), ".", "", 1))
	due, _ := time.Parse(time.DateOnly, o.Due)
	var note any
	if o.Note != nil {
		note = *o.Note
	}
	row := []connectField{
		{"id", "int64", "", false, int(o.ID)}, {"customer", "int32", "", false, int(o.Customer)}, {"reference", "string", "io.debezium.data.Uuid", true, o.Reference},
		{"status", "string", "", true, o.Status}, {"total", "bytes", "org.apache.kafka.connect.data.Decimal", true, append([]byte{0}, big.NewInt(int64(cents)).Bytes()...)},
		{"quantity", "int16", "", true, int(o.Quantity)}, {"weight", "double", "", true, o.Weight}, {"paid", "boolean", "", true, o.Paid},
		{"placed_at", "string", "io.debezium.time.ZonedTimestamp", true, o.PlacedAt.Format(time.RFC3339Nano)}, {"due", "int32", "io.debezium.time.Date", true, int(due.Unix() / 86400)},
		{"email", "string", "", true, o.Email}, {"note", "string", "", true, note},
	}
	micros, lsn := int(o.PlacedAt.UnixMicro()), 30_000_000+400*int(o.ID)
	times := []connectField{{"ts_ms", "int64", "", true, micros / 1000}, {"ts_us", "int64", "", true, micros}, {"ts_ns", "int64", "", true, micros * 1000}}
	source := append([]connectField{
		{"version", "string", "", false, "3.7.1.Final"}, {"connector", "string", "", false, "postgresql"}, {"name", "string", "", false, "erp"}, {"snapshot", "string", "", true, nil},
		{"db", "string", "", false, "erp"}, {"sequence", "string", "", true, fmt.Sprintf(`["%d","%d"]`, lsn/2000*2000, lsn)}, {"schema", "string", "", false, "public"},
		{"table", "string", "", false, "orders_0"}, {"txId", "int64", "", true, lsn / 2000}, {"lsn", "int64", "", true, lsn}, {"xmin", "int64", "", true, nil},
	}, times...)
	transaction := absent{{field: "id", kind: "string"}, {field: "total_order", kind: "int64"}, {field: "data_collection_order", kind: "int64"}}
	return append([]connectField{
		{"before", "struct", "Before", true, absent(row)}, {"after", "struct", "Value", true, row}, {"source", "struct", "io.debezium.connector.postgresql.Source", false, source},
		{"transaction", "struct", "event.block", true, transaction}, {"op", "string", "", false, "c"},
	}, times...)
}

// absent is a struct that is null, with the fields of its schema.
type absent []connectField

func (f connectField) fields() []connectField {
	if fields, ok := f.value.(absent); ok {
		return fields
	}
	fields, _ := f.value.([]connectField)
	return fields
}

func (f connectField) schemas() (connect map[string]any, avro any) {
	connect = map[string]any{"type": f.kind, "optional": f.optional, "field": f.field}
	kinds := map[string]string{"int16": "int", "int32": "int", "int64": "long", "struct": "record"}
	object := map[string]any{"type": cmp.Or(kinds[f.kind], f.kind), "name": f.name, "connect.name": f.name, "connect.type": f.kind}
	if f.name != "" {
		connect["name"] = f.name
	}
	if f.kind == "bytes" {
		connect["parameters"] = map[string]string{"scale": "2", "connect.decimal.precision": "18"}
		object["connect.parameters"] = connect["parameters"]
	}
	var connectFields, avroFields []any
	for _, inner := range f.fields() {
		c, a := inner.schemas()
		connectFields, avroFields = append(connectFields, c), append(avroFields, map[string]any{"name": inner.field, "type": a})
		connect["fields"], object["fields"] = connectFields, avroFields
	}
	if f.optional {
		return connect, []any{"null", object}
	}
	return connect, object
}

// encode appends the value in both formats.
func (f connectField) encode(text, avro []byte) (_, _ []byte) {
	if _, isAbsent := f.value.(absent); isAbsent || f.value == nil {
		return append(text, "null"...), append(avro, 0)
	} else if f.optional {
		avro = append(avro, 2)
	}
	switch v := f.value.(type) {
	case int:
		return strconv.AppendInt(text, int64(v), 10), binary.AppendVarint(avro, int64(v))
	case float64:
		return fmt.Append(text, v), binary.LittleEndian.AppendUint64(avro, math.Float64bits(v))
	case bool:
		return strconv.AppendBool(text, v), append(avro, map[bool]byte{true: 1}[v])
	case string:
		return strconv.AppendQuote(text, v), append(avro, rig.Avro(v)...)
	case []byte:
		return strconv.AppendQuote(text, base64.StdEncoding.EncodeToString(v)), append(avro, rig.Avro(string(v))...)
	}
	for i, inner := range f.fields() {
		text, avro = inner.encode(append(strconv.AppendQuote(append(text, "{,"[min(i, 1)]), inner.field), ':'), avro)
	}
	return append(text, '}'), avro
}

// The baseline is the same inserts as Debezium's JSON, with schemas.
func BenchmarkDebeziumAvro(b *testing.B) {
	const events = 300_000
	d, registry := newBed(b), rig.NewRegistry(b)
	topics := [2]string{d.Topic(4), d.Topic(4)}
	var starts [2][2]string // of the key and the value, in each format
	var records [2][]*kgo.Record
	for _, o := range inserts(events) {
		var parts [2][2][]byte
		for i, f := range []connectField{{"", "struct", "Key", false, []connectField{{"id", "int64", "", false, int(o.ID)}}}, {"", "struct", "Envelope", false, envelopeOf(o)}} {
			if o.ID == 0 {
				connect, avro := f.schemas()
				starts[i] = [2]string{`{"schema":` + marshal(b, connect) + `,"payload":`, registry.Avro(marshal(b, avro))}
			}
			text, avro := f.encode([]byte(starts[i][0]), []byte(starts[i][1]))
			parts[i] = [2][]byte{append(text, '}'), avro}
		}
		for format, topic := range topics {
			if records[format] = append(records[format], &kgo.Record{Key: parts[0][format], Value: parts[1][format]}); len(records[format]) == 10_000 {
				d.Produce(topic, records[format]...)
				records[format] = nil
			}
		}
	}
	d.processors = fmt.Sprintf("debezium: {schema_registry: {url: %q}}", registry.URL())
	var ours, theirs, ratios, peaks []float64
	for range rounds {
		base, _ := d.foz(topics[0], 1)
		want := d.db.Exec(b, checksum)
		rate, peak := d.foz(topics[1], 1)
		rig.Check(b, d.db.Has(checksum, want...))
		ours, theirs, ratios, peaks = append(ours, rate), append(theirs, base), append(ratios, rate/base), append(peaks, peak)
	}
	report(b, median(ours), "events/s")
	report(b, median(theirs), "baseline/s")
	atLeast(b, median(ratios), 1, "×JSON")
	atMost(b, slices.Max(peaks), maxMB, "MB")
}

func marshal(b *testing.B, value any) string {
	text, err := json.Marshal(value)
	rig.Check(b, err)
	return string(text)
}
