package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/foz-stream/foz/tests/rig"
)

func TestKafkaInputEmitsWholeBatches(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(1), k.Topic(1)
	k.Produce(from, kafkaNumbered(0, 250)...)
	kafkaRun(t, k, kafkaInput(from, "max_batch_count: 100"), "pipeline: {processors: [{mapping: 'root = batch_size()'}]}", kafkaOutput(to))
	kafkaEqual(t, kafkaValues(k.Read(to, 250)), append(slices.Repeat([]string{"100"}, 200), slices.Repeat([]string{"50"}, 50)...)...)
}

func TestKafkaInputReadsOnlyCommittedRecords(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(1), k.Topic(1)
	producer, err := kgo.NewClient(kgo.SeedBrokers(k.Address), kgo.TransactionalID(from), kgo.TransactionTimeout(rig.Patience), kgo.DefaultProduceTopic(from))
	rig.Check(t, err)
	defer producer.Close()
	begin := func(values ...string) {
		rig.Check(t, producer.BeginTransaction())
		rig.Check(t, producer.ProduceSync(t.Context(), kafkaTexts(values...)...).FirstErr())
	}
	end := func(how kgo.TransactionEndTry) { rig.Check(t, producer.EndTransaction(t.Context(), how)) }
	begin("aborted", "aborted too")
	end(kgo.TryAbort)
	begin("first")
	end(kgo.TryCommit)
	begin("open, then aborted")
	k.Produce(from, kafkaTexts("behind the open one")...)

	kafkaRun(t, k, kafkaInput(from), kafkaOutput(to))
	kafkaWaitCommit(t, k, from, 5) // three records and two markers
	kafkaEqual(t, kafkaValues(k.Read(to, 1)), "first")
	end(kgo.TryAbort)
	begin("last")
	end(kgo.TryCommit)
	kafkaEqual(t, kafkaValues(k.Read(to, 3)), "first", "behind the open one", "last")
	k.WaitCommitted(from, from)
}

func TestKafkaInputCommitsOnlyWhatIsAcknowledged(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from := k.Topic(1)
	k.Produce(from, kafkaNumbered(0, 10)...)
	var fixed atomic.Bool
	sink := kafkaNewSink(t, func(lines []string) bool { return lines[0] != "4" || fixed.Load() })
	config := kafkaInput(from) + sink.singles()

	foz := kafkaRun(t, k, config)
	foz.WaitReady(http.StatusServiceUnavailable, from+" partition 0 offset 4")
	sink.wait(t, 4, 5)
	foz.Stop()
	if got := k.Committed(from, from); got != 4 {
		t.Fatalf("offset %d is committed; want 4, the record that failed", got)
	}

	before, _ := sink.state()
	fixed.Store(true)
	kafkaRun(t, k, config)
	k.WaitCommitted(from, from)
	after, _ := sink.state()
	kafkaEqual(t, after[len(before):], "4", "5", "6", "7", "8", "9")
}

func TestKafkaInputKeepsOrderThroughNacks(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from := k.Topic(3)
	const n = 2000
	k.Produce(from, kafkaNumbered(0, n)...)
	random := rig.Random(2)
	sink := kafkaNewSink(t, func([]string) bool { return random.IntN(4) > 0 })
	foz := kafkaRun(t, k, kafkaInput(from, "max_batch_count: 30"), sink.batches())
	k.WaitCommitted(from, from)
	kafkaOnceInOrder(t, sink.wait(t, n, 5), n)
	foz.WaitReady(http.StatusOK)
}

// kafkaSeries produces a numbered series bit by bit.
type kafkaSeries struct {
	k     *rig.Kafka
	topic string
	n     int
}

// until produces while it waits, so that what it waits for happens in mid-stream.
func (s *kafkaSeries) until(t *testing.T, what string, done func() bool) {
	t.Helper()
	rig.Eventually(t, func() error {
		s.k.Produce(s.topic, kafkaNumbered(s.n, s.n+100)...)
		if s.n += 100; !done() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

const kafkaSlowly = "pipeline: {processors: [{sleep: {duration: 200us}}]}\n"

func TestKafkaInputKeepsOrderThroughRebalances(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(6), k.Topic(2)
	start := func(name string) *rig.Process {
		return kafkaRun(t, k, kafkaInput(from, "heartbeat_interval: 100ms", "max_batch_count: 20"),
			fmt.Sprintf(`pipeline: {processors: [{sleep: {duration: 100us}}, {mutation: 'meta by = %q'}]}`, name), kafkaOutput(to))
	}
	series := kafkaSeries{k: k, topic: from}
	first := start("first")
	series.until(t, "the first consumer", func() bool { return k.Count(to) > 0 })
	second := start("second")
	series.until(t, "the second consumer", func() bool {
		return slices.ContainsFunc(k.Read(to, 1), func(r *kgo.Record) bool { return kafkaHeaders(r)[0] == "by=second" })
	})
	if status := second.Stop(); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	series.until(t, "more records", func() bool { return true })
	k.WaitCommitted(from, from)
	kafkaOnceInOrder(t, kafkaValues(k.Read(to, series.n)), series.n)
	first.WaitReady(http.StatusOK)
}

func TestKafkaMergedMessageSurvivesARebalance(t *testing.T) {
	t.Parallel()
	// A group gives away the same partition each time, so each leads the batch once.
	for first := range 2 {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			t.Parallel()
			k := rig.FakeKafka(t)
			from, to := k.Topic(2), k.Topic(1)
			const n = kafkaKeys
			records, byPartition := kafkaNumbered(0, n), [2][]*kgo.Record{}
			k.Produce(k.Topic(2), records...) // to learn where each goes
			for _, r := range records {
				byPartition[r.Partition] = append(byPartition[r.Partition], rig.Record(string(r.Key), string(r.Value)))
			}
			fault := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: to, Err: kerr.NotEnoughReplicas, Count: -1})
			start := func() *rig.Process {
				return kafkaRun(t, k, kafkaInput(from, "heartbeat_interval: 100ms", "rebalance_timeout: 2s"), "pipeline: {processors: [log: {message: passing}]}",
					kafkaOutput(to, "timeout: 1s", fmt.Sprintf("batching: {count: %d, period: 3s, processors: [archive: {format: lines}]}", n)))
			}
			stalled := start()
			k.Produce(from, byPartition[first]...)
			stalled.WaitLog("passing")
			k.Produce(from, byPartition[1-first]...)
			stalled.WaitReady(http.StatusServiceUnavailable, "NOT_ENOUGH_REPLICAS")
			start()
			if strings.Contains(stalled.WaitLog("Giving up"), fmt.Sprintf("partitions [%d]", first)) {
				stalled.WaitLog("Moving again") // the write is dropped, with the records of the partition that stays
			}
			fault.Remove()
			k.WaitCommitted(from, from)
			kafkaInOrder(t, strings.Fields(strings.Join(kafkaValues(k.Read(to, 1)), " ")), n)
		})
	}
}

func TestKafkaInputKeepsOrderThroughKills(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(4), k.Topic(3)
	config := kafkaInput(from, "instance_id: only", "max_batch_count: 50") + kafkaSlowly + kafkaOutput(to)
	series := kafkaSeries{k: k, topic: from}
	random := rig.Random(4)
	for range 4 {
		foz, goal := kafkaRun(t, k, config), k.Count(to)+200+random.IntN(600)
		series.until(t, "progress", func() bool { return k.Count(to) >= goal })
		foz.Kill()
	}
	kafkaRun(t, k, config)
	k.WaitCommitted(from, from)
	kafkaInOrder(t, kafkaValues(k.Read(to, series.n)), series.n)
}

func TestKafkaInputCommitsAtSIGTERM(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(3), k.Topic(1)
	config := strings.Replace(kafkaInput(from, "max_batch_count: 50"), "100ms", "1h", 1) + kafkaSlowly + kafkaOutput(to)
	series := kafkaSeries{k: k, topic: from}
	foz := kafkaRun(t, k, config)
	series.until(t, "progress", func() bool { return k.Count(to) >= 500 })
	if status := foz.Stop(); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	if committed, written := k.Committed(from, from), k.Count(to); committed != written {
		t.Fatalf("%d records are committed and %d written", committed, written)
	}
	groups, err := k.Admin.DescribeGroups(t.Context(), from)
	if rig.Check(t, err); len(groups[from].Members) > 0 {
		t.Error("Foz is still a member of the group")
	}
	kafkaRun(t, k, config)
	kafkaOnceInOrder(t, kafkaValues(k.Read(to, series.n)), series.n)
}

// kafkaMeter counts the bytes that a broker sends.
type kafkaMeter struct {
	net.Listener
	sent *atomic.Int64
}

func (m kafkaMeter) Accept() (net.Conn, error) {
	conn, err := m.Listener.Accept()
	return kafkaMetered{conn, m.sent}, err
}

type kafkaMetered struct {
	net.Conn
	sent *atomic.Int64
}

func (c kafkaMetered) Write(data []byte) (int, error) {
	c.sent.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func TestKafkaInputStopsFetchingWhileTheOutputStalls(t *testing.T) {
	t.Parallel()
	for _, stall := range []string{"in place", "by nacks"} {
		t.Run(stall, func(t *testing.T) {
			t.Parallel()
			var sent atomic.Int64
			k := rig.FakeKafka(t, kfake.ListenFn(func(network, address string) (net.Listener, error) {
				listener, err := net.Listen(network, address)
				return kafkaMeter{listener, &sent}, err
			}))
			from, to := k.Topic(4), k.Topic(1)
			random := rand.NewChaCha8([32]byte{5})
			for range 40 { // 20 MB that don't compress
				records := kafkaNumbered(0, 50)
				for _, r := range records {
					r.Value = make([]byte, 10_000)
					_, _ = random.Read(r.Value)
				}
				k.Produce(from, records...)
			}
			refusal := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
			output := map[string]string{"in place": kafkaOutput(to), "by nacks": kafkaOutput(to, "on_error: reject")}[stall]
			foz := kafkaRun(t, k, kafkaInput(from, "max_buffered_bytes: 2MiB", "fetch_max_bytes: 512KiB", "heartbeat_interval: 100ms"), output)
			foz.WaitReady(http.StatusServiceUnavailable, "TOPIC_AUTHORIZATION_FAILED")
			beats := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Observe: true, Count: -1})
			rig.Eventually(t, func() error {
				if beats.Hits() < 20 {
					return fmt.Errorf("the stalled consumer sent %d heartbeats", beats.Hits())
				}
				return nil
			})
			if got := sent.Load(); got < 100_000 || got > 4<<20 {
				t.Fatalf("the broker sent %d bytes to an input with room for 2 MiB", got)
			}
			refusal.Remove()
			k.WaitCommitted(from, from)
			if got := k.Count(to); got != 2000 {
				t.Fatalf("%d records arrived; want 2000", got)
			}
		})
	}
}
