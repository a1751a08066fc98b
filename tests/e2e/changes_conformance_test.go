package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/warehouse"
)

// Every dialect of package tables must pass these tests, and the cases in testdata/changes.

type dialectBed struct {
	*changeBed
	// fold gives a name in the letter case that the database uses.
	fold func(string) string
}

func eachDialect(t *testing.T, setup string, test func(*testing.T, dialectBed)) {
	t.Parallel()
	for name, newBed := range map[string]func(*testing.T) dialectBed{
		"postgres": func(t *testing.T) dialectBed { return dialectBed{pgNewBed(t, 1, setup).changeBed, strings.ToLower} },
		"snowflake": func(t *testing.T) dialectBed {
			return dialectBed{sfNewBed(t, warehouse.New(t), 1, setup).changeBed, strings.ToUpper}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newBed(t))
		})
	}
}

func TestConformanceReplayChangesNothingUnlessItIsMeantTo(t *testing.T) {
	eachDialect(t, pgPlain, func(t *testing.T, b dialectBed) {
		b.sendRows("sent", 1, 2)
		foz := b.run(sfQuick)
		b.want(b.fold(`select source, "partition", "offset", "format" from _foz_positions where "offset" >= 0`), b.topic+"|0|1|1")
		b.sql.Exec(t, "update t set v = 'edited'")

		b.rewind(foz)
		b.sendRows("sent", 3)
		foz = b.run(sfQuick)
		b.want("select * from t order by id", "1|edited", "2|edited", "3|sent")
		if n := pgMetric(foz, `foz_dropped{label="",path="root.output",reason="already_applied"}`); n != 2 {
			t.Errorf("%d duplicates are counted", n)
		}

		b.rewindOnPurpose(foz, "Skipped 2 messages", "offset 1")
		b.run(sfQuick)
		b.want("select * from t order by id", "1|sent", "2|sent", "3|sent")
	})
}

func TestConformanceARecreatedTopicIsNew(t *testing.T) {
	eachDialect(t, pgPlain, func(t *testing.T, b dialectBed) {
		b.sendRows("first", 1, 2, 3)
		foz := b.run(sfQuick)
		b.WaitCommitted(b.topic, b.topic)
		b.rewind(foz)
		b.DeleteTopic(b.topic)
		b.CreateTopic(b.topic, 1)
		b.sendRows("second", 1)
		b.run(sfQuick)
		b.sql.WaitFor(t, "select v from t order by id", "second", "first", "first")
	})
}

func TestConformancePositionsOfALaterFormatAreRefused(t *testing.T) {
	eachDialect(t, pgPlain, func(t *testing.T, b dialectBed) {
		b.sendRows("sent", 1)
		foz := b.run(sfQuick)
		b.want(b.fold(`select reader, "output", epoch, "offset", "row", messages from _foz_positions where "offset" >= 0`), b.topic+"|output|0|0|0|1")
		b.rewind(foz)
		b.sql.Exec(t, b.fold(`delete from t; update _foz_positions set "format" = 2`))
		b.sendRows("sent", 2)
		b.run(sfQuick).WaitLog("a later release of Foz wrote format 2")
		rig.Check(t, b.sql.Has("select id from t"))
		b.sql.Exec(t, b.fold(`update _foz_positions set "format" = 1`))
		b.want("select id from t", "2")
	})
}

func TestConformanceABadRowBlocksUntilTheTableIsFixed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ fields, fixed string }{
		"by default":             {"", "1 2 3 4"},
		"past max_dead_in_a_row": {"on_error: dlq, dlq: dead, max_dead_in_a_row: 1", "1 3 4"},
	} {
		t.Run(name, func(t *testing.T) {
			eachDialect(t, "create table t (id int primary key, v varchar(2))", func(t *testing.T, b dialectBed) {
				b.sendRows("ok", 1)
				b.sendRows("secret", 2, 3)
				b.sendRows("ok", 4)
				foz := b.run("batching: {count: 4, period: 5m}", c.fields)
				foz.WaitReady(http.StatusServiceUnavailable, "offset", "column "+b.fold("v ("), "(2))", "too long")
				b.sql.WaitFor(t, "select id from t", "1")
				b.sql.Exec(t, "alter table t drop column v")
				b.want("select id from t order by id", strings.Fields(c.fixed)...)
				if foz.WaitReady(http.StatusOK); strings.Contains(foz.Log(), "secret") {
					t.Error("a value is in the log")
				}
			})
		})
	}
}

func TestConformanceWhatTheSettingsForbidBlocks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setup, fields, says, fix string }{
		"a table":  {"", "create_tables: false", "does not exist or this role can't see it, and create_tables is false", pgPlain},
		"a column": {pgPlain, "deletes: soft, add_columns: false", "no boolean column _foz_deleted", "alter table t add column _foz_deleted boolean"},
	} {
		t.Run(name, func(t *testing.T) {
			eachDialect(t, c.setup, func(t *testing.T, b dialectBed) {
				b.sendRows("sent", 1)
				b.run(sfQuick, "on_error: dlq", "dlq: dead", c.fields).WaitReady(http.StatusServiceUnavailable, "table public.t", c.says)
				b.sql.Exec(t, c.fix)
				b.want("select id, v from t", "1|sent")
				b.wantDead(0)
			})
		})
	}
}

func TestConformanceNullReachesAColumnThatAnotherAdded(t *testing.T) {
	eachDialect(t, pgPlain, func(t *testing.T, b dialectBed) {
		b.run("batching: {count: 2, period: 5m}")
		b.sendRows("a", 1, 2)
		b.WaitCommitted(b.topic, b.topic)

		b.sql.Exec(t, "alter table t add column x text; update t set x = 'old'")
		b.send(pgEvent("u", "t", `{"id":1}`, `{"x":null}`), pgEvent("u", "t", `{"id":2}`, `{"v":"b"}`))
		b.want("select id, x from t order by id", "1|<null>", "2|old")

		// Here the second event has the table described again.
		b.sql.Exec(t, "alter table t add column y text; update t set y = 'old'")
		b.send(pgEvent("u", "t", `{"id":1}`, `{"y":null}`), pgEvent("u", "t", `{"id":2}`, `{"y":"new"}`))
		b.want("select id, y from t order by id", "1|<null>", "2|new")

		b.sql.Exec(t, "alter table t add column z text; update t set z = 'old'")
		b.send(pgEvent("d", "t", `{"id":1}`, ``), pgEvent("c", "t", `{"id":1}`, `{}`))
		b.want("select id, z from t order by id", "1|<null>", "2|old")
	})
}
