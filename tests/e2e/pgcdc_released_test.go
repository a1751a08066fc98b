package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/source/cdc"
	"github.com/foz-stream/foz/tests/rig"
)

func TestPostgresCDCGoesOnFromAReleasedCheckpoint(t *testing.T) {
	t.Parallel()
	const change = `c a {"id":2} {"id":2}`
	resumed := []string{change}
	for id := 2001; id <= 3000; id++ {
		resumed = append(resumed, fmt.Sprintf(`r t {"id":%d} {"id":%[1]d}`, id))
	}
	for sample, want := range map[string][]string{"snapshot": resumed, "streaming": {change}} {
		t.Run(sample, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile("testdata/released/6b38d8c/postgres_cdc_" + sample + ".json")
			rig.Check(t, err)
			state, err := cdc.ParseState(text)
			rig.Check(t, err)
			var wrote, read map[string]any
			rig.Check(t, json.Unmarshal(text, &wrote))
			rig.Check(t, json.Unmarshal(state.Text(), &read))
			if read["foz_cdc"] = wrote["foz_cdc"]; !reflect.DeepEqual(read, wrote) {
				t.Errorf("it is read as %s", state.Text())
			}

			// That release stored no checkpoint as the slot moved on, so the slot is ahead of it.
			b := cdcNewBed(t, "create table a (id int primary key); create table t (id int primary key); insert into a values (1); insert into t select generate_series(1, 3000)")
			b.source.WaitFor(t, fmt.Sprintf("select case when pg_current_wal_lsn() - '0/0' > %d then true else pg_switch_wal() is null end", state.LSN.Block), "t")
			b.premake("")
			b.source.Exec(t, "alter publication "+b.slot+" add table a")
			var members []string
			for name, table := range state.Tables {
				members = append(members, `"`+table.ID+`"`, `"`+b.source.Exec(t, "select oid from pg_publication_rel where prrelid = '"+name+"'::regclass")[0]+`"`)
			}
			b.source.Exec(t, "comment on publication "+b.slot+" is '"+strings.NewReplacer(members...).Replace(string(text))+"'; insert into a values (2)")

			foz := b.print("a t")
			cdcEvents(t, foz, len(want))
			b.stop(foz)
			cdcWant(t, foz, want...)
			b.checkpointHas(state.ID)
			b.source.Exec(t, "delete from a where id = 1")
			cdcWant(t, b.print("a t"), `d a {"id":1}`)
		})
	}
}
