package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/foz-stream/foz/tests/rig"
)

func kafkaDeadLetters(topic string) string {
	return fmt.Sprintf("output_resources: [{label: dead, kafka_franz: {topic: %s}}]\n", topic)
}

// kafkaNoise is n letters that don't compress.
func kafkaNoise(n int) string {
	random, text := rand.New(rand.NewPCG(6, 7)), make([]byte, n)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}

func TestKafkaOversizeRecord(t *testing.T) {
	t.Parallel()
	large := kafkaNoise(5000)
	for limit, cause := range map[string]string{"ours": "max_message_bytes", "the topic's": "MESSAGE_TOO_LARGE"} {
		setUp := func(t *testing.T) (k *rig.Kafka, from, to, field string) {
			t.Parallel()
			k = rig.NewKafka(t)
			var settings []string
			field = "max_message_bytes: 2KiB"
			if limit != "ours" {
				field, settings = "max_message_bytes: 1MiB", []string{"max.message.bytes=2048"}
			}
			from, to = k.Topic(1), k.Topic(1, settings...)
			k.Produce(from, rig.Record("k", "a"), rig.Record("k", "b"), rig.Record("k", large, "h", "1"), rig.Record("k", "c"), rig.Record("k", "d"))
			return k, from, to, field
		}
		t.Run(limit+"/retry", func(t *testing.T) {
			k, from, to, field := setUp(t)
			foz := kafkaRun(t, k, "shutdown_timeout: 2s", kafkaInput(from), kafkaOutput(to, field))
			foz.WaitReady(http.StatusServiceUnavailable, from+" partition 0 offset 2", cause)
			if status := foz.Stop(); status == 0 || k.Committed(from, from) > 2 {
				t.Errorf("exit status %d, offset %d committed", status, k.Committed(from, from))
			}
			kafkaEqual(t, kafkaValues(k.Read(to, 2)), "a", "b")
		})
		t.Run(limit+"/dlq", func(t *testing.T) {
			k, from, to, field := setUp(t)
			dead := k.Topic(1)
			kafkaRun(t, k, kafkaInput(from), kafkaOutput(to, field, "on_error: dlq", "dlq: dead"), kafkaDeadLetters(dead))
			k.WaitCommitted(from, from)
			kafkaEqual(t, kafkaValues(k.Read(to, 4)), "a", "b", "c", "d")
			letters := k.Read(dead, 1)
			kafkaEqual(t, kafkaValues(letters), large)
			if h := kafkaHeaders(letters[0]); string(letters[0].Key) != "k" || len(h) != 6 || h[0] != "h=1" || !strings.HasPrefix(h[2], "foz_error=") || !strings.Contains(h[2], cause) {
				t.Errorf("the dead letter has key %q and headers %q", letters[0].Key, h)
			}
		})
		t.Run(limit+"/reject", func(t *testing.T) {
			k, from, to, field := setUp(t)
			spare := k.Topic(1)
			kafkaRun(t, k, kafkaInput(from),
				fmt.Sprintf("output: {fallback: [{kafka_franz: {topic: %s, on_error: reject, %s}}, {kafka_franz: {topic: %s}}]}", to, field, spare))
			k.WaitCommitted(from, from)
			kafkaEqual(t, kafkaValues(k.Read(to, 2)), "a", "b")
			kafkaEqual(t, kafkaValues(k.Read(spare, 1)), large, "c", "d")
		})
	}
}

func TestKafkaRecordSizeIsLeftToTheTopic(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	to, dead := k.Topic(1), k.Topic(1, "max.message.bytes=5000000")
	fits, large := kafkaNoise(1_048_490), kafkaNoise(2_000_000)
	lines := rig.WriteFile(t, t.TempDir(), "lines", strings.Join([]string{"a", fits, "b", large, "c"}, "\n"))
	kafkaRun(t, k, fmt.Sprintf("input: {file: {paths: [%q], scanner: {lines: {max_buffer_size: 4000000}}}, processors: [mutation: 'meta = {}']}", lines),
		kafkaOutput(to, "on_error: dlq", "dlq: dead"), kafkaDeadLetters(dead))
	kafkaEqual(t, kafkaValues(k.Read(to, 4)), "a", fits, "b", "c")
	kafkaEqual(t, kafkaValues(k.Read(dead, 1)), large)
}

func TestKafkaRejectFallsBackFromADeadCluster(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	spare := k.Topic(1)
	kafkaRun(t, k, kafkaHello, fmt.Sprintf(
		"output: {fallback: [{kafka_franz: {seed_brokers: [%q], topic: t, on_error: reject}}, {kafka_franz: {topic: %s}}]}", rig.FreeAddress(t), spare))
	kafkaEqual(t, kafkaValues(k.Read(spare, 1)), "hello")
}

const kafkaFlagBad = `pipeline: {processors: [{mapping: 'root = if content().has_prefix("bad") { throw("no good") }'}]}` + "\n"

func TestKafkaMaxDeadInARow(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to, dead := k.Topic(1), k.Topic(1), k.Topic(1)
	k.Produce(from, kafkaTexts("bad 0", "bad 1", "good", "bad 3", "bad 4", "bad 5", "behind")...)
	foz := kafkaRun(t, k, kafkaInput(from), kafkaFlagBad, kafkaOutput(to, "on_error: dlq", "dlq: dead", "max_dead_in_a_row: 2"), kafkaDeadLetters(dead))
	foz.WaitReady(http.StatusServiceUnavailable, "offset 5", "max_dead_in_a_row", "no good")
	kafkaEqual(t, kafkaValues(k.Read(dead, 4)), "bad 0", "bad 1", "bad 3", "bad 4")
	kafkaEqual(t, kafkaValues(k.Read(to, 1)), "good")
}

func TestKafkaFlaggedMessages(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to, errored := k.Topic(1), k.Topic(1), k.Topic(1)
	k.Produce(from, kafkaTexts("a", "bad", "b")...)
	foz := kafkaRun(t, k, kafkaInput(from, "instance_id: only"), kafkaFlagBad, kafkaOutput(to))
	foz.WaitReady(http.StatusServiceUnavailable, "offset 1", "no good")
	kafkaEqual(t, kafkaValues(k.Read(to, 1)), "a")
	foz.Kill()

	kafkaRun(t, k, kafkaInput(from, "instance_id: only"), kafkaFlagBad, fmt.Sprintf(
		"output: {switch: {cases: [{check: errored(), output: {kafka_franz: {topic: %s, accept_errored: true}}}, {output: {drop: {}}}]}}", errored))
	k.WaitCommitted(from, from)
	kafkaEqual(t, kafkaValues(k.Read(errored, 1)), "bad")
}

func TestKafkaTruncateNeedsOnePartition(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, one, several, dead := k.Topic(1), k.Topic(1), k.Topic(2), k.Topic(2)
	k.Produce(from, rig.Record("k", "row", "op", "c", "table", "t"), rig.Record("", "", "op", "t", "table", "t"), rig.Record("", "", "operation", "TRUNCATE", "table", "t"))
	kafkaRun(t, k, kafkaInput(from), kafkaDeadLetters(dead), fmt.Sprintf(
		"output: {broker: {outputs: [{kafka_franz: {topic: %s}}, {kafka_franz: {topic: %s, on_error: dlq, dlq: dead}}]}}", one, several))
	k.WaitCommitted(from, from)
	kafkaEqual(t, kafkaValues(k.Read(one, 3)), "row", "", "")
	kafkaEqual(t, kafkaValues(k.Read(several, 1)), "row")
	for _, letter := range k.Read(dead, 2) {
		if h := kafkaHeaders(letter); !strings.Contains(strings.Join(h, " "), "has no order against the other partitions") {
			t.Errorf("the dead letter has headers %q", h)
		}
	}
}

func TestKafkaBrokerFaultsAreRetriedInPlace(t *testing.T) {
	t.Parallel()
	// The first two are answered after the write, so only idempotence saves them.
	for _, fault := range []*kerr.Error{
		kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, kerr.NotEnoughReplicas, kerr.NotLeaderForPartition,
		kerr.TopicAuthorizationFailed, kerr.UnknownServerError, kerr.CorruptMessage,
	} {
		t.Run(fault.Message, func(t *testing.T) {
			t.Parallel()
			k := rig.FakeKafka(t, kfake.NumBrokers(2))
			from, to, dead := k.Topic(2), k.Topic(3), k.Topic(1)
			const n = 1000
			k.Produce(from, kafkaNumbered(0, n)...)
			var requests atomic.Int64
			faults := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: to, Partitions: []int32{1}, Err: fault, Count: 3,
				When: func(kmsg.Request) bool { return requests.Add(1)%3 != 1 }})
			foz := kafkaRun(t, k, kafkaInput(from, "max_batch_count: 50"), kafkaOutput(to, "batching: {count: 50}", "on_error: dlq", "dlq: dead"), kafkaDeadLetters(dead))
			k.WaitCommitted(from, from)
			kafkaOnceInOrder(t, kafkaValues(k.Read(to, n)), n)
			if faults.Hits() != 3 || k.Count(dead) > 0 {
				t.Fatalf("%d faults, %d dead letters", faults.Hits(), k.Count(dead))
			}
			foz.WaitReady(http.StatusOK)
		})
	}
}

func TestKafkaSurvivesDroppedConnectionsAndNewLeaders(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t, kfake.NumBrokers(3))
	from, to := k.Topic(3), k.Topic(3)
	const n = 2000
	k.Produce(from, kafkaNumbered(0, n)...)
	var requests atomic.Int64
	k.Fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		switch requests.Add(1) {
		case 3, 12:
			return nil, errors.New("hang up"), true
		case 7, 18:
			k.Fake.SleepControl(k.Fake.ShufflePartitionLeaders)
		}
		return nil, nil, false
	})
	kafkaRun(t, k, kafkaInput(from, "max_batch_count: 50"), kafkaOutput(to, "batching: {count: 50}"))
	k.WaitCommitted(from, from)
	kafkaOnceInOrder(t, kafkaValues(rig.KafkaAt(t, k.Address).Read(to, n)), n)
	if requests.Load() < 18 {
		t.Fatalf("only %d requests", requests.Load())
	}
}

func TestKafkaOutputNamesALastingFault(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t)
	to := k.Topic(1)
	fault := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	foz := kafkaRun(t, k, kafkaHello, kafkaOutput(to, "timeout: 1s"))
	foz.WaitReady(http.StatusServiceUnavailable, to, "NOT_ENOUGH_REPLICAS")
	fault.Remove()
	if status := foz.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	kafkaEqual(t, kafkaValues(k.Read(to, 1)), "hello")
}

func TestKafkaOutputFollowsARecreatedTopic(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(1), k.Topic(1)
	k.Produce(from, kafkaTexts("old")...)
	foz := kafkaRun(t, k, kafkaInput(from), kafkaOutput(to, "allow_auto_topic_creation: false"))
	k.WaitCommitted(from, from)
	k.DeleteTopic(to)
	k.Produce(from, kafkaTexts("a", "b")...)
	foz.WaitReady(http.StatusServiceUnavailable, to, "does not exist")
	k.CreateTopic(to, 1)
	k.WaitCommitted(from, from)
	kafkaEqual(t, kafkaValues(k.Read(to, 2)), "a", "b")
}

func TestKafkaHTTPCredentialsAreNeverHeaders(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	to := k.Topic(1)
	foz := kafkaRun(t, k, "input: {http_server: {path: /in}}", kafkaOutput(to, "max_message_bytes: 2KiB"))
	foz.WaitReady(http.StatusOK)
	post := func(body string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+foz.Address+"/in", strings.NewReader(body))
		rig.Check(t, err)
		request.Header = http.Header{
			"Authorization": {"Bearer s3cret"}, "Proxy-Authorization": {"Basic s3cret"},
			"Cookie": {"session=s3cret; theme=s3cret"}, "X-Trace": {"7"},
		}
		resp, err := http.DefaultClient.Do(request)
		rig.Check(t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	// A request that can never be written must not hold up the next.
	if large, small := post(kafkaNoise(5000)), post("hello"); large < 500 || small != http.StatusOK {
		t.Fatalf("the answers are %d and %d", large, small)
	}
	records := k.Read(to, 1)
	kafkaEqual(t, kafkaValues(records), "hello")
	headers := kafkaHeaders(records[0])
	if all := strings.Join(headers, "\n"); !slices.Contains(headers, "X-Trace=7") || strings.Contains(all, "s3cret") || strings.Contains(all, "http_server") {
		t.Errorf("the headers are %q", headers)
	}
}
