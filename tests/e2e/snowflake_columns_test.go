package e2e

import (
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig/warehouse"
)

func TestSnowflakeDefaultOfAnotherTypeAltersNoValue(t *testing.T) {
	t.Parallel()
	const big = "9007199254740993"
	b := sfNewBed(t, warehouse.New(t), 1, "create table t (id int primary key, n bigint default floor(1::float)); insert into t values (1, 0), (2, "+big+")")
	b.send(pgEvent("d", "t", `{"id":1}`, ``), pgEvent("c", "t", `{"id":1}`, `{"n":`+big+`}`), pgEvent("u", "t", `{"id":2}`, `{}`),
		pgEvent("c", "t", `{"id":3}`, `{"n":`+big+`}`), pgEvent("c", "t", `{"id":4}`, `{}`))
	b.run("batching: {count: 5}")
	b.want("select n from t order by id", big, big, big, "1")
}

func TestSnowflakeMaskedColumnsAreNeverRead(t *testing.T) {
	t.Parallel()
	b := sfNewBed(t, warehouse.NewStandIn(t), 1, `create table t (id int primary key, v text, mail text comment 'MASK', phone text comment 'MASK');
insert into t values (1, 'v', 'm', 'p'), (2, 'v', 'm', 'p'), (3, 'v', 'm', 'p'), (4, 'v', 'm', 'p')`)
	b.send(pgEvent("u", "t", `{"id":1}`, `{"v":"V"}`), pgEvent("u", "t", `{"id":2}`, `{"mail":"M"}`), pgEvent("u", "t", `{"id":3}`, `{"mail":null,"phone":"P"}`),
		pgEvent("d", "t", `{"id":4}`, ``), pgEvent("c", "t", `{"id":4}`, `{"phone":"P"}`), pgEvent("c", "t", `{"id":5}`, `{"mail":"M"}`))
	b.run("batching: {count: 6}")
	b.want("select * from t order by id", "1|V|m|p", "2|v|M|p", "3|v|<null>|P", "4|<null>|<null>|P", "5|<null>|M|<null>")
	if all := strings.Join(b.StandIn.Statements(), "\n"); !strings.Contains(all, `t."ID"`) || strings.Contains(all, `t."V"`) || strings.Contains(all, `t."MAIL"`) || strings.Contains(all, `t."PHONE"`) {
		t.Errorf("it ran %s", all)
	}
}

func TestSnowflakeFloatWithNoTypeNamesTheRemedy(t *testing.T) {
	t.Parallel()
	b := sfNewBed(t, warehouse.NewStandIn(t), 1, "")
	b.send(pgEvent("c", "t", `{"id":1}`, `{"r":0.0033333333333333335}`))
	b.run(sfQuick).WaitLog("NUMBER(38,18)", "header types")
}
