package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// debeziumColumns has each column's schema, a value as Debezium sends it, and the type and text that PostgreSQL must show.
var debeziumColumns = []struct{ name, schema, sent, stored string }{
	{"day", `"type":"int32","name":"io.debezium.time.Date"`, `22281`, "date 2031-01-02"},
	{"big", `"type":"int64"`, `9007199254740993`, "bigint 9007199254740993"},
	{"total", `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"20"}`, `"7t3vC4IWfus="`, "numeric -12345678901234567.89"},
	{"ratio", `"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`, `{"scale":4,"value":"ZA=="}`, "numeric 0.0100"},
	{"odd", `"type":"double"`, `"NaN"`, "double precision NaN"},
	{"at", `"type":"int64","name":"io.debezium.time.MicroTimestamp"`, `-1`, "timestamp without time zone 1969-12-31 23:59:59.999999"},
	{"never", `"type":"int64","name":"io.debezium.time.Timestamp"`, `9223372036825200000`, "timestamp without time zone infinity"},
	{"ides", `"type":"string","name":"io.debezium.time.ZonedTimestamp"`, `"-0043-03-15T12:00:00Z"`, "timestamp with time zone 0044-03-15 12:00:00+00 BC"},
	{"clock", `"type":"int32","name":"io.debezium.time.Time"`, `86400000`, "time without time zone 24:00:00"},
	{"zoned", `"type":"string","name":"io.debezium.time.ZonedTime"`, `"10:00:00.5Z"`, "time with time zone 10:00:00.5+00"},
	{"took", `"type":"int64","name":"io.debezium.time.MicroDuration"`, `-90061500000`, "interval -25:01:01.5"},
	{"term", `"type":"string","name":"io.debezium.time.Interval"`, `"P1Y2M3DT4H5M6.78S"`, "interval 1 year 2 mons 3 days 04:05:06.78"},
	{"doc", `"type":"string","name":"io.debezium.data.Json"`, `"{\"n\":1.10}"`, `jsonb {"n": 1.10}`},
	{"nothing_doc", `"type":"string","name":"io.debezium.data.Json"`, `"null"`, "jsonb null"},
	{"docs", `"type":"array","items":{"type":"string","name":"io.debezium.data.Json"}`, `["null",null,"[\"a\"]"]`, `jsonb[] {"null",NULL,"[\"a\"]"}`},
	{"flags", `"type":"bytes","name":"io.debezium.data.Bits","parameters":{"length":"10"}`, `"AgE="`, "bit 0100000010"},
	{"days", `"type":"array","items":{"type":"int32","name":"io.debezium.time.Date"}`, `[0,null]`, "date[] {1970-01-01,NULL}"},
	{"spot", `"type":"struct","name":"io.debezium.data.geometry.Point"`, `{"x":1.5,"y":-2.0,"wkb":"","srid":null}`, "point (1.5,-2)"},
	{"blob", `"type":"bytes"`, `"AP8="`, `bytea \x00ff`},
}

func debeziumEnvelope(op, table, after string) string {
	return fmt.Sprintf(`{"before":null,"after":%s,"source":{"db":"erp","schema":"public","table":%q},"op":%q}`, after, table, op)
}

// debeziumWrapped is an event of table kinds, whose key is its day.
func debeziumWrapped(op, day, after string) *kgo.Record {
	var fields []string
	for _, c := range debeziumColumns {
		fields = append(fields, fmt.Sprintf(`{"field":%q,%s}`, c.name, c.schema))
	}
	const wrapper = `{"schema":{"type":"struct","fields":[%s]},"payload":%s}`
	envelope := `{"field":"after","type":"struct","fields":[` + strings.Join(fields, ",") + `]},` +
		`{"field":"source","type":"struct","name":"io.debezium.connector.postgresql.Source"}`
	return rig.Record(fmt.Sprintf(wrapper, fields[0], `{"day":`+day+`}`), fmt.Sprintf(wrapper, envelope, debeziumEnvelope(op, "kinds", after)))
}

func TestDebeziumToPostgres(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, `create table plain (id int primary key, total numeric(9,2), due date, at timestamp, notes text, doc jsonb, flag bit(1));
		insert into plain (id) values (99)`)
	foz := kafkaRun(t, b.Kafka, "metrics: {json_api: {}}", kafkaInput(b.topic), "pipeline: {processors: [debezium: {}]}", b.output("on_error: dlq", "dlq: dead"))

	var cells []string
	for _, c := range debeziumColumns {
		cells = append(cells, fmt.Sprintf("%q:%s", c.name, c.sent))
	}
	deleted := debeziumWrapped("d", "1", "null")
	b.send(
		debeziumWrapped("r", "22281", "{"+strings.Join(cells, ",")+"}"),
		debeziumWrapped("u", "22281", `{"day":22281,"doc":"__debezium_unavailable_value","blob":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}`),
		debeziumWrapped("c", "1", `{"day":1}`), deleted, rig.Record(string(deleted.Key), ""),
		rig.Record("", `{"id":"not an envelope"}`),
		rig.Record(`{"serverName":"erp"}`, `{"ts_ms":1}`),
		rig.Record("", debeziumEnvelope("t", "plain", "null")),
		// With no schema, and the connector's settings that the guide gives for that.
		rig.Record(`{"id":1}`, debeziumEnvelope("c", "plain", `{"id":1,"total":"12.50","due":"2031-01-02Z","at":"2031-01-02T03:04:05.6Z","notes":"long","doc":"[1]","flag":true}`)),
		rig.Record(`{"id":1}`, debeziumEnvelope("u", "plain", `{"id":1,"total":"13.50","notes":"__debezium_unavailable_value"}`)),
	)
	b.want("select * from plain", "1|13.50|2031-01-02|2031-01-02 03:04:05.6|long|[1]|1")
	for _, c := range debeziumColumns {
		b.want(fmt.Sprintf(`select pg_typeof(%q) || ' ' || %[1]q::text from kinds`, c.name), c.stored)
	}

	letters := b.Read(b.dead, 1)
	cause := strings.Join(kafkaHeaders(letters[0]), " ")
	if len(letters) != 1 || string(letters[0].Value) != `{"id":"not an envelope"}` || !strings.Contains(cause, "offset 5: the value is not a Debezium envelope") {
		t.Errorf("the dead letters are %q, the first with %s", kafkaValues(letters), cause)
	}
	if n := pgMetric(foz, "foz_dropped"); n != 2 {
		t.Errorf("%d records are counted as dropped; want the tombstone and the heartbeat", n)
	}
	// The fence has a position only if the events kept theirs.
	b.want(`select count(*) from _foz_positions where "offset" >= 0`, "1")
}

func TestDebeziumDeleteIsRepublishedAsOneTombstone(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(1), k.Topic(1)
	kafkaRun(t, k, kafkaInput(from), "pipeline: {processors: [debezium: {}]}", kafkaOutput(to))
	k.Produce(from, rig.Record(`{"schema":null,"payload":{"id":1}}`, debeziumEnvelope("d", "t", "null"), "trace", "abc"))
	k.WaitCommitted(from, from)
	k.Produce(from, rig.Record(`{"id":1}`, "")) // a batch of which nothing is left
	k.WaitCommitted(from, from)
	got := k.Read(to, 1)
	if headers := kafkaHeaders(got[0]); len(got) != 1 || got[0].Value != nil || string(got[0].Key) != `{"id":1}` ||
		!slices.Equal(headers, []string{"trace=abc", "database=erp", "op=d", "schema=public", "table=t"}) {
		t.Errorf("got %d records, the first with key %s, value %q and headers %q", len(got), got[0].Key, got[0].Value, headers)
	}
}

func TestDebeziumTruncateIsRefusedOnTheFirstOfSeveralPartitions(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 2, "create table plain (id int primary key); insert into plain values (1)")
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Address), kgo.DefaultProduceTopic(b.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	rig.Check(t, err)
	defer client.Close()
	rig.Check(t, client.ProduceSync(t.Context(), rig.Record("", debeziumEnvelope("t", "plain", "null"))).FirstErr())
	foz := kafkaRun(t, b.Kafka, kafkaInput(b.topic), "pipeline: {processors: [debezium: {}]}", b.output())
	foz.WaitReady(503, "partition 0", "no order against its topic's other partitions")
	rig.Check(t, b.db.Has("select * from plain", "1"))
}
