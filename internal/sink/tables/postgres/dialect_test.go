package postgres

import (
	"slices"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/sink/tables"
	"github.com/foz-stream/foz/tests/model"
	"github.com/foz-stream/foz/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestBatchesGiveWhatOneByOneGives(t *testing.T) {
	db := rig.NewDatabase(t)
	db.Exec(t, model.Types)
	rapid.Check(t, func(t *rapid.T) {
		schema := model.Draw(t, false)
		events := schema.DrawEvents(t)
		db.Exec(t, schema.Create("got")+"; "+schema.Create("want"))
		t.Log(schema.Create("got"))

		conf := Config{DSN: db.DSN, Config: tables.Config{Timeout: time.Minute}}
		if schema.Soft {
			conf.SoftDeleteColumn = "gone"
		}
		d, err := newDialect(conf)
		rig.Check(t, err)
		w := tables.NewWriter(service.MockResources(), conf.Config, d)
		defer d.Close(t.Context())
		// Small sizes bring a few rows to the statements that are meant for many.
		small := rapid.IntRange(1, 4)
		d.planner.sizes = sizes{small.Draw(t, "copy"), small.Draw(t, "set"), 3 * small.Draw(t, "first chunk"), 8 * small.Draw(t, "last chunk")}

		for len(events) > 0 {
			var some []model.Event
			some, events = model.DrawBatch(t, events)
			batch, refused := schema.OneByOne(t, db, some)
			if rapid.Bool().Draw(t, "trust inserts again") {
				d.planner.conflictBackoff.Store(0)
			}
			if bad := model.Write(t, w.NewAttempt(false), batch); !slices.Equal(bad, refused) {
				t.Fatalf("%d rows were bad; one by one, %d are", len(bad), len(refused))
			}
			for _, m := range schema.Tables {
				rig.Check(t, db.Has("select t::text from got."+m.Name+" t order by 1", db.Exec(t, "select t::text from want."+m.Name+" t order by 1")...))
			}
			rig.Check(t, db.Has("select what from got.audit order by n", db.Exec(t, "select what from want.audit order by n")...))
		}
	})
}
