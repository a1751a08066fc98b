package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/dest"
)

const countRows = "select count(*) from t"

// restorable applies 200 rows. Its copy was taken after the first 100.
func restorable(t *testing.T, b *changeBed) (foz *rig.Process, restore func()) {
	b.sendRange("sent", 1, 100)
	foz = b.runWith("")
	b.want(countRows, "100")
	restore = backUp(t, b.sql)
	b.sendRange("sent", 101, 200)
	b.want(countRows, "200")
	return foz, restore
}

func TestARestoredReplicaIsRefilledFromTheTopic(t *testing.T) {
	eachTarget(t, func(t *testing.T, b *changeBed) {
		foz, restore := restorable(t, b)
		foz.Stop()
		restore()
		b.sendRange("sent", 201, 300)
		foz = b.runWith("")
		b.want(countRows, "300")
		foz.WaitLog("Going back", "from offset 200 to 99")

		// And while Foz runs.
		restore()
		b.sendRange("sent", 301, 310)
		b.sql.WaitFor(t, countRows, "310")
		foz.WaitReady(http.StatusOK)
	})
}

func TestAReplicaThatIsRestoredWhileTheTopicIsIdleIsRefilled(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 3, pgPlain)
	foz, restore := restorable(t, b.changeBed)
	restore()
	foz.WaitLog("Going back")
	b.db.WaitFor(t, countRows, "200")
	foz.WaitReady(http.StatusOK)
}

func TestARestoredReplicaStopsFozIfTheRecordsAreGone(t *testing.T) {
	eachTarget(t, func(t *testing.T, b *changeBed) {
		foz, restore := restorable(t, b)
		foz.Stop()
		restore()
		kafkaTrim(t, b.Kafka, b.topic, 150)
		b.sendRange("sent", 201, 300)
		for range 2 { // a restart must not make it go away
			b.runWith("").StopsWith("holds less than it had stored", "offsets 100 to 149", "on_gap: skip")
		}
		rig.Check(t, b.sql.Has(countRows, "100"))

		foz = b.runWith("on_gap: skip")
		b.want(countRows, "250")
		foz.Stop()
		foz = b.runWith("")
		b.sendRange("sent", 301, 301)
		b.want(countRows, "251")
		stopsQuietly(t, foz)
	})
}

func TestExpiredOffsetsResumeWhereTheReplicaEnds(t *testing.T) {
	eachTarget(t, func(t *testing.T, b *changeBed) {
		b.sendRange("sent", 1, 30)
		foz := b.runWith("")
		b.want(countRows, "30")
		foz.Stop()
		expire(t, b.Kafka, b.topic)
		b.sendRange("sent", 31, 50)
		kafkaTrim(t, b.Kafka, b.topic, 30)
		foz = b.runWith("start_offset: latest")
		b.want(countRows, "50")
		stopsQuietly(t, foz)

		expire(t, b.Kafka, b.topic)
		b.sendRange("sent", 51, 100)
		kafkaTrim(t, b.Kafka, b.topic, 90)
		b.runWith("").StopsWith("the group has no offset", "offsets 50 to 89")

		// Moving the group says that it is meant.
		rig.Check(t, b.Admin.CommitAllOffsets(t.Context(), b.topic, kafkaAt(b.topic, 90)))
		b.runWith("")
		b.want(countRows, "60")
	})
}

// Each way of passing over records leaves the stored position behind the group's.
func TestRecordsThatWereNotForTheReplicaAreNoGap(t *testing.T) {
	eachTarget(t, func(t *testing.T, b *changeBed) {
		output := b.output
		b.output = func(...string) string {
			table, letters, _ := strings.Cut(strings.TrimPrefix(output("on_error: dlq", "dlq: dead"), "output: "), "\n")
			return fmt.Sprintf("output: {switch: {cases: [{check: 'this.v == \"elsewhere\"', output: {drop: {}}}, output: %s]}}\n%s", table, letters)
		}
		run := func() *rig.Process {
			return b.runWith("", `pipeline: {processors: [mapping: 'root = if this.v == "dropped" { deleted() }']}`)
		}
		b.sendRange("sent", 1, 10)
		b.sendRange("dropped", 11, 20)
		b.sendRange("elsewhere", 21, 30)
		b.send(pgEvent("u", "t", `{"id":1.5}`, `{"v":"bad"}`))
		inTransaction(t, b.Kafka, b.topic, kgo.TryAbort, rowEvents("aborted", 31, 40))
		foz := run()
		b.want(countRows, "10")
		stopsQuietly(t, foz)

		// With the group's offset, and then without.
		kafkaTrim(t, b.Kafka, b.topic, int64(b.Count(b.topic)))
		foz = run()
		foz.WaitLog("Reading topic")
		stopsQuietly(t, foz)
		expire(t, b.Kafka, b.topic)
		inTransaction(t, b.Kafka, b.topic, kgo.TryCommit, rowEvents("sent", 41, 50))
		foz = run()
		b.want(countRows, "20")
		stopsQuietly(t, foz)
		if dead := b.Count(b.dead); dead != 1 {
			t.Errorf("there are %d dead letters", dead)
		}
	})
}

func inTransaction(t *testing.T, k *rig.Kafka, topic string, end kgo.TransactionEndTry, records []*kgo.Record) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Address), kgo.DefaultProduceTopic(topic), kgo.TransactionalID(rig.Name("producer")))
	rig.Check(t, err)
	defer client.Close()
	rig.Check(t, client.BeginTransaction())
	rig.Check(t, client.ProduceSync(t.Context(), records...).FirstErr())
	rig.Check(t, client.EndTransaction(t.Context(), end))
}

func TestCompactionAndANewLabelAreNoGap(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	b.on(rig.FakeKafka(t), 1)
	b.topic = rig.Name("compacted")
	rig.Check(t, b.Fake.CreateTopic(b.topic, 1, map[string]string{"cleanup.policy": "compact"}))
	foz, restore := restorable(t, b.changeBed)
	stopsQuietly(t, foz)
	b.sendRange("again", 91, 200)
	b.sendRange("last", 201, 201)
	b.Fake.Compact()

	output := b.output
	b.output = func(...string) string { return strings.Replace(output(), "output: {", "output: {label: replica, ", 1) }
	foz = b.runWith("")
	b.want("select count(*), count(*) filter (where v = 'again') from t", "201|110")
	stopsQuietly(t, foz)

	// The copy is from before the label.
	restore()
	b.runWith("")
	b.db.WaitFor(t, "select count(*), count(*) filter (where v = 'again') from t", "201|110")
}

func TestAGroupFeedsOneDestination(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 2, "")
	b.sendRange("sent", 1, 20)
	foz := b.run("table: a")
	b.want("select count(*) from a", "20")
	foz.Stop()
	b.sendRange("sent", 21, 40)

	input, other := kafkaInput(b.topic), rig.NewDatabase(t)
	b.run("table: b").StopsWith("feeding another destination", "its own consumer_group", "on_gap: skip")
	kafkaRun(t, b.Kafka, input, fmt.Sprintf("output: {postgres: {dsn: %q, table: a}}", other.DSN)).StopsWith("feeding another destination")
	kafkaRun(t, b.Kafka, input, "output: {drop: {}}").StopsWith("feeding a database that this pipeline doesn't write to")
	both := fmt.Sprintf("output: {broker: {outputs: [postgres: {dsn: %q, table: a}, postgres: {dsn: %[1]q, table: b}]}}", b.db.DSN)
	kafkaRun(t, b.Kafka, input, both).StopsWith("is new to it")
	rig.Check(t, other.Has("select to_regclass('_foz_positions')", "<null>"))

	// Once that was meant, the first destination gets what it has missed when it is back.
	foz = kafkaRun(t, b.Kafka, kafkaInput(b.topic, "on_gap: skip"), b.output("table: b"))
	b.want("select count(*) from b", "20")
	foz.Stop()
	b.run("table: a").StopsWith("feeding another destination")
	kafkaRun(t, b.Kafka, kafkaInput(b.topic, "on_gap: skip"), b.output("table: a"))
	b.db.WaitFor(t, "select count(*) from a", "40")
}

func TestTwoPipelinesThatStartTogetherInOneGroupAreNotReady(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 2, "")
	first, second := b.run("table: a"), b.run("table: b")
	first.WaitLog("Reading topic")
	second.WaitLog("Reading topic")
	b.sendRange("sent", 1, 20)
	for _, foz := range []*rig.Process{first, second} {
		foz.WaitReady(http.StatusServiceUnavailable, "another member of consumer group", "its own consumer_group")
	}
}

func TestARestoredBrokerStopsFoz(t *testing.T) {
	for name, added := range map[string]int{"a shorter log": 20, "a longer log": 80} {
		t.Run(name, func(t *testing.T) {
			eachTarget(t, func(t *testing.T, b *changeBed) {
				k := newDiskKafka(t)
				b.on(k.Kafka, 1)
				b.sendRange("kept", 1, 50)
				foz := b.runWith("")
				b.want(countRows, "50")
				foz.Stop()
				restore := k.backUp()
				b.sendRange("lost", 51, 100)
				foz = b.runWith("")
				b.want(countRows, "100")

				restore(func() { b.sendRange("new", 101, 100+added) })
				foz.StopsWith("has stopped at a gap")
				b.runWith("").StopsWith("up to offset 99", "as when a cluster is restored", "on_gap: skip")
				rig.Check(t, b.sql.Has(countRows, "100"))

				foz = b.runWith("on_gap: skip")
				b.want(countRows, fmt.Sprint(100+added))
				foz.Stop()
				foz = b.runWith("")
				b.sendRange("new", 500, 500)
				b.want(countRows, fmt.Sprint(101+added))
				stopsQuietly(t, foz)

				// It stays accepted without the commit that told of it.
				expire(t, b.Kafka, b.topic)
				b.sendRange("new", 501, 501)
				foz = b.runWith("")
				b.want(countRows, fmt.Sprint(102+added))
				stopsQuietly(t, foz)
			})
		})
	}
}

// The writer is killed before it commits, so its positions are still in the directory.
func TestARestoredBrokerStopsFiles(t *testing.T) {
	t.Parallel()
	k, d := newDiskKafka(t), dest.NewFolder(t)
	topic := k.Topic(1)
	restore := k.backUp()
	run := func() *rig.Process {
		input := fmt.Sprintf("input: {kafka_franz: {topics: [%s], consumer_group: g, commit_period: 1h, instance_id: one}}", topic)
		return kafkaRun(t, k.Kafka, input, filesOutput(d, filesQuick, "roll_every: 100ms"))
	}
	k.Produce(topic, kafkaNumbered(0, 10)...)
	foz := run()
	filesWait(t, d, "9")
	foz.Kill()
	restore(func() { k.Produce(topic, kafkaNumbered(100, 120)...) })
	run().StopsWith("up to offset 9", "another record there")
}

func TestABrokerThatIsRestoredUnderFilesStopsEachStart(t *testing.T) {
	t.Parallel()
	k, d := newDiskKafka(t), dest.NewFolder(t)
	topic := k.Topic(1)
	restore := k.backUp()
	run := func() *rig.Process {
		return kafkaRun(t, k.Kafka, kafkaInput(topic, "session_timeout: 2s"), filesOutput(d, filesQuick, "roll_every: 100ms"))
	}
	k.Produce(topic, kafkaNumbered(0, 10)...)
	foz := run()
	filesWait(t, d, "9")
	k.Produce(topic, kafkaNumbered(10, 11)...)
	filesWait(t, d, "10")
	rig.Eventually(t, func() error { // all but the last position go
		if _, work := d.Published(); strings.Count(fmt.Sprint(work), ".positions") != 1 {
			return fmt.Errorf("the work is %q", work)
		}
		return nil
	})
	restore(func() { k.Produce(topic, kafkaNumbered(100, 120)...) })
	foz.StopsWith("up to offset 10", "another record there")
	run().StopsWith("up to offset 10", "another record there")
}

func TestARecreatedTopicIsReadFromItsStartOnABrokerThatCommitsByName(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	b.on(rig.FakeKafka(t, kfake.MaxVersions(kversion.V3_9_0())), 1)
	b.sendRange("old", 1, 70)
	foz := b.runWith("")
	b.want(countRows, "70")
	foz.Stop()

	// A commit that was on its way lands on the new topic.
	commits, err := b.Admin.FetchOffsets(t.Context(), b.topic)
	rig.Check(t, err)
	b.DeleteTopic(b.topic)
	b.CreateTopic(b.topic, 1)
	b.Kafka = rig.KafkaAt(t, b.Address)
	b.sendRange("new", 1, 100)
	var late kadm.Offsets
	late.Add(kadm.Offset{Topic: b.topic, At: 70, LeaderEpoch: -1, Metadata: commits[b.topic][0].Metadata})
	rig.Check(t, b.Admin.CommitAllOffsets(t.Context(), b.topic, late))

	b.runWith("start_offset: latest").WaitLog("re-created")
	b.want("select v, count(*) from t group by v", "new|100")
}

func TestReplaysAreSkippedOnBrokersWhoseFetchesHaveNoTopicID(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"id in metadata": kversion.V3_0_0(), "no id": kversion.V2_7_0()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k, d := rig.FakeKafka(t, kfake.MaxVersions(versions)), dest.NewFolder(t)
			topic := k.Topic(1)
			run := func() *rig.Process {
				input := fmt.Sprintf("input: {kafka_franz: {topics: [%s], consumer_group: g, commit_period: 1h, instance_id: one}}", topic)
				return kafkaRun(t, k, input, filesOutput(d, filesQuick, "roll_every: 100ms"))
			}
			k.Produce(topic, kafkaNumbered(0, 100)...)
			foz := run()
			filesWait(t, d, "99")
			foz.Kill()
			k.Produce(topic, kafkaNumbered(100, 101)...)
			foz = run()
			filesWait(t, d, "100")
			fnSucceeds(t, foz.Stop())
			kafkaEqual(t, filesValues(filesWhenClean(t, d)), kafkaValues(kafkaNumbered(0, 101))...)
			if warned := strings.Contains(foz.Log(), "has no topic ids"); warned != (name == "no id") {
				t.Errorf("warned is %t", warned)
			}
		})
	}
}

func TestATableThatHasGoneIsNotMadeAgainInSilence(t *testing.T) {
	eachTarget(t, func(t *testing.T, b *changeBed) {
		b.sendRange("sent", 1, 10)
		foz := b.runWith("")
		b.want(countRows, "10")
		foz.Stop()
		b.sql.Exec(t, "drop table t")
		foz = b.runWith("")
		foz.WaitReady(http.StatusServiceUnavailable, "table public.t", "has gone")

		b.sendRange("sent", 11, 12)
		b.sql.Exec(t, advice(foz, "offset 10", "has gone"))
		b.want(countRows, "2")
		foz.WaitReady(http.StatusOK)
	})
}

func TestATableThatIsReplacedMustHaveRows(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	b.sendRange("sent", 1, 10)
	foz := b.run()
	b.want(countRows, "10")
	b.db.Exec(t, "create table fresh (like t including all); insert into fresh table t; drop table t; alter table fresh rename to t")
	b.sendRange("sent", 11, 12)
	b.want(countRows, "12")
	foz.WaitReady(http.StatusOK)

	b.db.Exec(t, "drop table t; "+pgPlain)
	b.sendRange("sent", 13, 14)
	foz.WaitReady(http.StatusServiceUnavailable, "offset 12", "replaced by an empty one")
	rig.Check(t, b.db.Has(countRows, "0"))
}

// Benthos builds a stream's input first, and its output after its processors.
func TestAReloadThatIsSlowToBuildItsOutputIsNoGap(t *testing.T) {
	t.Parallel()
	b, dir := pgNewBed(t, 1, pgPlain), t.TempDir()
	template := cliTemplate(t, "output", fmt.Sprintf(`{"postgres": {"dsn": %q}}`, b.db.DSN))
	config := fmt.Sprintf("input: {%s}\noutput: {ours: {}}\n", cliKafka(b))
	b.sendRange("sent", 1, 10)
	foz := cliServe(t, "run", "--watcher", "-t", template, rig.WriteFile(t, dir, "c.yaml", config))
	b.want(countRows, "10")

	slow := rig.WriteFile(t, t.TempDir(), "slow.go", `package main
import ("context"; "time"; "go.uber.org/zap")
func initVars(context.Context, *zap.Logger) error { time.Sleep(2 * time.Second); return nil }
func process(_, key string, _ map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
	return []ProcessResult{{Key: key, Value: "{\"v\":\"reloaded\"}"}}, nil
}`)
	rig.WriteFile(t, dir, "c.yaml", config+fmt.Sprintf("pipeline: {processors: [go_function: {file: %q}]}", slow))
	foz.WaitLog("Updated main config")
	b.sendRange("sent", 11, 11)
	b.want("select count(*), min(v) from t", "11|reloaded")
	stopsQuietly(t, foz)
}
