package postgres

import (
	"slices"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/failure"
	"github.com/foz-stream/foz/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// write applies a batch as on_error: dlq would, and returns the bad messages.
func write(t *rapid.T, w *Writer, batch service.MessageBatch) (bad service.MessageBatch) {
	for attempt := w.NewAttempt(false); len(batch) > 0; {
		var err error
		if batch, err = attempt(t.Context(), batch); failure.IsBad(err) {
			bad, batch = append(bad, batch[0]), batch[1:]
		} else {
			rig.Check(t, err)
		}
	}
	return bad
}

func TestBatchesGiveWhatOneByOneGives(t *testing.T) {
	db := rig.NewDatabase(t)
	db.Exec(t, modelTypes)
	rapid.Check(t, func(t *rapid.T) {
		schema := drawSchema(t)
		events := schema.drawEvents(t)
		db.Exec(t, schema.create("got")+"; "+schema.create("want"))
		t.Log(schema.create("got"))

		conf := Config{DSN: db.DSN, Timeout: time.Minute}
		if schema.soft {
			conf.DeletedColumn = "gone"
		}
		w, err := NewWriter(service.MockResources(), conf)
		rig.Check(t, err)
		defer w.Close(t.Context())
		// Small sizes bring a few rows to the statements that are meant for many.
		small := rapid.IntRange(1, 4)
		w.planner.sizes = sizes{small.Draw(t, "copy"), small.Draw(t, "set"), 3 * small.Draw(t, "first chunk"), 8 * small.Draw(t, "last chunk")}

		for len(events) > 0 {
			n := min(rapid.SampledFrom([]int{20, 7, 50, 1, 3}).Draw(t, "batch"), len(events))
			var batch, refused service.MessageBatch
			for _, e := range events[:n] {
				m := e.message()
				_, err := db.Try(e.sql(schema.soft))
				if batch = append(batch, m); err != nil {
					refused = append(refused, m)
				}
				t.Log(e.op, e.table.name, object(e.key), object(e.row), err)
			}
			if events = events[n:]; oneIn(t, 2, "trust inserts again") {
				w.planner.doubt.Store(0)
			}
			if bad := write(t, w, batch); !slices.Equal(bad, refused) {
				t.Fatalf("%d rows were bad; one by one, %d are", len(bad), len(refused))
			}
			for _, m := range schema.tables {
				rig.Check(t, db.Has("select t::text from got."+m.name+" t order by 1", db.Exec(t, "select t::text from want."+m.name+" t order by 1")...))
			}
			rig.Check(t, db.Has("select what from got.audit order by n", db.Exec(t, "select what from want.audit order by n")...))
		}
	})
}
