package model_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	client "github.com/foz-stream/foz/internal/client/snowflake"
	"github.com/foz-stream/foz/internal/sink/tables"
	"github.com/foz-stream/foz/internal/sink/tables/snowflake"
	"github.com/foz-stream/foz/tests/model"
	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/warehouse"
)

func TestMain(m *testing.M) {
	if os.Getenv("RAPID_CHECKS") == "" {
		_ = flag.Set("rapid.checks", "30") // a run takes hundreds of statements
	}
	rig.Main(m)
}

func TestSnowflakeBatchesGiveWhatOneByOneGives(t *testing.T) {
	want, got := rig.NewDatabase(t), warehouse.New(t)
	account, err := client.NewAccount(got.Settings)
	rig.Check(t, err)
	rapid.Check(t, func(t *rapid.T) {
		schema := model.Draw(t, true)
		events := schema.DrawEvents(t)
		want.Exec(t, schema.Create("want"))
		got.Exec(t, strings.ReplaceAll(schema.Create("got"), "jsonb", "variant"))
		t.Log(schema.Create("got"))

		conf := snowflake.Config{Dial: account.Open, Config: tables.Config{Timeout: time.Minute}}
		if schema.Soft {
			conf.SoftDeleteColumn = "gone"
		}
		w := snowflake.NewWriter(service.MockResources(), conf)
		defer w.Close(t.Context())

		for len(events) > 0 {
			var some []model.Event
			some, events = model.DrawBatch(t, events)
			batch, refused := schema.OneByOne(t, want, some)
			bad := model.Write(t, w.NewAttempt(false), batch)
			for i, m := range batch {
				// Only Snowflake can tell an insert from an update, and it never sees a row that the batch goes on to delete.
				unseen := some[i].LacksRequired() && slices.ContainsFunc(some[i+1:], some[i].MayBeRemovedBy)
				if is, should := slices.Contains(bad, m), slices.Contains(refused, m); is != should && (is || !unseen) {
					t.Fatalf("%v: bad is %t; one by one, it is %t", some[i], is, should)
				}
			}
			for _, table := range schema.Tables {
				rows := want.Exec(t, "select * from want."+table.Name+" order by v")
				for i := range rows {
					rows[i] = strings.ReplaceAll(rows[i], `": `, `":`) // as jsonb prints
				}
				rig.Check(t, got.Has("select * from got."+table.Name+" order by v", rows...))
			}
		}
	})
}
