package e2e

import (
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

const (
	cdcTwoTables = "create table t (id int primary key); create table other (id int); insert into t values (0)"
	// cdcNoise advances the WAL with changes that are not published.
	cdcNoise = "insert into other select generate_series(1, 100000)"
)

// premake makes the publication and the slot as an administrator might.
func (b *cdcBed) premake(slotOptions string) {
	b.t.Helper()
	b.source.Exec(b.t, "create publication "+b.slot+" for table t with (publish_via_partition_root = true)")
	b.source.Exec(b.t, "select pg_create_logical_replication_slot('"+b.slot+"', 'pgoutput'"+slotOptions+")")
}

func TestPostgresCDCFailover(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t)
	b := cdcNewBedIn(t, cluster.Database(), cdcTwoTables)
	b.premake(", failover => true")
	foz := b.replicate("t")
	lag := func(sql string) {
		b.same("t")
		cluster.SyncSlots()
		cluster.Pause()
		b.source.Exec(t, sql)
		b.confirmed()
	}
	// The SQL comes right after the fork, as making the next standby advances the WAL.
	failOver := func(sql string) {
		cluster.FailOver(func(promoted *rig.Server) { promoted.Open(t, b.source.Name).Exec(t, sql) })
	}

	// The standby lacks only what was never sent.
	lag(cdcNoise)
	failOver("insert into t select generate_series(1, 50)")
	b.same("t")
	foz.WaitLog("no change past that was sent")
	foz.WaitReady(http.StatusOK)

	// The same, for a process that has only the checkpoint to go by.
	lag(cdcNoise)
	foz.Kill()
	failOver("insert into t select generate_series(51, 100)")
	foz = b.replicate("t")

	// The new primary's log has outgrown the old one's by the time that Foz sees it.
	lag("insert into t values (-1)")
	b.same("t")
	failOver(cdcNoise)
	cdcStops(t, foz, "history forked", "(timeline 3, now 4)", "the destination has changes that the source has lost")
	foz = b.replicate("t")
	cdcStops(t, foz, "history forked")

	b.applyAdvice(foz, "To start over")
	b.replica.Exec(t, "truncate t")
	b.replicate("t")
	b.same("t")
}

func TestPostgresCDCLossInAFailoverStopsTheProcessThatTookOver(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t)
	b := cdcNewBedIn(t, cluster.Database(), cdcTwoTables)
	b.premake(", failover => true")
	first := b.print("t")
	b.checkpointHas("streaming")
	second := b.print("t")
	cluster.SyncSlots()
	cluster.Pause()
	b.source.Exec(t, "insert into t values (1)")
	cdcEvents(t, first, 2)

	first.Freeze()
	cluster.FailOver()
	second.WaitLog("Reading slot")
	first.Thaw()
	cdcStops(t, first, "history forked")
	cdcStops(t, second, "history forked")
}

// A checkpoint is written after the LSN that it names, so a standby can have the slot's place and lack the checkpoint.
func TestPostgresCDCSyncedSlotAheadOfTheCheckpoint(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t)
	b, moved := cdcNewBedIn(t, cluster.Database(), cdcTwoTables), cdcNewBedIn(t, cluster.Database(), cdcTwoTables)
	foz, other := b.replicate("t"), moved.replicate("t")
	b.checkpointHas("streaming")
	moved.checkpointHas("streaming")
	cluster.SyncSlots()
	earlier := b.source.Exec(t, "select quote_literal(obj_description(oid, 'pg_publication')) from pg_publication")[0]
	b.source.Exec(t, "insert into t values (1)")
	b.confirmed()
	b.stop(foz)
	b.source.Exec(t, "comment on publication "+b.slot+" is "+earlier+"; insert into t values (2)")

	// A failover must not hide that someone else has moved a slot.
	moved.stop(other)
	moved.source.Exec(t, "insert into t values (1)")
	moved.source.Exec(t, "select pg_replication_slot_advance('"+moved.slot+"', pg_current_wal_lsn())")

	cluster.SyncSlots()
	cluster.FailOver()
	foz = b.replicate("t")
	b.same("t")
	foz.WaitReady(http.StatusOK)
	moved.replicate("t").WaitLog("past the checkpoint", "Taking a new snapshot")
	moved.same("t")
}

func TestPostgresCDCSlotsAreSyncedToStandbys(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t)
	made, found := cdcNewBedIn(t, cluster.Database(), cdcTwoTables), cdcNewBedIn(t, cluster.Database(), cdcTwoTables)
	found.premake("")
	for _, b := range []*cdcBed{made, found} {
		b.replicate("t")
		b.same("t")
		rig.Check(t, b.source.Has("select failover from pg_replication_slots where slot_name = '"+b.slot+"'", "t"))
	}
}

func TestPostgresCDCSourceIsRestored(t *testing.T) {
	t.Parallel()
	b, proxy := cdcOwnServer(t, cdcTwoTables)
	foz := b.print("t")
	b.checkpointHas("streaming")
	restore := b.source.Server.Copy(t)
	// Foz sees the server again only once its log is as long as it was.
	putBack := func(sql string) {
		b.confirmed()
		proxy.Redirect(rig.FreeAddress(t))
		restore()
		b.source.WaitFor(t, "select 1", "1")
		b.source.Exec(t, sql)
		b.source.Exec(t, cdcNoise+"; "+cdcNoise)
		proxy.Redirect(b.source.Server.Address)
	}

	b.source.WaitFor(t, "select 1", "1")
	b.source.Exec(t, cdcNoise)
	putBack("insert into t values (1)")
	cdcWant(t, foz, `r t {"id":0} {"id":0}`, `c t {"id":1} {"id":1}`)

	putBack("insert into t values (2)")
	cdcStops(t, foz, "has gone back to an earlier state", "To start over")
	cdcWant(t, foz, `r t {"id":0} {"id":0}`, `c t {"id":1} {"id":1}`)
	cdcStops(t, b.print("t"), "has gone back to an earlier state")
}

func TestPostgresCDCCrashWithChangesInFlightIsNoLoss(t *testing.T) {
	t.Parallel()
	b, _ := cdcOwnServer(t, cdcTwoTables)
	foz := rig.Run(t, b.input("t", "max_batch_count: 1")+cdcHold("this.id == 2")+b.output())
	b.checkpointHas("streaming")
	b.source.Exec(t, "insert into t values (1), (2)")
	b.replica.WaitFor(t, "select count(*) from _foz_positions_staged", "1")
	b.source.Server.Crash(t)
	foz.WaitReady(http.StatusServiceUnavailable)
	b.source.Server.Start(t)
	foz.WaitReady(http.StatusOK)
}

func TestPostgresCDCAnotherServerStopsIt(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, cdcTwoTables)
	b.prepare("t")
	checkpoint := b.source.Exec(t, "select quote_literal(obj_description(oid, 'pg_publication')) from pg_publication")[0]

	// A dump has the publication and its comment, and someone has made the slot again.
	moved, _ := cdcOwnServer(t, cdcTwoTables)
	moved.premake("")
	moved.source.Exec(t, "comment on publication "+moved.slot+" is "+checkpoint)
	cdcStops(t, moved.print("t"), "its system identifier is", "To start over")
}

func TestPostgresCDCSlotMovedBySomeoneElseStopsIt(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]func(b *cdcBed){
		"re-created": func(b *cdcBed) {
			b.source.Exec(b.t, "select pg_drop_replication_slot('"+b.slot+"')")
			b.source.Exec(b.t, "select pg_create_logical_replication_slot('"+b.slot+"', 'pgoutput')")
		},
		"advanced": func(b *cdcBed) {
			b.source.Exec(b.t, "select pg_replication_slot_advance('"+b.slot+"', pg_current_wal_lsn())")
		},
		"read": func(b *cdcBed) {
			rig.Check(b.t, exec.Command(rig.PostgresProgram(b.t, "pg_recvlogical"), "--start", "--no-loop", "--dbname="+b.dsn, "--slot="+b.slot, "--file=-",
				"--option=proto_version=1", "--option=publication_names="+b.slot, "--endpos="+b.source.Exec(b.t, "select pg_current_wal_lsn()")[0]).Run())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := cdcNewBed(t, cdcTwoTables)
			foz := b.print("t")
			b.checkpointHas("streaming")
			b.stop(foz)
			b.source.Exec(t, "insert into t values (1)")
			move(b)
			foz = b.print("t")
			cdcStops(t, foz, "past the checkpoint", "To start over")
			cdcWant(t, foz)

			b.source.Exec(t, cdcGoOn(foz))
			cdcWant(t, b.print("t"), `r t {"id":0} {"id":0}`, `r t {"id":1} {"id":1}`)
		})
	}
}

// cdcGoOn is the SQL with which Foz says that it would go on in spite of a gap.
func cdcGoOn(foz *rig.Process) string {
	line := strings.ReplaceAll(foz.WaitLog("To continue"), `\"`, `"`)
	return regexp.MustCompile("To continue.*?`(.*?)`").FindStringSubmatch(line)[1]
}

func TestPostgresCDCLeavesAnIdleServerIdle(t *testing.T) {
	t.Parallel()
	b, _ := cdcOwnServer(t, cdcTwoTables)
	b.print("t")
	b.print("t", "slot_name: second").WaitLog("The snapshot is read")
	b.source.Exec(t, cdcNoise)
	b.confirmed()
	b.outlast(8, "select txid_current_snapshot()")
}

func TestPostgresCDCConfirmsCommitsThatWaitForIt(t *testing.T) {
	t.Parallel()
	b, _ := cdcOwnServer(t, cdcTwoTables)
	b.print("t").WaitLog("The snapshot is read")
	b.source.Exec(t, "alter system set synchronous_standby_names = '*'")
	b.source.WaitFor(t, "select pg_reload_conf(), sync_state from pg_stat_replication", "t|sync")
	b.source.Exec(t, "insert into other values (1)")
	b.source.Exec(t, "insert into other values (2)")
	rig.Check(t, b.source.Session(t).Has("select count(*) from other", "2"))
}

func TestPostgresCDCNarrowedPublicationIsSnapshottedAgain(t *testing.T) {
	t.Parallel()
	const setup = `create table t (id int primary key, v text) partition by range (id); create table part partition of t default;
insert into t values (1, 'a'), (2, 'b'), (3, 'c')`
	for name, c := range map[string]struct{ narrow, widen string }{
		"publish":     {"set (publish = 'insert')", "set (publish = 'insert, update, delete, truncate')"},
		"via root":    {"set (publish_via_partition_root = false)", "set (publish_via_partition_root = true)"},
		"row filter":  {"set table t where (id > 100)", "set table t"},
		"column list": {"set table t (id)", "set table t"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := cdcNewBed(t, setup)
			unseen := func(changes string) {
				b.source.Exec(t, "alter publication "+b.slot+" "+c.narrow+"; "+changes+"; alter publication "+b.slot+" "+c.widen)
			}
			foz := b.replicate("t")
			b.checkpointHas("streaming")
			unseen("delete from t where id = 1; update t set v = 'B' where id = 2")
			b.same("t")
			foz.WaitReady(http.StatusOK)

			b.stop(foz)
			unseen("delete from t where id = 2; update t set v = 'C'")
			foz = b.replicate("t")
			b.same("t")

			b.source.Exec(t, "alter publication "+b.slot+" "+c.narrow+"; insert into t values (4, 'd'); delete from t where id = 3")
			foz.WaitReady(http.StatusServiceUnavailable, "would leave out changes")
			b.applyAdvice(foz, "would leave out changes")
			b.same("t")
		})
	}
}

func TestPostgresCDCStopsWhereASnapshotCannotMakeUp(t *testing.T) {
	t.Parallel()
	for _, field := range []string{"snapshot: false", "truncates: skip"} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			b := cdcNewBed(t, cdcTwoTables)
			foz := b.replicate("t", field)
			b.checkpointHas("streaming")
			b.source.Exec(t, "insert into t values (1)")
			b.replica.WaitFor(t, "select max(id) from t", "1")
			b.source.Exec(t, "alter publication "+b.slot+" set table t where (id < 0); delete from t where id = 1; alter publication "+b.slot+" set table t")
			cdcStops(t, foz, "table public.t may lack changes")
			cdcStops(t, b.replicate("t", field), "table public.t may lack changes")
			b.replicate("t")
			b.same("t")
		})
	}
}

func TestPostgresCDCRoutineWorkIsNoGap(t *testing.T) {
	t.Parallel()
	owner := rig.Name("owner")
	b := cdcNewBed(t, cdcTwoTables+"; create role "+owner)
	b.prepare("t")
	b.source.Exec(t, "vacuum (full, freeze) pg_publication, pg_publication_rel, t")
	b.source.Exec(t, "insert into t values (1)")
	foz := b.print("t")
	cdcWant(t, foz, `c t {"id":1} {"id":1}`)
	b.stop(foz)
	b.source.Exec(t, "alter publication "+b.slot+" owner to "+owner+"; insert into t values (2)")
	cdcWant(t, b.print("t"), `c t {"id":2} {"id":2}`)
}

func TestPostgresCDCUnloggedPartitionIsSnapshottedAgain(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, `create table plain (id int primary key);
create table t (id int primary key) partition by range (id); create table part partition of t default; insert into t values (1)`)
	foz := b.replicate("t plain")
	b.checkpointHas("streaming")
	if _, err := b.source.Try("alter table plain set unlogged"); err == nil {
		t.Error("the server lets a published table become unlogged")
	}
	b.source.Exec(t, "alter table part set unlogged; update t set id = 2")
	foz.WaitReady(http.StatusServiceUnavailable, "public.part is unlogged")
	b.applyAdvice(foz, "public.part is unlogged")
	b.same("t")
}
