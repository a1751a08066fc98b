package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// pgBed is a topic, a database and a topic for dead letters.
type pgBed struct {
	*rig.Kafka
	t           *testing.T
	db          *rig.Database
	topic, dead string
}

func pgNewBed(t *testing.T, partitions int32, setup string) *pgBed {
	t.Helper()
	return pgNewBedIn(t, rig.NewDatabase(t), partitions, setup)
}

func pgNewBedIn(t *testing.T, db *rig.Database, partitions int32, setup string) *pgBed {
	t.Helper()
	k := rig.NewKafka(t)
	db.Exec(t, setup)
	return &pgBed{Kafka: k, t: t, db: db, topic: k.Topic(partitions), dead: k.Topic(1)}
}

func (b *pgBed) output(fields ...string) string {
	return fmt.Sprintf("output: {postgres: {dsn: %q, %s}}\n", b.db.DSN, strings.Join(fields, ", ")) + kafkaDeadLetters(b.dead)
}

// run applies the topic, with these fields on the output.
func (b *pgBed) run(fields ...string) *rig.Process {
	b.t.Helper()
	return kafkaRun(b.t, b.Kafka, "shutdown_timeout: 4s", "metrics: {json_api: {}}", kafkaInput(b.topic, "session_timeout: 2s"), b.output(fields...))
}

func (b *pgBed) send(events ...*kgo.Record) {
	b.t.Helper()
	b.Produce(b.topic, events...)
}

// want checks a query once all that was sent is acknowledged.
func (b *pgBed) want(query string, rows ...string) {
	b.t.Helper()
	b.WaitCommitted(b.topic, b.topic)
	rig.Check(b.t, b.db.Has(query, rows...))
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
