package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/foz-stream/foz/tests/rig"
)

// kafkaDump is a topic as kcat reads it, by partition and offset. A null key or
// value has the length -1, and a null header the value NULL.
func kafkaDump(t *testing.T, k *rig.Kafka, topic string) []string {
	t.Helper()
	const end = "<end>"
	text := kafkaCat(t, k.Address, "", "-C", "-t", topic, "-e", "-q", "-X", "fetch.wait.max.ms=20", "-f", "%p %o key %K %k value %S %s headers %h"+end)
	return slices.Sorted(strings.SplitSeq(strings.TrimSuffix(text, end), end))
}

func TestKafkaMirrorKeepsEveryByte(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from := k.Topic(1)
	headers := [][]kgo.RecordHeader{
		nil,
		{{Key: "z", Value: []byte("1")}, {Key: "a", Value: []byte("2")}, {Key: "z", Value: []byte("3")}, {Key: "z", Value: []byte("3")}},
		{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "both"}, {Key: "both", Value: []byte{}}},
		{{Key: "null", Value: []byte{}}, {Key: "empty"}, {Key: "both"}, {Key: "both", Value: []byte{}}},
		{{Key: "binary", Value: []byte{0xff, 0xfe, '\n'}}, {Key: "", Value: []byte("no name")}},
		{{Key: "kafka_key", Value: []byte("a header")}, {Key: "http_server_verb", Value: []byte("GET")}, {Key: "Cookie", Value: []byte("a=b")}},
	}
	var records []*kgo.Record
	for _, key := range [][]byte{nil, {}, []byte("null"), {0, 0xff, 0x80, '\n'}} {
		for _, value := range [][]byte{nil, {}, {0, 0xff}, []byte(`{ "b": 9007199254740993, "a": 1.10 }`)} {
			for _, h := range headers {
				records = append(records, &kgo.Record{Key: key, Value: value, Headers: h})
			}
		}
	}
	k.Produce(from, records...)
	want := kafkaDump(t, k, from)
	for _, kind := range []string{"key -1 ", "key 0 ", "value -1 ", "value 0 ", "null=NULL,empty=,", "z=1,a=2,z=3,z=3"} {
		if !strings.Contains(strings.Join(want, "\n"), kind) {
			t.Fatalf("kcat shows no record with %q", kind)
		}
	}

	for name, c := range map[string]struct{ component, compression, processors string }{
		"kafka_franz": {"kafka_franz", "snappy", ""},
		"redpanda":    {"redpanda", "none", ""},
		"read only":   {"kafka_franz", "gzip", `{log: {level: TRACE, message: '${! this.a.catch(0) }'}}`},
		"split":       {"kafka_franz", "zstd", `{split: {size: 7}}`},
		"mapping":     {"kafka_franz", "lz4", `{mapping: 'root = content()'}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			to := k.Topic(1)
			kafkaRun(t, k,
				fmt.Sprintf("input: {%s: {topics: [%s], consumer_group: %s}}", c.component, from, to),
				fmt.Sprintf("pipeline: {processors: [%s]}", c.processors),
				fmt.Sprintf("output: {%s: {topic: %s, compression: %s}}", c.component, to, c.compression))
			k.Read(to, len(records))
			kafkaEqual(t, kafkaDump(t, k, to), want...)
		})
	}
}

func TestKafkaMirrorKeepsPartitions(t *testing.T) {
	t.Parallel()
	// librdkafka's consistent_random is CRC-32, which only partitioner: source can follow.
	for theirs, ours := range map[string]string{"murmur2_random": "", "consistent_random": "partitioner: source"} {
		t.Run(theirs, func(t *testing.T) {
			t.Parallel()
			k := rig.NewKafka(t)
			from, to := k.Topic(7), k.Topic(7)
			const n = 500
			var lines strings.Builder
			for i := range n {
				fmt.Fprintf(&lines, "%sé%d|%d\n", strings.Repeat("k", i%5), i%150, i)
			}
			kafkaCat(t, k.Address, lines.String(), "-P", "-t", from, "-K", "|", "-H", "a=1", "-H", "b", "-H", "a=2", "-X", "partitioner="+theirs)
			kafkaRun(t, k, kafkaInput(from), kafkaOutput(to, ours))
			k.Read(to, n)
			kafkaEqual(t, kafkaDump(t, k, to), kafkaDump(t, k, from)...)
		})
	}
}

func TestKafkaKeylessRecordsAreSpread(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(1), k.Topic(4)
	k.Produce(from, kafkaTexts(slices.Repeat([]string{"v"}, 400)...)...)
	kafkaRun(t, k, kafkaInput(from), kafkaOutput(to))
	var counts [4]int
	for _, r := range k.Read(to, 400) {
		counts[r.Partition]++
	}
	if slices.Min(counts[:]) < 50 {
		t.Fatalf("the partitions have %v records", counts)
	}
}

func TestKafkaOutputFields(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(1), k.Topic(3)
	k.Produce(from, rig.Record("old", "v", "x_b", "1", "secret", "2", "x_b", "3", "trace", "4", "to", to))
	kafkaRun(t, k, kafkaInput(from),
		`pipeline: {processors: [{mutation: 'meta x_a = "%v/%v/%v/%v".format(@kafka_topic, @kafka_partition, @kafka_offset, @kafka_tombstone_message)'}]}`,
		kafkaOutput(`'${! @to }'`, `key: 'new-${! @kafka_key }'`, "partitioner: manual", "partition: '2'", "timestamp_ms: '1700000000123'",
			"metadata: {include_prefixes: [x_], include_patterns: ['^tr']}"))
	r := k.Read(to, 1)[0]
	kafkaEqual(t, kafkaHeaders(r), "x_b=1", "x_b=3", "trace=4", "x_a="+from+"/0/0/false")
	kafkaEqual(t, []string{string(r.Key), fmt.Sprint(r.Partition), fmt.Sprint(r.Timestamp.UnixMilli())}, "new-old", "2", "1700000000123")
}

func TestKafkaOutputIsIdempotentWithAcksAll(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t)
	to := k.Topic(1)
	seen := make(chan string, 100)
	k.Fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		produce := request.(*kmsg.ProduceRequest)
		var batch kmsg.RecordBatch
		err := batch.ReadFrom(produce.Topics[0].Partitions[0].Records)
		seen <- fmt.Sprintf("acks %d, has id %t, sequence %d, %v", produce.Acks, batch.ProducerID >= 0, batch.FirstSequence, err)
		return nil, nil, false
	})
	foz := kafkaRun(t, k, `input: {generate: {count: 3, interval: "", mapping: 'root = "v"'}}`, kafkaOutput(to, "batching: {count: 1}"))
	if status := foz.Wait(); status != 0 || len(seen) != 3 {
		t.Fatalf("exit status %d after %d requests", status, len(seen))
	}
	for i := range 3 {
		kafkaEqual(t, []string{<-seen}, "acks -1, has id true, sequence "+strconv.Itoa(i)+", <nil>")
	}
}
