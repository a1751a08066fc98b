package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/warehouse"
)

func (b *cdcBed) insert(first, last int) {
	b.t.Helper()
	b.source.Exec(b.t, fmt.Sprintf("insert into t select id, 'sent' from generate_series(%d, %d) as id", first, last))
}

func TestARestoredReplicaIsReadAgainOrStopsPostgresCDC(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"postgres", "snowflake"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			b := cdcNewBed(t, pgPlain)
			sql, output := b.replica.Querier, b.output()
			if target == "snowflake" {
				sf := sfNewBed(t, warehouse.New(t), 1, pgPlain)
				sql, output = sf.sql, fmt.Sprintf("output: {snowflake: {%s, %s, %s}}", sf.Fields(), sf.secret, sfQuick)
			}
			run := func(fields ...string) *rig.Process { return rig.Run(t, b.input("t", fields...)+output) }
			b.insert(1, 100)
			foz := run()
			sql.WaitFor(t, countRows, "100")
			restore := backUp(t, sql)
			b.insert(101, 200)
			sql.WaitFor(t, countRows, "200")
			b.confirmed()

			b.source.Exec(t, "delete from t where id <= 10")
			sql.WaitFor(t, countRows, "190")
			restore()
			b.insert(201, 250)
			foz.WaitLog("has been re-read")
			sql.WaitFor(t, countRows, "240")
			restore = backUp(t, sql)
			b.insert(251, 260)
			sql.WaitFor(t, countRows, "250")
			b.confirmed()
			foz.Stop()

			restore()
			b.insert(261, 300)
			run("snapshot: false").StopsWith("holds less than it had stored", "To start over", "on_gap: skip")
			rig.Check(t, sql.Has(countRows, "240"))

			foz = run("on_gap: skip")
			sql.WaitFor(t, countRows, "280")
			foz.Stop()
			foz = run()
			b.insert(301, 301)
			sql.WaitFor(t, countRows, "281")
			stopsQuietly(t, foz)
		})
	}
}

func TestAReplicaThatIsRestoredWhileTheSourceIsIdleIsReadAgain(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, pgPlain)
	b.insert(1, 10)
	foz := b.replicate("t")
	b.same("t")
	restore := backUp(t, b.replica.Querier)
	b.insert(11, 20)
	b.source.Exec(t, "delete from t where id = 1")
	b.same("t")
	b.confirmed()
	restore()
	foz.WaitLog("Re-reading all tables", "holds less than it had stored")
	b.same("t")
}

func TestASlotFeedsOneReplica(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, pgPlain)
	b.insert(1, 10)
	foz := b.replicate("t")
	b.same("t")
	foz.Stop()
	b.insert(11, 20)

	second := *b
	second.replica = rig.NewDatabase(t)
	second.replicate("t").StopsWith("feeding another destination", "its own slot_name")
	b.print("t").StopsWith("feeding a database that this pipeline doesn't write to")
	foz = b.replicate("t")
	b.same("t")
	stopsQuietly(t, foz)
}

// The checkpoint goes back with the source, so only the replica can tell.
func TestASourceThatIsRestoredWhileFozIsDownStopsIt(t *testing.T) {
	t.Parallel()
	for name, filler := range map[string]int{"a shorter log": 0, "a longer log": 20_000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := rig.NewServer(t, "wal_level=logical", "fsync=off")
			t.Cleanup(server.Remove)
			b := cdcNewBedIn(t, server.Database(t), pgPlain+"; create table other (n int)")
			b.insert(1, 10)
			foz := b.replicate("t")
			b.same("t")
			foz.Stop()
			b.source.Exec(t, "checkpoint")
			restore := server.Copy(t)
			b.source = server.Open(t, b.source.Name)
			foz = b.replicate("t")
			b.insert(11, 2000)
			b.same("t")
			foz.Stop()

			restore()
			b.source = server.Open(t, b.source.Name)
			b.insert(3001, 3050)
			b.source.Exec(t, fmt.Sprintf("insert into other select generate_series(1, %d)", filler))
			for range 2 {
				b.replicate("t").StopsWith("that the source doesn't have", "To start over")
			}
			// It is accepted for good, though nothing is written meanwhile.
			foz = b.replicate("t", "on_gap: skip")
			foz.WaitLog("Skipped a gap")
			foz.WaitReady(http.StatusOK)
			foz.Stop()
			foz = b.replicate("t")
			b.insert(4002, 4002)
			b.replica.WaitFor(t, "select max(id) from t", "4002")
			stopsQuietly(t, foz)
		})
	}
}

func TestAFirstStartWantsTheTablesOfAnEarlierOneEmptied(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, pgPlain)
	b.insert(1, 10)
	foz := b.replicate("t")
	b.same("t")
	foz.Stop()
	b.source.WaitFor(t, fmt.Sprintf("select active from pg_replication_slots where slot_name = '%s'", b.slot), "f")
	b.source.Exec(t, fmt.Sprintf("select pg_drop_replication_slot('%s'); drop publication %[1]s; delete from t where id > 5", b.slot))

	b.replicate("t").StopsWith("has rows from an earlier checkpoint")
	b.replica.Exec(t, "truncate t")
	foz = b.replicate("t")
	b.same("t")
	stopsQuietly(t, foz)
}

func TestTablesThatDifferByCaseAreNotMerged(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, pgPlain+`; create table "T" (like t including all)`)
	b.insert(1, 10)
	foz := b.replicate(`t "T"`)
	b.same("t")
	foz.Stop() // the replica must remember whose table it is

	b.source.Exec(t, `truncate "T"; insert into "T" values (1, 'other')`)
	foz = b.replicate(`t "T"`)
	foz.WaitReady(http.StatusServiceUnavailable, "table public.T", "differs only by letter case")
	b.same("t")
	b.replica.Exec(t, `create table "T" (like t including all)`)
	b.same(`"T" t`)
	foz.WaitReady(http.StatusOK)
}

// Its checkpoint fails over with the source, and its output stores no positions.
func TestAPublisherThatMissedAFailoverGoesOnOnlyIfNothingCanBeLost(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t)
	b := cdcNewBedIn(t, cluster.Database(), cdcTwoTables)
	next := 0
	goesOn := func(fields ...string) *rig.Process {
		t.Helper()
		foz := b.print("t", fields...)
		foz.WaitReady(http.StatusOK)
		next++
		b.source.Exec(t, fmt.Sprintf("insert into t values (%d)", next))
		rig.Eventually(t, func() error {
			if !strings.Contains(foz.Stdout(), fmt.Sprintf(`c t {"id":%d}`, next)) {
				return errors.New("the row has not come")
			}
			return nil
		})
		cluster.SyncSlots()
		return foz
	}
	b.stop(goesOn())
	cluster.SyncSlots()
	cluster.FailOver()

	foz := goesOn()
	cluster.Pause()
	b.source.Exec(t, "insert into t values (-1)")
	b.confirmed()
	b.stop(foz)
	cluster.FailOver()
	for range 2 {
		b.print("t").StopsWith("history forked", "synchronized_standby_slots", "on_gap: skip")
	}

	b.source.Exec(t, "alter system set synchronized_standby_slots = 'standby'")
	b.source.WaitFor(t, "select pg_reload_conf(), current_setting('synchronized_standby_slots')", "t|standby")
	goesOn("on_gap: skip").Kill()
	cluster.SyncSlots()
	cluster.FailOver()
	stopsQuietly(t, goesOn())
}
