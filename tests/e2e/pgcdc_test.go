package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// cdcLarge is a value that is stored out of line.
const cdcLarge = "(select string_agg(md5(n::text), '') from generate_series(1, 400) n)"

func TestPostgresCDCEvents(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, `create table t (id int primary key, v text); insert into t values (2, 'b'), (1, 'a');
create table pair (a int, b text, c int generated always as (a + 1) stored, primary key (b, a));
create table bare (v text); alter table bare replica identity full; create table other (id int)`)
	foz := b.print("T pair bare")
	foz.WaitLog("The snapshot is read")
	b.source.Exec(t, `insert into t values (3, null); insert into other values (1); update t set v = 'A' where id = 1; update t set id = 4 where id = 2; delete from t where id = 3;
insert into pair values (1, 'x'); insert into bare values ('p'); update bare set v = 'q'`)
	b.source.Exec(t, "begin; insert into t values (9, 'never'); rollback; truncate t, other; alter table t add w bool; insert into t values (5, '', true)")
	cdcWant(t, foz,
		`r t {"id":1} {"id":1,"v":"a"}`, `r t {"id":2} {"id":2,"v":"b"}`,
		`c t {"id":3} {"id":3,"v":null}`, `u t {"id":1} {"id":1,"v":"A"}`, `d t {"id":2}`, `c t {"id":4} {"id":4,"v":"b"}`, `d t {"id":3}`,
		`c pair {"b":"x","a":1} {"a":1,"b":"x"}`, `c bare  {"v":"p"}`, `d bare  {"v":"p"}`, `c bare  {"v":"q"}`,
		`t t`, `c t {"id":5} {"id":5,"v":"","w":true}`)

	fnSucceeds(t, foz.Stop())
	b.source.Exec(t, "insert into t values (6)")
	cdcWant(t, b.print("t pair bare"), `c t {"id":6} {"id":6,"v":null,"w":null}`)
}

func TestPostgresCDCRecordsInKafka(t *testing.T) {
	t.Parallel()
	b, k := cdcNewBed(t, "create table t (id int primary key, total numeric(18,2))"), rig.NewKafka(t)
	topic := k.Topic(1)
	kafkaRun(t, k, b.input("t"), kafkaOutput(topic)).WaitLog("The snapshot is read")
	b.source.Exec(t, "insert into t values (1, 0.1); delete from t")
	records := k.Read(topic, 3)
	if !slices.Contains(kafkaHeaders(records[0]), "op=control") || records[0].Key == nil {
		t.Errorf("the empty table is announced by %s %s", records[0].Key, kafkaHeaders(records[0]))
	}
	records = records[1:]
	if r := records[0]; string(r.Key) != `{"id":1}` || string(r.Value) != `{"id":1,"total":"0.10"}` || records[1].Value != nil {
		t.Errorf("the records are %s %s, and %q", r.Key, r.Value, records[1].Value)
	}
	first, second := kafkaHeaders(records[0]), kafkaHeaders(records[1])
	kafkaEqual(t, second[:len(second)-1], first[0], "database="+b.source.Name, first[2], "op=d", second[4], "schema=public", "table=t", `types={"id":"integer","total":"numeric(18,2)"}`)
	if !strings.HasPrefix(first[4], "order=") || first[4] >= second[4] || !strings.HasPrefix(second[len(second)-1], "foz=1 ") {
		t.Errorf("the headers are %q, and then %q", first, second)
	}
	rig.Check(t, b.source.Has(fmt.Sprintf("select '%s' < pg_current_wal_lsn() and '%s' between now() - interval '5m' and now()",
		strings.TrimPrefix(first[2], "lsn="), strings.TrimPrefix(first[0], "commit_time=")), "t"))
}

func TestPostgresCDCSettings(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string][]string{
		"snapshot: false":                       {`d t {"id":1}`, `c t {"id":2} {"id":2}`, `t t`, `c t {"id":3} {"id":3}`},
		"ignore_deletes: true":                  {`r t {"id":1} {"id":1}`, `c t {"id":2} {"id":2}`, `c t {"id":3} {"id":3}`},
		"truncates: skip, snapshot: false":      {`d t {"id":1}`, `c t {"id":2} {"id":2}`, `c t {"id":3} {"id":3}`},
		"truncates: emit, ignore_deletes: true": {`r t {"id":1} {"id":1}`, `c t {"id":2} {"id":2}`, `t t`, `c t {"id":3} {"id":3}`},
	} {
		t.Run(fields, func(t *testing.T) {
			t.Parallel()
			b := cdcNewBed(t, "create table t (id int primary key); insert into t values (1)")
			foz := b.print("t", fields)
			b.checkpointHas("streaming")
			b.source.Exec(t, "update t set id = 2; truncate t; insert into t values (3)")
			cdcWant(t, foz, want...)
		})
	}
}

func TestPostgresCDCUnchangedToastValues(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key, n int, big text); insert into t select id, 0, "+cdcLarge+" from generate_series(1, 3) id")
	b.replicate("t")
	printer := b.print("t", "slot_name: "+b.slot+"_b", "snapshot: false")
	b.same("t")
	printer.WaitLog("Reading slot")
	b.source.Exec(t, "update t set n = 1 where id = 1")
	cdcWant(t, printer, `u t {"id":1} {"id":1,"n":1}`)
	// The replica has no row under the new key to keep the value from.
	b.source.Exec(t, "update t set id = 20 where id = 2; update t set id = 30 where id = 3; update t set id = 300 where id = 30")
	b.same("t")
}

func TestPostgresCDCPartitions(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, `create table t (id int primary key, v text) partition by range (id); create table low partition of t for values from (0) to (10);
create table high (gone int, v text, id int not null); alter table high drop gone; alter table t attach partition high for values from (10) to (20);
insert into t values (11, 'b'), (1, 'a')`)
	foz := b.print("t")
	foz.WaitLog("The snapshot is read")
	b.source.Exec(t, `update t set v = 'B' where id = 11; update t set id = 12 where id = 1;
create table later partition of t for values from (20) to (30); insert into later values (21, 'c'); truncate t`)
	cdcWant(t, foz, `r t {"id":1} {"id":1,"v":"a"}`, `r t {"id":11} {"id":11,"v":"b"}`, `u t {"id":11} {"id":11,"v":"B"}`,
		`d t {"id":1}`, `c t {"id":12} {"id":12,"v":"a"}`, `c t {"id":21} {"id":21,"v":"c"}`, `t t`)
}

func TestPostgresCDCOddNames(t *testing.T) {
	t.Parallel()
	const table = `"a.b"."x'); ""y"`
	b := cdcNewBed(t, `create schema "a.b"; create table `+table+` ("k'""" text primary key, "é $1" int);
insert into `+table+` select '''\' || n, n from generate_series(1, 3000) n`)
	config := fmt.Sprintf("input: {postgres_cdc: {dsn: %q, tables: [%q], max_batch_count: 100}}\n", b.dsn, table)
	foz := rig.Run(t, config+cdcHold(`json("é $1") == 999`)+b.output())
	b.checkpointHas(`"after"`)
	foz.Kill()
	b.source.Exec(t, `update `+table+` set "é $1" = 0 where "é $1" < 20`)
	rig.Run(t, config+b.output()).WaitLog("resumed after 2000")
	b.sameTable(table)
}

func TestPostgresCDCTableAddedLater(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table a (id int primary key); create table b (id int primary key); insert into a values (1); insert into b values (1)")
	foz := b.print("a")
	cdcWant(t, foz, `r a {"id":1} {"id":1}`)
	fnSucceeds(t, foz.Stop())
	b.source.Exec(t, "insert into a values (2); insert into b values (2)")

	foz = b.print("a b")
	foz.WaitLog("The snapshot is read")
	b.source.Exec(t, "insert into b values (3)")
	cdcWant(t, foz, `c a {"id":2} {"id":2}`, `r b {"id":1} {"id":1}`, `r b {"id":2} {"id":2}`, `c b {"id":3} {"id":3}`)
	fnSucceeds(t, foz.Stop())

	foz = b.print("b")
	foz.WaitLog("public.a is no longer in tables")
	rig.Check(t, b.source.Has("select tablename from pg_publication_tables", "b"))
	foz.WaitReady(http.StatusOK)
	fnSucceeds(t, foz.Stop())

	b.source.Exec(t, "delete from a where id = 2")
	cdcWant(t, b.print("a b"), `t a`, `r a {"id":1} {"id":1}`)
}

func TestPostgresCDCReplacedTableIsSnapshottedAgain(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key); insert into t values (1), (2)")
	foz := b.replicate("t")
	b.same("t")
	b.source.Exec(t, "create table next (id int primary key); insert into next values (2), (3); drop table t; alter table next rename to t")
	foz.WaitLog("public.t has been replaced")
	b.same("t")
	b.source.Exec(t, "insert into t values (4)")
	b.same("t")
}

func TestPostgresCDCSnapshotTakesParentsFirst(t *testing.T) {
	t.Parallel()
	const schema = "create table parent (id int primary key); create table child (id int primary key references parent);"
	b := cdcNewBed(t, schema+"insert into parent values (1); insert into child values (1)")
	b.replica.Exec(t, schema)
	b.replicate("child parent")
	b.same("child parent")
	b.source.Exec(t, "truncate parent cascade; insert into parent values (2)")
	b.same("child parent")
}

func TestPostgresCDCSlotAdvancesWhileOurTablesAreIdle(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key); create table busy (id int)")
	foz := b.print("t")
	foz.WaitReady(http.StatusOK)
	for range 2 {
		b.source.Exec(t, "insert into busy select generate_series(1, 10000)")
		b.confirmed()
	}
	cdcWant(t, foz)
}

func TestPostgresCDCConfirmsOnlyWholeAcknowledgedTransactions(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key, v text)")
	foz := rig.Run(t, b.input("t", "max_buffered_bytes: 1MiB")+cdcHold("this.id == 20000")+b.output())
	foz.WaitLog("The snapshot is read")
	b.confirmed()
	// It is ten times the buffer, and more than the server decodes in memory.
	start := b.source.Exec(t, "insert into t select n, repeat('x', 300) from generate_series(1, 30000) n; select pg_current_wal_insert_lsn()")[0]
	b.replica.WaitFor(t, "select count(*) > 3 from _foz_positions_staged", "t")
	rig.Eventually(t, func() error {
		if lag := pgMetric(foz, "foz_cdc_lag_ms"); lag < 2500 {
			return fmt.Errorf("the lag is %d ms", lag)
		}
		return nil
	})
	rig.Check(t, b.source.Has("select confirmed_flush_lsn <= '"+start+"' from pg_replication_slots where slot_name = '"+b.slot+"'", "t"))
	foz.Kill()

	foz = b.replicate("t", "max_buffered_bytes: 1MiB")
	b.same("t")
	foz.WaitLog("applied before")
	b.confirmed()
}
