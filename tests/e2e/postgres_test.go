package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

func TestPostgresBatchIsOneTransaction(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "create table a (id int primary key); create table b (id int primary key)")
	b.send(pgEvent("c", "a", `{"id":1}`, `{"id":1}`), pgEvent("c", "b", `{"id":1}`, `{"id":1}`), pgEvent("c", "a", `{"id":2}`, `{"id":2}`))
	b.run("batching: {count: 3, period: 1m}")
	b.want("select count(*), count(distinct xmin::text) from (select xmin from a union all select xmin from b) t", "3|1")
}

func TestPostgresBadRowBlocksUntilTheTableIsFixed(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "create table t (id int primary key, n int)")
	b.send(pgEvent("c", "t", `{"id":1}`, `{"n":1}`), pgEvent("c", "t", `{"id":2}`, `{"n":1.5}`), pgEvent("c", "t", `{"id":3}`, `{"n":3}`))
	foz := b.run()
	foz.WaitReady(http.StatusServiceUnavailable, "offset 1", "public.t", "column n (integer)", "would be rounded")
	rig.Check(t, b.db.Has("select id from t", "1"))
	b.db.Exec(t, "alter table t alter n type numeric")
	b.want("select * from t order by id", "1|1", "2|1.5", "3|3")
	foz.WaitReady(http.StatusOK)
}

func TestPostgresNamesAWrongAddressAndKeepsThePassword(t *testing.T) {
	t.Parallel()
	nowhere := rig.FreeAddress(t)
	foz := rig.Run(t, fmt.Sprintf("%soutput: {postgres: {dsn: 'postgres://ana:%s@%s/db'}}", kafkaHello, kafkaSecret, nowhere))
	foz.WaitReady(http.StatusServiceUnavailable, nowhere, "connection refused")
	if _, body := foz.Get("/ready"); strings.Contains(foz.Log()+body, kafkaSecret) {
		t.Error("the password is shown")
	}
}

func TestPostgresFindsBadRowsAmongThousands(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "create table t (id int primary key, n int check (n >= 0))")
	var events []*kgo.Record
	for id := range 20_000 {
		n := cmp.Or(map[int]string{7001: "-1", 7002: `"x"`, 19_999: "-2"}[id], "1")
		events = append(events, pgEvent("c", "t", fmt.Sprintf(`{"id":%d}`, id), `{"n":`+n+`}`))
	}
	b.send(events...)
	b.run("on_error: dlq", "dlq: dead")
	b.want("select count(*), count(distinct xmin::text) < 100 from t", "19997|t")
	dead := b.Read(b.dead, 3)
	if kafkaEqual(t, kafkaValues(dead), `{"n":-1}`, `{"n":"x"}`, `{"n":-2}`); string(dead[0].Key) != `{"id":7001}` {
		t.Errorf("the first dead letter has key %q", dead[0].Key)
	}
}

func TestPostgresCopiesRowsOfEveryLength(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	var events []*kgo.Record
	for id := range 600 { // some are longer than the driver's buffer
		value := strings.Repeat(fmt.Sprintf("%03d", id), id%7*id%7*(id%50)*200)
		events = append(events, pgEvent("c", "t", fmt.Sprintf(`{"id":%d}`, id), `{"v":"`+value+`"}`))
	}
	b.send(events...)
	b.run("batching: {count: 600, byte_size: 100000000, period: 1m}")
	b.want("select count(*), max(length(v)) > 1e5, count(distinct cmin::text) from t where v = repeat(to_char(id, 'FM000'), id%7*id%7*(id%50)*200)", "600|t|1")
}

func TestPostgresNoticesAlteredTables(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "create table t (id int primary key, a numeric, b int)")
	b.run("on_error: dlq", "dlq: dead")
	for _, step := range []struct {
		sql, value, query string
	}{
		{"", `{"a":1.25,"b":1}`, "a = 1.25"},
		{"alter table t alter a type numeric(5,1)", `{"a":2.25,"b":2}`, "b = 1"},
		{"alter table t alter b type text", `{"b":"words"}`, "b = 'words'"},
		{`alter table t add "Extra" date`, `{"extra":"2030-01-02"}`, `"Extra" = '2030-01-02'`},
		{"alter table t drop b", `{"b":true}`, "b"},
		{"alter table t rename a to old; alter table t add a text", `{"a":3.5}`, "a = '3.5' and old = 1.3"},
		{"alter table t rename to before; create table t (id text primary key, a int); insert into t values ('1')", `{"a":4}`, "id = '1' and a = 4"},
	} {
		b.db.Exec(t, step.sql)
		b.send(pgEvent("u", "t", `{"id":1}`, step.value))
		b.want("select "+step.query+" from t", "t")
	}
	kafkaEqual(t, kafkaValues(b.Read(b.dead, 1)), `{"a":2.25,"b":2}`)
}

func TestPostgresNoticesATriggerOnAPartition(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain+" partition by list (id); create table rest partition of t default; create table seen (v text)")
	b.run()
	b.sendRows("first", 1)
	b.want("select v from t", "first")
	b.db.Exec(t, `create function see() returns trigger language plpgsql as 'begin insert into seen values (tg_op); return new; end';
		create trigger see before insert or update on rest for each row execute function see()`)
	var events []*kgo.Record
	for id := range 8 {
		events = append(events, pgEvent("u", "t", fmt.Sprintf(`{"id":%d}`, id+1), `{"v":"second"}`))
	}
	b.send(events...)
	b.want("select v, count(*) from seen group by v order by v", "INSERT|7", "UPDATE|1")
}

func TestPostgresSaysWhatATableLacks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setup, fields, says, fix string }{
		"a key":       {"create table t (id int, v text)", "", "no primary key or unique index", "create unique index on t (id)"},
		"no rule":     {pgPlain + "; create rule r as on insert to t do also notify t", "", "has a rule on INSERT", "drop rule r on t"},
		"a partition": {pgPlain + " partition by list (id)", "", "create the partition", "create table rest partition of t default"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := pgNewBed(t, 1, c.setup)
			b.sendRows("sent", 1)
			b.run("on_error: dlq", "dlq: dead", c.fields).WaitReady(http.StatusServiceUnavailable, "public.t", c.says)
			b.db.Exec(t, c.fix)
			b.want("select * from t", "1|sent")
		})
	}
}

func TestPostgresUnderRowSecurity(t *testing.T) {
	t.Parallel()
	user := rig.Name("user")
	b := pgNewBed(t, 1, pgPlain+"; create role "+user+" login; grant all on t to "+user+
		"; alter table t enable row level security; create policy own on t using (id < 100)")
	ids := make([]int, 100)
	for i := range ids {
		ids[i] = i + 1
	}
	b.sendRows("sent", ids...)
	foz := kafkaRun(t, b.Kafka, kafkaInput(b.topic), strings.Replace(b.output("fence: false"), "postgres@", user+"@", 1))
	foz.WaitReady(http.StatusServiceUnavailable, "offset 99", "row-level security")
	b.db.Exec(t, "alter policy own on t using (true)")
	b.want("select count(*) from t", "100")
}

// The grants are those that docs/replicas.md lists.
func TestPostgresWithTheLeastPrivileges(t *testing.T) {
	t.Parallel()
	user := rig.Name("user")
	b := pgNewBed(t, 1, pgPlain+"; create role "+user+" login; revoke create on schema public from public")
	grant := func(what string) { b.db.Exec(t, "grant "+what+" to "+user) }
	b.send(pgEvent("t", "t", "", ""), pgEvent("d", "t", `{"id":1}`, ""))
	b.sendRows("sent", 1, 1)
	output := b.output("on_error: dlq", "dlq: dead", "positions_table: foz.positions", "session_replication_role: replica")
	foz := kafkaRun(t, b.Kafka, kafkaInput(b.topic), strings.Replace(output, "postgres@", user+"@", 1))

	foz.WaitLog("permission denied", "positions_table")
	b.db.Exec(t, "create schema foz")
	grant("usage, create on schema foz")
	foz.WaitLog("permission denied", "session_replication_role")
	grant("set on parameter session_replication_role")
	foz.WaitLog("permission denied for table t")
	grant("select, insert, update, delete, truncate on t")
	b.want("select * from t", "1|sent")
}
