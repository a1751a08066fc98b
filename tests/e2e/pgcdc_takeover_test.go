package e2e

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestPostgresCDCOutlivesDroppedConnections(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key); insert into t select generate_series(1, 1000)")
	proxy := b.proxy()
	foz := b.replicate("t")
	b.checkpointHas("streaming")

	// The server still has the old sessions, and with them the lock and the slot.
	proxy.Drop()
	proxy.Freeze(true)
	b.source.Exec(t, "delete from t where id > 500")
	foz.WaitReady(http.StatusServiceUnavailable)
	foz.WaitLog("dropped silently")
	proxy.Freeze(false)
	b.same("t")
	foz.WaitReady(http.StatusOK)

	proxy.Drop()
	b.source.Exec(t, "delete from t where id > 100")
	b.same("t")
	if strings.Contains(foz.Log(), "another Foz process") {
		t.Error("it takes its own old session for another process")
	}
}

func TestPostgresCDCWaitingForTheServerIsNoDroppedConnection(t *testing.T) {
	t.Parallel()
	b, _ := cdcOwnServer(t, cdcTwoTables)
	open := b.source.Session(t)
	open.Exec(t, "begin; insert into other values (1)")
	foz := b.print("t")
	b.source.WaitFor(t, "select now() - backend_start > '12 s' from pg_stat_activity where backend_type = 'walsender'", "t")
	open.Exec(t, "commit")
	cdcWant(t, foz, `r t {"id":0} {"id":0}`)
}

func TestPostgresCDCFrozenProcessIsReplaced(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key, v text)")
	first := b.print("t")
	first.WaitLog("The snapshot is read")
	b.confirmed()
	second := b.print("t")
	second.WaitLog("another Foz process is reading")

	// The server sends this to the frozen one too, which finds it in its socket once it runs again.
	first.Freeze()
	b.source.Exec(t, "insert into t values (1, 'old')")
	cdcEvents(t, second, 1)
	b.source.Exec(t, "update t set v = 'new'")
	cdcEvents(t, second, 2)
	first.Thaw()
	first.WaitReady(http.StatusServiceUnavailable, "another Foz process is reading")
	cdcWant(t, first)

	fnSucceeds(t, second.Stop())
	b.source.Exec(t, "delete from t")
	cdcWant(t, first, `d t {"id":1}`)
}

func TestPostgresCDCReplacedProcessRevokesItsChanges(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key, v text)")
	b.replica.Exec(t, "create table t (id int primary key, v text constraint blocks check (v <> 'old'))")
	proxy := b.proxy()
	first := b.replicate("t")
	b.checkpointHas("streaming")
	b.source.Exec(t, "insert into t values (1, 'old')")
	first.WaitReady(http.StatusServiceUnavailable, "blocks")

	proxy.Redirect(rig.FreeAddress(t))
	proxy.Cut()
	b.dsn = b.source.DSN
	second := b.print("t", "on_gap: skip")
	cdcEvents(t, second, 1)
	proxy.Redirect(b.source.Server.Address)
	first.WaitReady(http.StatusServiceUnavailable, "another Foz process is reading")
	rig.Eventually(t, func() error {
		if _, body := first.Get("/ready"); strings.Contains(body, "blocks") {
			return errors.New("it still retries a change that another process has sent")
		}
		return nil
	})
}

func TestPostgresCDCBlockedProcessKeepsItsSlot(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key, v text)")
	first := rig.Run(t, b.input("t", "max_buffered_bytes: 1MiB")+cdcHold("this.id == 1")+b.output())
	first.WaitLog("The snapshot is read")
	b.source.Exec(t, "insert into t select n, repeat('x', 300) from generate_series(1, 50000) n")
	second := b.print("t")
	second.WaitLog("another Foz process is reading")
	b.outlast(20, "select active_pid from pg_replication_slots where slot_name = '"+b.slot+"'")
	second.WaitReady(http.StatusServiceUnavailable, "another Foz process is reading")
	cdcWant(t, second)
}
