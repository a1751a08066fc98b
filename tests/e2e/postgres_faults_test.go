package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// pgModel makes random changes to table t, and knows what it must then hold.
// Each change has a version that is higher than all before it.
type pgModel struct {
	random  *rand.Rand
	rows    map[int]int
	version int
}

func pgNewModel() *pgModel { return &pgModel{random: rand.New(rand.NewPCG(1, 2)), rows: map[int]int{}} }

func (m *pgModel) changes(n int) (records []*kgo.Record) {
	for range n {
		m.version++
		id := m.random.IntN(3000)
		key, op := fmt.Sprintf(`{"id":%d}`, id), "u"
		if m.random.IntN(10) == 0 {
			delete(m.rows, id)
			records = append(records, pgEvent("d", "t", key, ""))
			continue
		}
		if m.rows[id] == 0 {
			op = "c"
		}
		m.rows[id] = m.version
		records = append(records, pgEvent(op, "t", key, fmt.Sprintf(`{"id":%d,"version":%d}`, id, m.version)))
	}
	return records
}

func (m *pgModel) table(suffix string) (rows []string) {
	for _, id := range slices.Sorted(maps.Keys(m.rows)) {
		rows = append(rows, fmt.Sprintf("%d|%d%s", id, m.rows[id], suffix))
	}
	return rows
}

// waitVersion waits until a change newer than version is in the table.
func (b *pgBed) waitVersion(version int) {
	b.t.Helper()
	b.db.WaitFor(b.t, "select max(version) > "+strconv.Itoa(version)+" from t", "t")
}

func TestPostgresThroughAFunctionAndKills(t *testing.T) {
	t.Parallel()
	b, model := pgNewBed(t, 3, ""), pgNewModel()
	function := fmt.Sprintf("pipeline: {processors: [go_function: {file: %q}]}", rig.Root()+"/config/functions/add_source/process.go")
	start := func() *rig.Process {
		return kafkaRun(t, b.Kafka, kafkaInput(b.topic, "instance_id: only", "max_batch_count: 100"), function, b.output("batching: {count: 200}"))
	}
	for range 5 {
		before := model.version
		b.send(model.changes(20_000)...)
		foz := start()
		b.waitVersion(before)
		foz.Kill()
	}
	if b.Committed(b.topic, b.topic) == model.version {
		t.Fatal("no kill came in mid-stream")
	}
	start()
	b.want("select id, version, source_table from t order by id", model.table("|public.t")...)
}
