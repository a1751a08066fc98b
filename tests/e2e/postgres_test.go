package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestPostgresBatchIsOneTransaction(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "create table a (id int primary key); create table b (id int primary key)")
	b.send(pgEvent("c", "a", `{"id":1}`, `{"id":1}`), pgEvent("c", "b", `{"id":1}`, `{"id":1}`), pgEvent("c", "a", `{"id":2}`, `{"id":2}`))
	b.run("batching: {count: 3, period: 1m}")
	b.want("select count(*), count(distinct xmin::text) from (select xmin from a union all select xmin from b) t", "3|1")
}

func TestPostgresBadRowHoldsTheLineUntilTheTableIsMended(t *testing.T) {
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
