package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

const pgFamily = "create table parent (id int primary key, code text unique); create table child (id int primary key, parent int references parent)"

// pgTwoTopics reads b.topic and another topic in one group.
func pgTwoTopics(b *pgBed, fields ...string) (foz *rig.Process, other string) {
	other = b.Topic(1)
	return kafkaRun(b.t, b.Kafka, "logger: {level: debug}", strings.Replace(kafkaInput(b.topic), "topics: [", "topics: ["+other+", ", 1), b.output(fields...)), other
}

func TestPostgresRowWaitsForAnotherPartition(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ table, row, op, freeing string }{
		"a child before its parent": {"child", `{"id":2,"parent":1}`, "c", `{"id":1}`},
		"a value not yet freed":     {"parent", `{"id":2,"code":"taken"}`, "u", `{"id":9,"code":"other"}`},
		"a row not yet deleted":     {"parent", `{"id":2,"code":"taken"}`, "d", `{"id":9}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := pgNewBed(t, 1, pgFamily+"; insert into parent values (9, 'taken')")
			b.send(pgEvent("c", "child", "", `{"id":1}`), pgEvent("c", c.table, "", c.row), pgEvent("c", "child", "", `{"id":3}`))
			foz, other := pgTwoTopics(b, "on_error: dlq", "dlq: dead", "constraint_wait: 1h")
			foz.WaitLog("offset 1 waits for other partitions")

			b.Produce(other, pgEvent("c", "child", "", `{"id":4}`))
			b.WaitCommitted(b.topic, other)
			rig.Check(t, b.db.Has("select id from child order by id", "1", "4"))
			if n := b.Committed(b.topic, b.topic); n > 1 {
				t.Errorf("%d records are committed while the second waits", n)
			}

			b.Produce(other, pgEvent(c.op, "parent", "", c.freeing))
			b.want("select id from "+c.table+" where id = 2 union all select id from child where id = 3", "2", "3")
		})
	}
}

func TestPostgresOrphanFollowsOnErrorAfterItsWait(t *testing.T) {
	t.Parallel()
	orphan := func(t *testing.T) *pgBed {
		t.Parallel()
		b := pgNewBed(t, 1, pgFamily)
		b.send(pgEvent("c", "child", "", `{"id":1,"parent":1}`), pgEvent("c", "child", "", `{"id":2}`))
		return b
	}
	for _, wait := range []string{"0s", "1s"} {
		t.Run("dlq after "+wait, func(t *testing.T) {
			b := orphan(t)
			b.run("on_error: dlq", "dlq: dead", "constraint_wait: "+wait)
			b.want("select id from child", "2")
			if dead := b.Read(b.dead, 1); len(dead) != 1 || !strings.Contains(fmt.Sprint(kafkaHeaders(dead[0])), "child_parent_fkey") {
				t.Errorf("the dead letters are %q", kafkaValues(dead))
			}
		})
	}
	t.Run("retry", func(t *testing.T) {
		b := orphan(t)
		foz, other := pgTwoTopics(b, "constraint_wait: 1s")
		foz.WaitReady(http.StatusServiceUnavailable, "offset 0", "child_parent_fkey")
		b.Produce(other, pgEvent("c", "parent", "", `{"id":1}`))
		b.want("select id from child order by id", "1", "2")
		foz.WaitReady(http.StatusOK)
	})
	t.Run("a restart meanwhile", func(t *testing.T) {
		b := orphan(t)
		foz, _ := pgTwoTopics(b)
		foz.WaitLog("waits for other partitions")
		foz.Stop()
		b.db.Exec(t, "insert into parent values (1)")
		b.run()
		b.want("select id from child order by id", "1", "2")
	})
	t.Run("the replica role", func(t *testing.T) {
		b := orphan(t)
		b.run("session_replication_role: replica")
		b.want("select id from child order by id", "1", "2")
	})
}

// Each parent follows its children in one partition, as in the source's transactions.
func TestPostgresDeferredConstraintsSpanBatches(t *testing.T) {
	t.Parallel()
	deferred := strings.Replace(pgFamily, "references parent", "references parent deferrable initially deferred", 1)
	family := func(parent, children int) (events []*kgo.Record) {
		for i := range children {
			events = append(events, pgEvent("c", "child", "", fmt.Sprintf(`{"id":%d,"parent":%d}`, parent*10_000+i, parent)))
		}
		return append(events, pgEvent("c", "parent", "", fmt.Sprintf(`{"id":%d}`, parent)))
	}
	for _, count := range []string{"7", "500", "10000"} {
		t.Run("batches of "+count, func(t *testing.T) {
			t.Parallel()
			b := pgNewBed(t, 1, deferred)
			orphan := family(9, 1)[:1]
			b.send(slices.Concat(family(1, 100), family(2, 1200), orphan, family(3, 100), family(4, 3))...)
			kafkaRun(t, b.Kafka, kafkaInput(b.topic, "max_batch_count: "+count),
				b.output("on_error: dlq", "dlq: dead", "constraint_wait: 3s", "batching: {count: "+count+"}"))
			b.want("select count(*) from child group by parent order by parent", "100", "1200", "100", "3")
			kafkaEqual(t, kafkaValues(b.Read(b.dead, 1)), string(orphan[0].Value))
		})
	}
	t.Run("the parent comes late, beside another partition's orphan", func(t *testing.T) {
		t.Parallel()
		b := pgNewBed(t, 1, deferred)
		events := family(1, 100)
		b.send(events[:100]...)
		foz, other := pgTwoTopics(b, "constraint_wait: 1s")
		b.Produce(other, family(9, 1)[0])
		foz.WaitReady(http.StatusServiceUnavailable, b.topic, other, "child_parent_fkey")
		b.send(events[100])
		b.want("select count(*) from child", "100")
	})
}

// The source made each family in a valid order, but its rows are spread by key.
func TestPostgresFamiliesAcrossPartitions(t *testing.T) {
	t.Parallel()
	const families = 2000
	b := pgNewBed(t, 6, pgFamily+"; alter table child add check (id <> 5000)")
	event := func(op, table string, id int, value string) *kgo.Record {
		return pgEvent(op, table, fmt.Sprintf(`{"id":%d}`, id), value)
	}
	var made, removed []*kgo.Record
	for id := range families {
		row := fmt.Sprintf(`{"parent":%d}`, id)
		made = append(made, event("c", "parent", id, `{}`), event("c", "child", families+id, row), event("c", "child", 2*families+id, row))
		removed = append(removed, event("d", "child", families+id, ""), event("d", "child", 2*families+id, ""), event("d", "parent", id, ""))
	}
	start := func() *rig.Process {
		return kafkaRun(t, b.Kafka, kafkaInput(b.topic, "instance_id: only"), b.output("on_error: dlq", "dlq: dead", "constraint_wait: 1h"))
	}
	b.send(made...)
	foz := start()
	b.want("select count(*) from child", "3999")
	kafkaEqual(t, kafkaValues(b.Read(b.dead, 1)), `{"parent":1000}`)

	b.send(removed...)
	b.db.WaitFor(t, "select count(*) < 1900 from parent", "t")
	foz.Kill()
	start()
	b.want("select (select count(*) from parent), count(*) from child", "0|0")
	b.want(`select sum("offset" + 1) from _foz_positions`, "12000")
}
