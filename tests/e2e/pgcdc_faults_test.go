package e2e

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// cdcChurn deletes and moves rows, which pgbench's own script doesn't.
const cdcChurn = `\set a random(1, 100000)
delete from pgbench_accounts where aid = :a;
update pgbench_accounts set aid = -aid where aid = :a + 1 and not exists (select from pgbench_accounts where aid = -1 - :a);
update pgbench_accounts set aid = aid + 200000 where aid = :a + 2;
`

func TestPostgresCDCKilledUnderPgbench(t *testing.T) {
	t.Parallel()
	const tables = "pgbench_branches pgbench_accounts pgbench_tellers pgbench_history"
	for _, way := range []string{"directly", "through Kafka"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			b, k, pgbench := cdcNewBed(t, ""), rig.NewKafka(t), rig.PostgresProgram(t, "pgbench")
			rig.Check(t, exec.Command(pgbench, "--initialize", b.dsn).Run())
			b.source.Exec(t, "alter table pgbench_history add id bigserial primary key")
			writer := exec.CommandContext(t.Context(), pgbench, "--no-vacuum", "--time=3600", "--rate=200", "--client=2", "--max-tries=10",
				"--builtin=tpcb-like@3", "--file="+rig.WriteFile(t, t.TempDir(), "churn.sql", cdcChurn), b.dsn)
			rig.Check(t, writer.Start())

			output, killSink := b.output(), func() {}
			if way == "through Kafka" {
				topic := k.Topic(3)
				startSink := func() *rig.Process { return kafkaRun(t, k, kafkaInput(topic, "instance_id: only"), b.output()) }
				sink := startSink()
				output, killSink = kafkaOutput(topic), func() {
					sink.Kill()
					sink = startSink()
				}
			}
			foz := kafkaRun(t, k, b.input(tables), cdcHold(`@op == "r" && this.aid > 40000`), output)
			b.checkpointHas(`"after"`)
			foz.Kill()
			for i := range 3 {
				if foz = kafkaRun(t, k, b.input(tables), output); i == 0 {
					foz.WaitLog("Snapshot of public.pgbench_accounts: resumed")
				}
				seen := b.source.Exec(t, "select coalesce(max(id), 0) + 100 from pgbench_history")[0]
				b.replica.WaitFor(t, "select max(id) > "+seen+" from pgbench_history", "t")
				foz.Kill()
				killSink()
			}
			kafkaRun(t, k, b.input(tables), output).WaitLog("Reading slot")
			rig.Check(t, writer.Process.Kill())
			if err := writer.Wait(); writer.ProcessState.Exited() {
				t.Fatalf("pgbench ended early: %v", err)
			}
			b.source.WaitFor(t, "select count(*) from pg_stat_activity where application_name = 'pgbench' and datname = current_database()", "0")
			b.same(tables)
		})
	}
}

func TestPostgresCDCOutlivesCutsAndACrash(t *testing.T) {
	t.Parallel()
	b, proxy := cdcOwnServer(t, "create table t (id int primary key); insert into t select generate_series(1, 20000)")
	server := b.source.Server
	foz := b.print("t", "max_buffered_bytes: 1MiB")
	cdcEvents(t, foz, 1)
	proxy.Cut()
	foz.WaitLog("The snapshot is read")
	b.checkpointHas("streaming")

	// A transaction that is cut short goes on where it was.
	n := len(cdcEvents(t, foz, 20000))
	proxy.Instead(5, func() {})
	b.source.Exec(t, "delete from t")
	cdcEvents(t, foz, n+20000)
	server.Crash(t)
	foz.WaitReady(http.StatusServiceUnavailable)
	server.Start(t)
	b.source.WaitFor(t, "select 1", "1")
	b.source.Exec(t, "insert into t values (0)")
	kafkaEqual(t, cdcEvents(t, foz, n+20001)[n+19999:], `d t {"id":20000}`, `c t {"id":0} {"id":0}`)
	foz.WaitReady(http.StatusOK)
}

func TestPostgresCDCKeepsOrderThroughRefusals(t *testing.T) {
	t.Parallel()
	b, requests := cdcNewBed(t, "create table t (id int primary key); insert into t select generate_series(0, 199)"), 0
	sink := kafkaNewSink(t, func([]string) bool { requests++; return requests%7 != 0 })
	rig.Run(t, b.input("t", "max_batch_count: 25")+"pipeline: {processors: [{mapping: root = this.id}]}\n"+sink.batches()).WaitLog("The snapshot is read")
	b.source.Exec(t, "insert into t select generate_series(200, 599)")
	kafkaOnceInOrder(t, sink.wait(t, 600, 3), 600)
}

func TestPostgresCDCLostSlotStopsIt(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key); insert into t values (1)")
	foz := b.print("t")
	cdcEvents(t, foz, 1)
	foz.Stop()
	b.source.WaitFor(t, "select pg_drop_replication_slot('"+b.slot+"')", "")
	foz = b.print("t")
	if status := foz.Wait(); status == 0 {
		t.Error("it ends with status 0")
	}
	cdcWant(t, foz)
	b.applyAdvice(foz, "is gone, so changes have been missed")
	cdcWant(t, b.print("t"), `r t {"id":1} {"id":1}`)
}

func TestPostgresCDCInvalidatedSlotStopsIt(t *testing.T) {
	t.Parallel()
	server := rig.NewServer(t, "wal_level=logical", "fsync=off", "max_slot_wal_keep_size=0")
	t.Cleanup(server.Remove)
	b := cdcNewBedIn(t, server.Database(t), "create table t (id int primary key)")
	foz := b.print("t")
	b.confirmed()
	foz.Stop()
	b.source.WaitFor(t, "insert into t select count(*) from t; select pg_switch_wal(); checkpoint; select wal_status from pg_replication_slots", "lost")
	foz = b.print("t")
	if foz.WaitLog("has been invalidated"); foz.Wait() == 0 {
		t.Error("it ends with status 0")
	}
}

func TestPostgresCDCSecondProcessWaitsToTakeOver(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key); create table u (id int primary key)")
	first := b.print("t")
	b.checkpointHas("streaming")
	second := b.print("t")
	second.WaitLog("another Foz process is reading")
	first.Stop()
	b.source.Exec(t, "insert into t values (1)")
	cdcWant(t, second, `c t {"id":1} {"id":1}`)
	second.Stop()
	b.print("u").WaitLog("slot_name is in use for other tables (public.t)")
}

func TestPostgresCDCRefusesTablesBeforeItPublishes(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, `create table bare (v int); create table nothing (id int primary key); alter table nothing replica identity nothing;
create unlogged table quick (id int primary key); create view seen as select 1; create table late (id int primary key deferrable);
create table root (id int) partition by list (id); alter table root replica identity full; create table leaf partition of root default`)
	foz := b.print("bare nothing quick seen late root missing")
	foz.WaitReady(http.StatusServiceUnavailable,
		"public.bare has no replica identity", "`alter table public.bare replica identity full;`", "`alter table public.nothing replica identity default;`",
		"`alter table public.quick set logged;`", "public.seen is a view", "public.late is deferrable", "public.leaf has no replica identity", "public.missing does not exist")
	rig.Check(t, b.source.Has("select pubname from pg_publication union select slot_name from pg_replication_slots where database = current_database()"))
}

func TestPostgresCDCSaysWhichPrivilegesToGrant(t *testing.T) {
	t.Parallel()
	user := rig.Name("user")
	b := cdcNewBed(t, "create role "+user+` login; create schema "Sales"; create table "Sales".t (id int primary key); insert into "Sales".t values (1);
alter table "Sales".t enable row level security`)
	b.dsn = strings.Replace(b.dsn, "postgres@", user+"@", 1)
	foz := b.print("sales.t")
	b.applyAdvice(foz, "lacks the REPLICATION privilege")
	b.applyAdvice(foz, "lacks the privilege to read")
	foz.WaitLog("row-level security hides", "`alter role "+user+" bypassrls;`")
	b.source.Exec(t, "alter role "+user+" bypassrls")
	b.applyAdvice(foz, "lacks the privilege to publish")
	cdcWant(t, foz, `r t {"id":1} {"id":1}`)
}

func TestPostgresCDCSaysWhichSettingToChange(t *testing.T) {
	t.Parallel()
	b := cdcNewBedIn(t, rig.NewDatabase(t), "create table t (id int primary key)")
	b.print("t").WaitReady(http.StatusServiceUnavailable, "`alter system set wal_level = logical;` and restart")
}
