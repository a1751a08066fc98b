package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// With threads a position trails its batch, so the last batch leaves it where it was.
func TestARestoreOfOneBatchIsFoundInAStreamThatIsNotSequential(t *testing.T) {
	eachTarget(t, func(t *testing.T, b *changeBed) {
		run := func() *rig.Process {
			return b.runWith("", "pipeline: {threads: 2, processors: [mapping: 'root = this']}")
		}
		b.sendRange("sent", 1, 100)
		foz := run()
		b.want(countRows, "100")
		foz.Stop()
		restore := backUp(t, b.sql)
		b.sendRange("sent", 101, 200)
		foz = run()
		b.want(countRows, "200")
		stopsQuietly(t, foz)

		restore()
		b.sendRange("sent", 201, 300)
		run().WaitLog("Going back")
		b.want(countRows, "300")
	})
}

// All of a snapshot has one LSN, so there a position that trails never moves.
func TestARestoreInASnapshotIsNoticedInAStreamThatIsNotSequential(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, pgPlain)
	b.insert(1, 30)
	b.replica.Exec(t, pgPlain+`; create table open (below int); insert into open values (11);
		create function hold() returns trigger language plpgsql as $$ begin
		  if new.id >= (select below from open) then raise 'not yet' using errcode = '55000'; end if; return new; end $$;
		create trigger hold before insert on t for each row execute function hold()`)
	foz := rig.Run(t, b.input("t", "max_batch_count: 10")+fmt.Sprintf("output: {postgres: {dsn: %q, session_replication_role: origin, batching: {count: 10}}}\n", b.replica.DSN)+
		"pipeline: {processors: [parallel: {processors: [noop: {}]}]}")
	b.replica.WaitFor(t, countRows, "10")
	restore := backUp(t, b.replica.Querier)
	b.replica.Exec(t, "update open set below = 21")
	b.replica.WaitFor(t, countRows, "20")
	restore()
	foz.WaitLog("Re-reading all tables", "holds less than it had stored")
	b.replica.Exec(t, "update open set below = 99")
	b.same("t")
}

func TestTwoPipelinesThatTakeTurnsInOneGroupAndDatabaseStop(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "")
	id := 0
	run := func(label, table string) *rig.Process {
		id++
		for _, table := range []string{"a", "b"} {
			b.send(pgEvent("u", table, fmt.Sprintf(`{"id":%d}`, id), `{"v":"sent"}`))
		}
		return kafkaRun(t, b.Kafka, kafkaInput(b.topic), fmt.Sprintf("pipeline: {processors: [mapping: 'root = if @table != %q { deleted() }']}", table),
			fmt.Sprintf("output: {label: %s, postgres: {dsn: %q}}", label, b.db.DSN))
	}
	// A label that comes back is no alarm by itself.
	for _, turn := range [][2]string{{"first", "a"}, {"renamed", "a"}, {"first", "a"}, {"second", "b"}} {
		foz := run(turn[0], turn[1])
		b.WaitCommitted(b.topic, b.topic)
		stopsQuietly(t, foz)
	}
	run("first", "a").StopsWith("has been feeding other tables", "its own consumer_group")
}

func TestOnlyASwitchMayGainAResource(t *testing.T) {
	t.Parallel()
	b, other := pgNewBed(t, 1, pgPlain), rig.NewDatabase(t)
	run := func(output string) *rig.Process {
		return kafkaRun(t, b.Kafka, kafkaInput(b.topic), "output: "+output,
			fmt.Sprintf("output_resources: [{label: one, postgres: {dsn: %q}}, {label: two, postgres: {dsn: %q}}]", b.db.DSN, other.DSN))
	}
	b.sendRange("sent", 1, 10)
	foz := run("{resource: one}")
	b.want(countRows, "10")
	foz.Stop()
	run("{processors: [noop: {}], broker: {outputs: [resource: one, resource: two]}}").StopsWith("output two is new to it")
	run(`{switch: {cases: [{check: 'this.v == "other"', output: {resource: two}}, output: {resource: one}]}}`).WaitLog("output two is new, and gets no records")
}

func TestTheStandbyOfAFallbackMayBeNewAndDown(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	b.sendRange("sent", 1, 10)
	foz := b.run()
	b.want(countRows, "10")
	foz.Stop()

	primary := fmt.Sprintf("postgres: {dsn: %q, on_error: reject}", b.db.DSN)
	standby := fmt.Sprintf("postgres: {dsn: 'postgres://foz@%s/foz?sslmode=disable'}", rig.FreeAddress(t))
	for i, output := range []string{
		fmt.Sprintf("output: {fallback: [%s, %s]}", primary, standby),
		fmt.Sprintf("output: {fallback: [%s, resource: standby]}\noutput_resources: [{label: standby, %s}]", primary, standby),
	} {
		b.sendRange("sent", 11+i, 11+i)
		foz = kafkaRun(t, b.Kafka, "shutdown_timeout: 2s", kafkaInput(b.topic), output)
		b.want(countRows, fmt.Sprint(11+i))
		foz.Stop()
	}
}

func TestAnOutputInsideAResourceIsOnlyItsOwnStreams(t *testing.T) {
	t.Parallel()
	b, other, dir := pgNewBed(t, 1, pgPlain), rig.NewDatabase(t), t.TempDir()
	one := fmt.Sprintf("{label: one, postgres: {dsn: %q}}", b.db.DSN)
	two := fmt.Sprintf("{label: two, broker: {outputs: [{label: inner, postgres: {dsn: %q}}, drop: {}]}}", other.DSN)
	first := rig.WriteFile(t, dir, "first.yaml", "input: {"+cliKafka(b)+"}\noutput: {resource: one}")
	second := rig.WriteFile(t, dir, "second.yaml", "input: {generate: {interval: 1h, mapping: 'root = deleted()'}}\noutput: {resource: two}")
	b.sendRange("sent", 1, 10)
	foz := cliServe(t, "streams", "-r", rig.WriteFile(t, dir, "r.yaml", "output_resources: ["+one+"]"), first)
	b.want(countRows, "10")
	foz.Stop()
	b.sendRange("sent", 11, 20)
	foz = cliServe(t, "streams", "-r", rig.WriteFile(t, dir, "r.yaml", "output_resources: ["+one+", "+two+"]"), first, second)
	b.want(countRows, "20")
	stopsQuietly(t, foz)
}

func TestTwoServersWithOneSlotNameMayFillOtherTablesOfAReplica(t *testing.T) {
	t.Parallel()
	first, server := cdcNewBed(t, pgPlain), rig.NewServer(t, "wal_level=logical", "fsync=off")
	t.Cleanup(server.Remove)
	second := cdcNewBedIn(t, server.Database(t), "create table u (id int primary key); insert into u values (1)")
	second.replica = first.replica
	first.insert(1, 10)
	first.replicate("t", "slot_name: "+first.slot)
	first.same("t")
	foz := second.replicate("u", "slot_name: "+first.slot)
	second.same("u")
	foz.WaitReady(http.StatusOK)
}
