package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestPostgresThroughAFunctionAndKills(t *testing.T) {
	t.Parallel()
	b, model := pgNewBed(t, 3, ""), newChangeModel()
	function := fmt.Sprintf("pipeline: {processors: [go_function: {file: %q}]}", rig.Root()+"/config/functions/add_source/process.go")
	start := func() *rig.Process {
		return kafkaRun(t, b.Kafka, kafkaInput(b.topic, "instance_id: only", "max_batch_count: 100"), function, b.output("batching: {count: 200}"))
	}
	for range 5 {
		before := model.version
		b.send(model.changes(20_000)...)
		foz := start()
		b.waitVersion(before)
		foz.Kill()
	}
	if b.Committed(b.topic, b.topic) == model.version {
		t.Fatal("no kill came in mid-stream")
	}
	start()
	b.want("select id, version, source_table from t order by id", model.table("|public.t")...)
}

func TestPostgresKilled(t *testing.T) {
	pgUnderFaults(t, rig.NewDatabase, func(b *pgBed, model *changeModel) {
		start := func() *rig.Process {
			return kafkaRun(b.t, b.Kafka, kafkaInput(b.topic, "instance_id: only", "max_batch_count: 100"), b.output("batching: {count: 500}"))
		}
		for range 5 {
			foz := start()
			b.sendAndSee(model, 5000)
			foz.Kill()
		}
		if b.Committed(b.topic, b.topic) == model.version {
			b.t.Fatal("no kill came in mid-stream")
		}
		start()
	})
}

func TestPostgresConsumersJoinAndLeave(t *testing.T) {
	pgUnderFaults(t, rig.NewDatabase, func(b *pgBed, model *changeModel) {
		b.run("batching: {count: 500}")
		for _, leave := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			b.sendAndSee(model, 3000)
			second := b.run("batching: {count: 500}")
			rig.Eventually(b.t, func() error {
				if b.sendAndSee(model, 300); pgMetric(second, "foz_rows_applied") == 0 {
					return errors.New("the second consumer has applied nothing")
				}
				return nil
			})
			b.sendAndSee(model, 3000)
			second.Signal(leave)
			second.Wait()
		}
		b.send(model.changes(3000)...)
	})
}

func TestPostgresConsumerFrozenPastItsSession(t *testing.T) {
	for name, inTransaction := range map[string]bool{"inside a transaction": true, "before it begins": false} {
		t.Run(name, func(t *testing.T) {
			pgUnderFaults(t, rig.NewDatabase, func(b *pgBed, model *changeModel) {
				frozen := b.run()
				b.sendAndSee(model, 1000)
				b.WaitCommitted(b.topic, b.topic)
				release := b.stall(func() { b.send(model.changes(3000)...) })
				frozen.Freeze()
				if !inTransaction { // it will try its old batch again
					b.db.Exec(b.t, "select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and application_name = 'foz'")
				}
				release()

				second := b.run()
				b.send(model.changes(6000)...)
				b.want("select id, version from t order by id", model.table("")...)
				if inTransaction {
					second.WaitLog("its session has been ended")
				}
				frozen.Thaw()
				second.Stop()
				b.send(model.changes(100)...)
			})
		})
	}
}

func TestPostgresServerCrashes(t *testing.T) {
	own := func(t rig.Cleaner) *rig.Database {
		// Foz must not let this setting acknowledge what is not yet in the log.
		server := rig.NewServer(t, "fsync=off", "synchronous_commit=off", "wal_writer_delay=10s")
		t.Cleanup(server.Remove)
		return server.Database(t)
	}
	pgUnderFaults(t, own, func(b *pgBed, model *changeModel) {
		b.db.Exec(b.t, "checkpoint")
		foz := b.run("batching: {count: 500}")
		for range 2 {
			b.sendAndSee(model, 5000)
			b.db.Server.Crash(b.t)
			b.send(model.changes(1000)...)
			foz.WaitReady(http.StatusServiceUnavailable)
			b.db.Server.Start(b.t)
			b.db.WaitFor(b.t, "select 1", "1")
		}
		foz.WaitReady(http.StatusOK)
	})
}

// A session keeps this setting, as a demoted primary keeps its clients.
func TestPostgresLeavesAReadOnlySession(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	admin := b.db.Session(t)
	admin.Exec(t, "alter database "+b.db.Name+" set default_transaction_read_only = on")
	b.sendRows("sent", 1, 1)
	b.run("on_error: dlq", "dlq: dead").WaitLog("read-only transaction")
	admin.Exec(t, "alter database "+b.db.Name+" reset default_transaction_read_only")
	b.want("select * from t", "1|sent")
}

func TestPostgresCommitGetsNoAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		arrives bool
		fields  string
	}{"it arrived": {true, ""}, "it arrived, with no stored offsets": {true, "fence: false"}, "it did not": {false, ""}} {
		t.Run(name, func(t *testing.T) {
			pgUnderFaults(t, rig.NewDatabase, func(b *pgBed, model *changeModel) {
				proxy := pgCutCommits(b.t, b.db.Server.Address, c.arrives)
				foz := kafkaRun(b.t, b.Kafka, kafkaInput(b.topic), strings.Replace(b.output(c.fields), b.db.Server.Address, proxy, 1))
				for range 4 {
					b.sendAndSee(model, 500)
				}
				if foz.WaitLog("the connection to PostgreSQL was lost"); c.arrives {
					foz.WaitLog("The COMMIT that got no answer had succeeded")
				}
			})
		})
	}
}

func TestPostgresDeadlock(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "create table t (id int primary key, v text); insert into t values (1, 'old'), (2, 'old')")
	b.db.Exec(t, "alter database "+b.db.Name+" set deadlock_timeout = '2s'")
	other := b.db.Session(t)
	other.Exec(t, "begin; set local deadlock_timeout = '1h'; update t set v = 'other' where id = 2")
	b.send(pgEvent("u", "t", `{"id":1}`, `{"v":"new"}`), pgEvent("u", "t", `{"id":2}`, `{"v":"new"}`))
	foz := b.run("on_error: dlq", "dlq: dead", "batching: {count: 2, period: 1m}")
	b.waitBlocked(1)
	other.Exec(t, "update t set v = 'other' where id = 1; commit")
	b.want("select * from t order by id", "1|new", "2|new")
	if deadlocks := "select deadlocks > 0 from pg_stat_database where datname = current_database()"; foz.Stop() == 0 {
		b.db.WaitFor(t, deadlocks, "t")
	} else {
		t.Error("it did not stop cleanly")
	}
}

func TestPostgresTwoProcessesCreateTheSameTable(t *testing.T) {
	t.Parallel()
	first := pgNewBed(t, 1, "")
	second := pgNewBedIn(t, first.db, 1, "")
	gate := first.db.Session(t)
	gate.Exec(t, "select pg_advisory_lock(x'666f7a'::int)") // both find no table before either makes it
	for i, b := range []*pgBed{first, second} {
		b.send(rig.Record(fmt.Sprintf(`{"id":%d}`, i), fmt.Sprintf(`{"own_%d":true}`, i), "table", "fresh.t"))
		b.run("on_error: dlq", "dlq: dead", "fence: false")
	}
	first.waitBlocked(2)
	gate.Exec(t, "select pg_advisory_unlock_all()")
	first.WaitCommitted(first.topic, first.topic)
	second.want("select id, own_0, own_1 from fresh.t order by id", "0|t|<null>", "1|<null>|t")
}

func TestPostgresBehindATransactionPooler(t *testing.T) {
	pgUnderFaults(t, rig.NewDatabase, func(b *pgBed, model *changeModel) {
		output := strings.Replace(b.output(), b.db.Server.Address, pgBouncer(b.t, b.db.Server.Address), 1)
		foz := kafkaRun(b.t, b.Kafka, kafkaInput(b.topic), output)
		for _, n := range []int{1, 3, 100, 5000, 10, 5000} {
			b.sendAndSee(model, n)
		}
		if b.WaitCommitted(b.topic, b.topic); strings.Contains(foz.Log(), "SQLSTATE") {
			b.t.Error("a statement failed")
		}
	})
}
