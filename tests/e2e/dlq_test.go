package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// dlqBed has a topic of changes to accounts, whose table refuses a negative balance until allow is called.
type dlqBed struct {
	t                  *testing.T
	k                  *rig.Kafka
	db                 *rig.Database
	topic, dir, config string
}

func dlqFunction(fields string) string {
	return fmt.Sprintf("{label: check, go_function: {%s max_retries: 0, file: %q}}", fields, testFunction("unlucky.go"))
}

func dlqNewBed(t *testing.T, partitions int32, processors, fields string) *dlqBed {
	b := &dlqBed{t: t, k: rig.NewKafka(t), db: rig.NewDatabase(t), dir: t.TempDir()}
	b.topic = b.k.Topic(partitions)
	b.db.Exec(t, "create table accounts (id int primary key, balance int constraint positive check (balance >= 0), note text)")
	b.configure(processors, fmt.Sprintf("postgres: {dsn: %q, %s}", b.db.DSN, fields))
	return b
}

func (b *dlqBed) configure(processors, output string) {
	b.config = rig.WriteFile(b.t, b.dir, "config.yaml", fmt.Sprintf(`kafka_connections: [{label: default, seed_brokers: [%q]}]
input: {kafka_franz: {topics: [%s], consumer_group: %[2]s, commit_period: 100ms}}
pipeline: {processors: [%s]}
output: {%s}
output_resources:
  - {label: dead, kafka_franz: {topic: %[2]s-dead, allow_auto_topic_creation: true}}
  - {label: rolled, file_roll: {directory: '%[5]s', prefix: dead/}}
  - {label: plain, file: {path: '%[5]s.ndjson'}}
`, b.k.Address, b.topic, processors, output, b.dir+"/letters"))
}

func (b *dlqBed) run() *rig.Process { return rig.RunFile(b.t, b.config) }

func (b *dlqBed) change(id int, op, value string) *kgo.Record {
	key := fmt.Sprintf(`{"id":%d}`, id)
	if op == "t" {
		key = ""
	}
	return rig.Record(key, value, "op", op, "table", "accounts", "fixed", b.dir+"/fixed")
}

func (b *dlqBed) put(id, balance int) {
	b.k.Produce(b.topic, b.change(id, "u", fmt.Sprintf(`{"id":%d,"balance":%d}`, id, balance)))
}

func (b *dlqBed) settle() { b.k.WaitCommitted(b.topic, b.topic) }

func (b *dlqBed) has(rows ...string) {
	b.t.Helper()
	b.db.WaitFor(b.t, "select id, balance from accounts order by id", rows...)
}

func (b *dlqBed) allow() {
	b.db.Exec(b.t, "alter table accounts drop constraint if exists positive")
	rig.WriteFile(b.t, b.dir, "fixed", "")
}

// replay takes flags, and then a text that the command must print.
func (b *dlqBed) replay(status int, args ...string) {
	b.t.Helper()
	last := len(args) - 1
	fnContains(b.t, output(command(b.t, status, slices.Concat([]string{"dlq", "replay"}, args[:last], []string{b.config})...)), args[last])
}

type letterList struct {
	Count  int
	Groups []struct {
		Component, Table, Cause string
		Count                   int
	}
	Letters []struct{ Position, Key string }
}

func (b *dlqBed) list(flags ...string) letterList {
	b.t.Helper()
	return commandJSON[letterList](b.t, 0, slices.Concat([]string{"dlq", "list", "--format", "json"}, flags, []string{b.config})...)
}

func TestAReplayUndoesNothing(t *testing.T) {
	t.Parallel()
	for _, queue := range []string{"dead", "rolled", "plain"} {
		t.Run(queue, func(t *testing.T) {
			t.Parallel()
			b := dlqNewBed(t, 3, dlqFunction("on_error: dlq, dlq: "+queue+","), "on_error: dlq, dlq: "+queue)
			foz := b.run()
			b.put(1, -10) // a later change replaces it
			b.put(1, 777)
			b.put(2, 13) // its row is deleted
			b.k.Produce(b.topic, b.change(2, "d", ""))
			b.put(3, -3) // a later change leaves its balance
			b.k.Produce(b.topic, b.change(3, "u", `{"id":3,"note":"later"}`))
			b.put(4, 13)
			b.put(5, -5)
			b.settle()

			if l := b.list(); l.Count != 5 || len(l.Groups) != 2 || l.Groups[0].Count != 3 || l.Groups[1].Component != "check" || !strings.Contains(l.Letters[0].Position, "offset") {
				t.Fatalf("the list is %+v", l)
			}
			if b.list("--cause", "UNLUCKY").Count != 2 || b.list("--table", "other").Count != 0 || b.list("--table", "accounts", "--since", "1h").Count != 5 || b.list("--since", "2999-01-01").Count != 0 {
				t.Error("a filter takes the wrong letters")
			}
			b.replay(1, "5 dead letter(s), 1 superseded, 4 failed")
			b.has("1|777", "3|<null>")
			if queue == "dead" { // the other two are replayed beside the running pipeline
				fnSucceeds(t, foz.Stop())
			}
			b.allow()
			b.replay(0, "--dry-run", "4 dead letter(s), 3 replayed, 1 superseded")
			b.has("1|777", "3|<null>")
			b.replay(0, "4 dead letter(s), 3 replayed, 1 superseded")
			rig.Check(t, b.db.Has("select accounts::text from accounts order by id", "(1,777,)", "(3,-3,later)", "(4,13,)", "(5,-5,)"))
			if b.replay(0, "0 dead letter(s)"); b.list().Count != 0 || queue == "dead" && b.k.Count(b.topic+"-dead") != 5 {
				t.Error("letters are left, or have been added")
			}
		})
	}
}

func TestAReplayStartsWhereTheLetterWasRefused(t *testing.T) {
	t.Parallel()
	const stamp = `{mutation: 'root.note = this.note.or("") + env("FOZ_STAMP").or("replay")'}, {mutation: 'root.balance = this.balance.number()'}, `
	b := dlqNewBed(t, 1, stamp+dlqFunction("on_error: dlq,"), "on_error: dlq, dlq: dead")
	rig.RunFile(t, b.config, "FOZ_STAMP=run")
	b.put(1, 13)
	b.put(2, -2)
	b.k.Produce(b.topic, b.change(3, "u", `{"id":3,"balance":"secret"}`)) // a mapping fails, so it is not what the output should get
	b.settle()
	b.allow()
	b.db.Exec(t, "alter table accounts alter balance type text")
	b.replay(1, "2 replayed, 1 failed")
	rig.Check(t, b.db.Has("select accounts::text from accounts order by id", "(1,13,run)", "(2,-2,run)"))

	b.configure(`{mutation: 'root.balance = "***"'}`, fmt.Sprintf("postgres: {dsn: %q, dlq: dead}", b.db.DSN))
	b.replay(0, "1 replayed")
	rig.Check(t, b.db.Has("select balance from accounts where id = 3", "***"))
}

func TestAReplayRefusesWhatMightUndo(t *testing.T) {
	t.Parallel()
	b := dlqNewBed(t, 1, "", "on_error: dlq, dlq: dead")
	foz := b.run()
	b.put(1, -1)
	b.put(2, -2)
	b.put(2, 20)
	b.settle()
	_, err := b.k.Admin.DeleteRecords(t.Context(), kafkaAt(b.topic, 2))
	rig.Check(t, err)
	b.put(4, -4)
	b.settle()
	fnSucceeds(t, foz.Stop())
	b.k.GrowTopic(b.topic, 7)
	b.put(4, 40)
	b.allow()
	b.replay(1, "retention has removed its record")
	b.replay(1, "has records with its key too")
	b.has("2|20")
	b.replay(0, "--force", "2 replayed, 1 superseded")
	b.has("1|-1", "2|20", "4|-4")
}

func TestLettersOfTheLastRelease(t *testing.T) {
	t.Parallel()
	b := dlqNewBed(t, 2, "", "on_error: dlq, dlq: dead")
	b.allow()
	old := func(id, balance int) *kgo.Record {
		r := b.change(id, "u", fmt.Sprintf(`{"id":%d,"balance":%d}`, id, balance))
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: "foz_error", Value: []byte("it was refused")})
		return r
	}
	b.put(1, -1)
	b.put(1, 777)
	b.put(2, -2)
	b.db.Exec(t, "insert into accounts values (1, 777)")
	b.k.CreateTopic(b.topic+"-dead", 1)
	b.k.Produce(b.topic+"-dead", old(1, -1), old(2, -2), old(3, -3))
	if l := b.list(); l.Count != 3 || l.Letters[0].Position != "" || l.Groups[0].Cause != "it was refused" {
		t.Fatalf("the list is %+v", l)
	}
	b.replay(1, "1 replayed, 1 superseded, 1 refused")
	b.has("1|777", "2|-2")
	b.replay(0, "--force", "1 replayed")
	b.has("1|777", "2|-2", "3|-3")

	b.put(4, -4) // a file had only the values, and people save those as they like
	file := rig.WriteFile(t, b.dir, "old.ndjson", "\uFEFF"+`{"id":4,"balance":-4}`+"\r\n\r\n"+`{"id":1,"balance":-1}`+"\r\nnot known")
	b.replay(1, "--from", file, "1 replayed, 1 superseded, 1 refused")
	b.has("1|777", "2|-2", "3|-3", "4|-4")
}

func TestAReplayToATopicKeepsKeysInOrder(t *testing.T) {
	t.Parallel()
	b := dlqNewBed(t, 1, "", "")
	out := b.k.Topic(1)
	b.configure(dlqFunction("on_error: dlq,"), "kafka_franz: {topic: "+out+"}")
	b.run()
	b.put(1, 13)
	b.put(1, 10)
	b.put(2, 13)
	b.settle()
	b.allow()
	b.replay(1, "a later record has the same key")
	kafkaEqual(t, kafkaValues(b.k.Read(out, 2)), `{"id":1,"balance":10}`, `{"id":2,"balance":13}`)
	if headers := fmt.Sprint(kafkaHeaders(b.k.Read(out, 2)[1])); strings.Contains(headers, "foz_") || b.k.Count(out) != 2 {
		t.Errorf("its headers are %s, and the topic has %d records", headers, b.k.Count(out))
	}
}

func TestAReplayFromADatabase(t *testing.T) {
	t.Parallel()
	const table = "create table t (id bytea primary key, v int, secret text);"
	for _, partitions := range []int32{0, 4} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "dead.ndjson")
			r := following{source: table, replica: table + "alter table t add constraint positive check (v >= 0)", tables: "t",
				processors: `{mutation: 'root.secret = if @op != "d" && @op != "t" { "***" }'}`,
				output:     "on_error: dlq, dlq: dead", resources: fmt.Sprintf("{label: dead, file: {path: %q}}", path)}.start(t, partitions)
			r.input.WaitLog("The snapshot is read in full")
			for _, change := range []string{
				"insert into t values ('a', -1), ('b', -1), ('c', -1), ('d', -1), ('e', -1)", "truncate t",
				"insert into t values ('a', -1, 's'), ('b', -2, 's'), ('c', -3, 's')", "update t set v = 777 where id = 'a'", "delete from t where id = 'b'",
			} {
				r.source.Exec(t, change)
			}
			r.verify(1)
			if text, err := os.ReadFile(path); err != nil || strings.Count(string(text), "foz_position") != 8 {
				t.Fatalf("the letters are %s, %v", text, err)
			}
			r.replica.Exec(t, "alter table t drop constraint positive")
			command(t, 0, "dlq", "replay", r.sinkConfig)
			rig.Check(t, r.replica.Has("select encode(id, 'escape'), v, secret from t order by 1", "a|777|***", "c|-3|***"))
		})
	}
}

// replayRounds is raised by the long tests.
var replayRounds = 4

// The model applies every change in order. Some become dead letters, and the replay races with more.
func TestAReplayGivesWhatApplyingEverythingInOrderWould(t *testing.T) {
	t.Parallel()
	t.Logf("RAPID_SEED=%d", rig.Seed())
	b := dlqNewBed(t, 3, dlqFunction("on_error: dlq,"), "on_error: dlq, dlq: rolled")
	random, model, foz := rig.Random(19), map[int][2]string{}, b.run()
	changes := func(n int, bad bool) (records []*kgo.Record) {
		for range n {
			id, balance, note := random.IntN(25), fmt.Sprint(100+random.IntN(100)), fmt.Sprint("n", random.IntN(100))
			if bad && random.IntN(3) == 0 {
				balance = []string{"13", "-1", "-2"}[random.IntN(3)]
			}
			row, exists := model[id]
			if !exists {
				row = [2]string{"<null>", "<null>"}
			}
			value := fmt.Sprintf(`{"id":%d,"balance":%s,"note":%q}`, id, balance, note)
			switch model[id] = [2]string{balance, note}; random.IntN(6) {
			case 0:
				delete(model, id)
				records = append(records, b.change(id, "d", ""))
				continue
			case 1:
				value, model[id] = fmt.Sprintf(`{"id":%d,"balance":%s}`, id, balance), [2]string{balance, row[1]}
			case 2:
				value, model[id] = fmt.Sprintf(`{"id":%d,"note":%q}`, id, note), [2]string{row[0], note}
			}
			records = append(records, b.change(id, "u", value))
		}
		return records
	}
	for round := range replayRounds {
		b.k.Produce(b.topic, changes(60, true)...)
		b.settle()
		if random.IntN(2) == 0 { // one too early must do no harm either
			rig.Start(t, nil, "dlq", "replay", b.config).Wait()
		}
		stopped := round%2 == 1
		if stopped {
			fnSucceeds(t, foz.Stop())
		}
		b.allow()
		replay := rig.Start(t, nil, "dlq", "replay", b.config)
		for !replay.HasEnded() {
			b.k.Produce(b.topic, changes(1, false)...)
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		}
		if replay.Wait() != 0 { // only a row that keeps changing may be left
			fnContains(t, replay.Log(), "keeps changing")
			command(t, 0, "dlq", "replay", b.config)
		}
		if stopped {
			foz = b.run()
		}
		b.settle()
		var want []string
		for _, id := range slices.Sorted(maps.Keys(model)) {
			want = append(want, fmt.Sprintf("%d|%s|%s", id, model[id][0], model[id][1]))
		}
		rig.Check(t, b.db.Has("select * from accounts order by id", want...))

		var resets []*kgo.Record // so that the constraint can come back
		for id, row := range model {
			if strings.HasPrefix(row[0], "-") {
				resets = append(resets, b.change(id, "d", ""))
				delete(model, id)
			}
		}
		b.k.Produce(b.topic, resets...)
		b.settle()
		b.db.Exec(t, "alter table accounts add constraint positive check (balance >= 0)")
		rig.Check(t, os.Remove(filepath.Join(b.dir, "fixed")))
	}
}
