package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/warehouse"
)

func TestSnowflakeBatchCostsFewStatementsAndIdlenessNone(t *testing.T) {
	t.Parallel()
	b, model := sfNewBed(t, warehouse.NewStandIn(t), 3, ""), newChangeModel()
	b.on(rig.FakeKafka(t), 3)
	b.send(model.changes(3000)...)
	b.run("batching: {count: 3000}")
	b.verbs()

	b.send(model.changes(3000)...)
	if got := b.verbs(); got != "put begin copy merge merge describe select commit" {
		t.Errorf("a batch ran %s", got)
	}
	b.want("select id, version from t order by id", model.table("")...)
	// The input reads its offsets before each look at the destination, and b.want has stopped reading them.
	var looks atomic.Int32
	b.Fake.ControlKey(kmsg.OffsetFetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.Fake.KeepControl()
		looks.Add(1)
		return nil, nil, false
	})
	rig.Eventually(t, func() error {
		if looks.Load() < 2 {
			return errors.New("the input has not yet had a whole look")
		}
		return nil
	})
	if got := b.verbs(); got != "" {
		t.Errorf("an idle pipeline ran %s", got)
	}
}

func TestSnowflakeTablesOfABatchCommitTogetherAfterItsDDL(t *testing.T) {
	t.Parallel()
	b := sfStandInBed(t)
	b.sendRows("sent", 1)
	b.send(pgEvent("c", "fresh", `{"id":1}`, `{}`), pgEvent("c", "t", `{"id":2}`, `{"extra":true}`))
	const counts = `select (select count(*) from t), (select count(*) from fresh), count(*) from _foz_positions where "OFFSET" >= 0`
	b.once("commit", func(run func() warehouse.Reply) warehouse.Reply {
		if err := b.Has(counts, "0|0|0"); err != nil {
			t.Error(err)
		}
		return run()
	})
	b.run("batching: {count: 3}")
	b.want(counts, "2|1|1")
	if _, got, _ := strings.Cut(b.verbs(), " put "); got != "begin copy merge merge merge describe select describe select commit" {
		t.Errorf("after PUT it ran %s", got)
	}
}

func TestSnowflakeBadRowsCostNoTransactions(t *testing.T) {
	t.Parallel()
	b := sfStandInBed(t)
	var events []*kgo.Record
	for i := range 100 {
		events = append(events, pgEvent("c", "t", fmt.Sprintf(`{"id":%g}`, float64(i)/2), `{}`))
	}
	b.send(events...)
	b.run("on_error: dlq", "dlq: dead", "batching: {count: 100}")
	b.want("select count(*), max(id) from t", "50|49")
	if got := b.verbs(); strings.Count(got, "commit") != 1 || strings.Count(got, "describe") != 3 { // the positions table, and t before and after
		t.Errorf("it ran %s", got)
	}
	b.wantDead(50)
}

func TestSnowflakeNoticesAlteredTables(t *testing.T) {
	t.Parallel()
	b := sfNewBed(t, warehouse.New(t), 1, pgPlain)
	b.run(sfQuick, "on_error: dlq", "dlq: dead")
	for i, change := range []string{"select 1", "alter table t drop column v", "create or replace table t (id text, v text)"} {
		b.Exec(t, change)
		b.sendRows("sent", i)
		b.want("select count(*) from t where v = 'sent' and id::int = "+fmt.Sprint(i), "1")
	}
	b.wantDead(0)
}

func TestSnowflakeBlocksAtATypeThatItCannotWrite(t *testing.T) {
	t.Parallel()
	b := sfNewBed(t, warehouse.New(t), 1, "create table t (id int primary key, v geography)")
	b.sendRows("sent", 1)
	b.run(sfQuick, "on_error: dlq", "dlq: dead").WaitReady(http.StatusServiceUnavailable, "table public.t", "column V (GEOGRAPHY) has a type that Foz can't write")
	b.wantDead(0)
}

func TestSnowflakeLeavesNoFileBehind(t *testing.T) {
	t.Parallel()
	b, dir := sfNewBed(t, warehouse.New(t), 1, pgPlain), t.TempDir()+"/it's a folder"
	rig.Check(t, os.Mkdir(dir, 0o700))
	rig.Run(t, fmt.Sprintf("input: {generate: {count: 1, mapping: 'root.id = 1'}}\noutput: {snowflake: {%s, %s, table: t}}", b.Fields(), b.secret), "TMPDIR="+dir).Wait()
	rig.Check(t, b.Has("select id from t", "1"))
	_ = os.Remove(fmt.Sprint(dir, "/foz-", os.Getuid())) // it is for the sockets of all pipelines, and goes only if it is empty
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

// These use the default period, which is longer than a test's patience.
func TestSnowflakeOpenBatchIsWrittenWhenWaitingIsNoUse(t *testing.T) {
	t.Parallel()
	t.Run("at shutdown", func(t *testing.T) {
		t.Parallel()
		b := sfStandInBed(t)
		b.sendRows("sent", 1)
		foz := b.run()
		rig.Eventually(t, func() error {
			if pgMetric(foz, "input_received") == 0 {
				return fmt.Errorf("nothing is read")
			}
			return nil
		})
		if status := foz.Stop(); status != 0 {
			t.Errorf("the exit status is %d", status)
		}
		b.want("select id from t", "1")
	})
	t.Run("the input is full", func(t *testing.T) {
		t.Parallel()
		b := sfStandInBed(t)
		for id := range 8 {
			b.sendRows(strings.Repeat("x", 300_000), id)
		}
		kafkaRun(t, b.Kafka, kafkaInput(b.topic, "max_buffered_bytes: 1MiB"), b.output())
		b.WaitFor(t, "select count(*) > 0 from t", "t")
	})
	t.Run("a caller waits", func(t *testing.T) {
		t.Parallel()
		b := sfStandInBed(t)
		foz := kafkaRun(t, b.Kafka, "input: {http_server: {timeout: 1m}}", b.output("table: t"))
		foz.WaitReady(http.StatusOK)
		reply, err := http.Post("http://"+foz.Address+"/post", "application/json", strings.NewReader(`{"id":1}`))
		rig.Check(t, err)
		if _ = reply.Body.Close(); reply.StatusCode != http.StatusOK {
			t.Errorf("the caller got %s", reply.Status)
		}
		rig.Check(t, b.Has("select id from t", "1"))
	})
	t.Run("its partition goes to another consumer", func(t *testing.T) {
		t.Parallel()
		b, model := sfNewBed(t, warehouse.NewStandIn(t), 2, pgVersions), newChangeModel()
		b.send(model.changes(100)...)
		first := b.run()
		rig.Eventually(t, func() error {
			if pgMetric(first, "input_received") < 100 {
				return fmt.Errorf("not all is read")
			}
			return nil
		})
		b.run()
		b.want("select id, version from t order by id", model.table("")...)
	})
}
