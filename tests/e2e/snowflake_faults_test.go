package e2e

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/warehouse"
)

// sfUnderFaults watches that no row goes back, and in the end compares the table with the model.
func sfUnderFaults(t *testing.T, newDatabase func(testing.TB) *warehouse.Database, test func(*sfBed, *changeModel)) {
	t.Parallel()
	b, model := sfNewBed(t, newDatabase(t), 3, pgVersions), newChangeModel()
	var watcher sync.WaitGroup
	t.Cleanup(watcher.Wait)
	watcher.Go(func() { watchVersions(t, b.Querier, 200*time.Millisecond) })
	test(b, model)
	b.want("select id, version from t order by id", model.table("")...)
	b.wantDead(0)
}

func TestSnowflakeKilled(t *testing.T) {
	sfUnderFaults(t, warehouse.New, func(b *sfBed, model *changeModel) {
		start := func() *rig.Process {
			return kafkaRun(t, b.Kafka, kafkaInput(b.topic, "instance_id: only", "max_batch_count: 100"), b.output("batching: {count: 500, period: 25ms}"))
		}
		for range 4 {
			foz := start()
			b.sendAndSee(model, 3000)
			foz.Kill()
			b.FreeLocks()
		}
		if b.Committed(b.topic, b.topic) == model.version {
			t.Fatal("no kill came in mid-stream")
		}
		start()
	})
}

// The statements of a batch, by how they start.
var sfSteps = []string{"put", "begin", "copy", `merge into "PUBLIC"."T"`, `merge into "PUBLIC"."_FOZ`, "commit"}

func TestSnowflakeKilledAfterEachStatement(t *testing.T) {
	sfUnderFaults(t, warehouse.NewStandIn, func(b *sfBed, model *changeModel) {
		start := func() *rig.Process {
			return kafkaRun(t, b.Kafka, kafkaInput(b.topic, "instance_id: only"), b.output(sfQuick))
		}
		for _, step := range sfSteps {
			foz := start()
			killed := b.once(step, func(run func() warehouse.Reply) warehouse.Reply {
				defer foz.Kill()
				return run()
			})
			b.send(model.changes(300)...)
			b.await(killed)
			b.FreeLocks()
		}
		start().WaitLog("Skipped", "applied before")
	})
}

func TestSnowflakeFaultAtEachStatement(t *testing.T) {
	type fault func(b *sfBed, run func() warehouse.Reply) warehouse.Reply
	for name, do := range map[string]fault{
		"its answer is lost": func(_ *sfBed, run func() warehouse.Reply) warehouse.Reply {
			run()
			return warehouse.Reply{}
		},
		"it ran and reports an error": func(_ *sfBed, run func() warehouse.Reply) warehouse.Reply {
			run()
			return warehouse.Refusal("000603", "XX000", "SQL execution internal error")
		},
		"the session ends": func(b *sfBed, run func() warehouse.Reply) warehouse.Reply {
			b.StandIn.EndSessions()
			return run()
		},
		"the token expires": func(b *sfBed, run func() warehouse.Reply) warehouse.Reply {
			defer b.StandIn.ExpireTokens()
			return run()
		},
	} {
		t.Run(name, func(t *testing.T) {
			sfUnderFaults(t, warehouse.NewStandIn, func(b *sfBed, model *changeModel) {
				b.run(sfQuick, "on_error: dlq", "dlq: dead")
				for _, step := range sfSteps {
					failed := b.once(step, func(run func() warehouse.Reply) warehouse.Reply { return do(b, run) })
					b.send(model.changes(300)...)
					b.await(failed)
					b.want("select id, version from t order by id", model.table("")...)
				}
			})
		})
	}
}

// Snowflake aborts a transaction that is idle and in another's way, and its session goes on.
func TestSnowflakeTransactionIsAbortedInSilence(t *testing.T) {
	sfUnderFaults(t, warehouse.NewStandIn, func(b *sfBed, model *changeModel) {
		b.run(sfQuick, "on_error: dlq", "dlq: dead")
		for _, step := range sfSteps[3:5] {
			aborted := b.once(step, func(run func() warehouse.Reply) warehouse.Reply {
				b.StandIn.AbortTransactions()
				return run()
			})
			b.send(model.changes(300)...)
			b.await(aborted)
			b.want("select id, version from t order by id", model.table("")...)
		}
	})
}

func TestSnowflakeConsumersJoinAndLeave(t *testing.T) {
	sfUnderFaults(t, warehouse.New, func(b *sfBed, model *changeModel) {
		b.run(sfQuick)
		b.sendAndSee(model, 1000)
		second := b.run(sfQuick)
		rig.Eventually(t, func() error {
			if b.sendAndSee(model, 300); pgMetric(second, "foz_rows_applied") == 0 {
				return errors.New("the second consumer has applied nothing")
			}
			return nil
		})
		b.sendAndSee(model, 1000)
		second.Stop()
		b.send(model.changes(1000)...)
	})
}

func TestSnowflakeConsumerFrozenPastItsSession(t *testing.T) {
	sfUnderFaults(t, warehouse.NewStandIn, func(b *sfBed, model *changeModel) {
		frozen := b.run(sfQuick)
		b.sendAndSee(model, 1000)
		b.WaitCommitted(b.topic, b.topic)
		stopped := b.once("copy", func(run func() warehouse.Reply) warehouse.Reply {
			frozen.Freeze()
			return run()
		})
		b.send(model.changes(1000)...)
		b.await(stopped)

		second := b.run(sfQuick)
		b.send(model.changes(3000)...)
		b.want("select id, version from t order by id", model.table("")...)
		second.Stop()
		undone := b.once("rollback", func(run func() warehouse.Reply) warehouse.Reply { return run() })
		frozen.Thaw()
		b.await(undone)
		b.send(model.changes(100)...)
	})
}

func TestSnowflakeOutagesAreNeverDeadLettered(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step   string
		answer func(run func() warehouse.Reply) warehouse.Reply
		want   string
	}{
		"COPY loads too few": {"copy", func(run func() warehouse.Reply) warehouse.Reply {
			reply := run()
			reply.Data = bytes.ReplaceAll(reply.Data, []byte(`"4"`), []byte(`"3"`))
			return reply
		}, "COPY loaded 3 rows of the 4 that were sent"},
		"COPY finds no file": {"copy", func(func() warehouse.Reply) warehouse.Reply {
			return warehouse.Refusal("100112", "22000", "Remote file was not found")
		}, "Remote file was not found"},
		"no privilege": {"merge", func(func() warehouse.Reply) warehouse.Reply {
			return warehouse.Refusal("003001", "42501", "Insufficient privileges to operate on table 'T'")
		}, "table PUBLIC.T: 003001 (42501): Insufficient privileges"},
		"a statement that doesn't compile": {"merge", func(func() warehouse.Reply) warehouse.Reply {
			return warehouse.Refusal("002023", "22000", "Expression type does not match column data type")
		}, "Expression type does not match"},
		"no warehouse": {"select", func(func() warehouse.Reply) warehouse.Reply {
			return warehouse.Refusal("000606", "57P03", "No active warehouse selected in the current session.")
		}, "No active warehouse"},
		"an outage": {"", func(func() warehouse.Reply) warehouse.Reply { return warehouse.Reply{} }, "503"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := sfStandInBed(t)
			b.StandIn.Intercept(func(sql string, run func() warehouse.Reply) warehouse.Reply {
				if strings.HasPrefix(sql, c.step) {
					return c.answer(run)
				}
				return run()
			})
			b.sendRows("sent", 1)
			foz := b.run(sfQuick, "on_error: dlq", "dlq: dead")
			foz.WaitReady(http.StatusServiceUnavailable, c.want)
			rig.Check(t, b.Has("select * from t"))
			b.StandIn.Intercept(nil)
			b.want("select * from t", "1|sent")
			b.wantDead(0)
		})
	}
}

func TestSnowflakeStatementThatHangsIsGivenUp(t *testing.T) {
	t.Parallel()
	b := sfStandInBed(t)
	b.once("merge", func(run func() warehouse.Reply) warehouse.Reply {
		defer func() { <-t.Context().Done() }()
		return run()
	})
	b.sendRows("sent", 1)
	b.run(sfQuick, "timeout: 3s").WaitLog("did not finish within the timeout of 3s")
	b.want("select * from t", "1|sent")
}

func TestSnowflakeIsGivenItsIDOnceItCanBeWritten(t *testing.T) {
	t.Parallel()
	b := sfNewBed(t, warehouse.NewStandIn(t), 1, pgPlain)
	b.once("merge", func(func() warehouse.Reply) warehouse.Reply {
		return warehouse.Refusal("003001", "42501", "Insufficient privileges")
	})
	b.sendRows("sent", 1)
	b.run(sfQuick).WaitLog("writing the positions table", "Insufficient privileges")
	b.want(`select (select count(*) from t), count(*) from _foz_positions where "OUTPUT" = '#id'`, "1|1")
}
