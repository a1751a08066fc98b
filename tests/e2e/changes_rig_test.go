package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// changeBed is a topic of change events, a database and a topic for dead letters.
type changeBed struct {
	*rig.Kafka
	t   *testing.T
	sql rig.Querier
	// output is the config of the output, with these fields, and of the dead letters.
	output      func(fields ...string) string
	topic, dead string
}

// newChangeBed takes an output's name, and its fields that say where to connect.
func newChangeBed(t *testing.T, sql rig.Querier, partitions int32, name string, where func() string) *changeBed {
	t.Helper()
	k := rig.NewKafka(t)
	b := &changeBed{Kafka: k, t: t, sql: sql, topic: k.Topic(partitions), dead: k.Topic(1)}
	b.output = func(fields ...string) string {
		return fmt.Sprintf("output: {%s: {%s, %s}}\n", name, where(), strings.Join(fields, ", ")) + kafkaDeadLetters(b.dead)
	}
	return b
}

// run applies the topic, with these fields on the output.
func (b *changeBed) run(fields ...string) *rig.Process {
	b.t.Helper()
	return kafkaRun(b.t, b.Kafka, "shutdown_timeout: 4s", "metrics: {json_api: {}}", kafkaInput(b.topic, "session_timeout: 2s"), b.output(fields...))
}

func (b *changeBed) send(events ...*kgo.Record) {
	b.t.Helper()
	b.Produce(b.topic, events...)
}

// want checks a query once all that was sent is acknowledged.
func (b *changeBed) want(query string, rows ...string) {
	b.t.Helper()
	b.WaitCommitted(b.topic, b.topic)
	rig.Check(b.t, b.sql.Has(query, rows...))
}

func (b *changeBed) wantDead(n int) {
	b.t.Helper()
	if dead := b.Read(b.dead, 0); len(dead) != n {
		b.t.Errorf("there are %d dead letters; want %d", len(dead), n)
	}
}

func (b *changeBed) sendRows(v string, ids ...int) {
	b.t.Helper()
	for _, id := range ids {
		b.send(pgEvent("u", "t", fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf(`{"v":%q}`, v)))
	}
}

// rewind stops Foz and takes its group back to the start of partition 0.
func (b *changeBed) rewind(foz *rig.Process) {
	b.t.Helper()
	foz.Stop()
	var start kadm.Offsets
	start.AddOffset(b.topic, 0, 0, -1)
	rig.Check(b.t, b.Admin.CommitAllOffsets(b.t.Context(), b.topic, start))
}

// rewindOnPurpose does as the line of the log that has these texts advises.
func (b *changeBed) rewindOnPurpose(foz *rig.Process, texts ...string) {
	b.t.Helper()
	_, advice, _ := strings.Cut(foz.WaitLog(texts...), "and run: ")
	advice, _, _ = strings.Cut(strings.ReplaceAll(advice, `\"`, "\x00"), `"`)
	b.rewind(foz)
	b.sql.Exec(b.t, strings.ReplaceAll(advice, "\x00", `"`))
}

func pgEvent(op, table, key, value string, headers ...string) *kgo.Record {
	return rig.Record(key, value, append([]string{"op", op, "schema", "public", "table", table}, headers...)...)
}

// pgMetric adds up the counters whose name, with its labels, has the text.
func pgMetric(foz *rig.Process, text string) (sum int) {
	var all map[string]any
	_, body := foz.Get("/metrics")
	_ = json.Unmarshal([]byte(body), &all) // it may not be listening yet
	for name, value := range all {
		if n, ok := value.(float64); ok && strings.Contains(name, text) {
			sum += int(n)
		}
	}
	return sum
}

func rowEvents(v string, first, last int) (events []*kgo.Record) {
	for id := first; id <= last; id++ {
		events = append(events, pgEvent("u", "t", fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf(`{"v":%q}`, v)))
	}
	return events
}
