package debezium_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

const postgresList = "to_json(array[%s])"

// replica is a database, and a Foz that writes a connector's topics to it.
type replica struct {
	*rig.Database
	of *source
	// tables says who makes them: Foz has "created" them, or the user has "declared" them.
	tables string
	kafka  *rig.Kafka
	dead   string
	config string
	foz    *rig.Process
}

func newReplica(t *testing.T, of *source, tables string) *replica {
	t.Helper()
	k := rig.NewKafka(t)
	r := &replica{Database: rig.NewDatabase(t), of: of, tables: tables, kafka: k, dead: k.Topic(1)}
	r.Exec(t, postgresTypes)
	tombstones := "drop"
	if tables == "declared" {
		tombstones = "delete"
		r.Exec(t, "create schema if not exists "+of.schema)
	}
	if of.registry != "" {
		tombstones += fmt.Sprintf(", schema_registry: { url: %q }", of.registry)
	}
	var topics []string
	for _, table := range of.tables {
		topics = append(topics, of.topic(table.name))
		if tables == "declared" {
			table.key = strings.Replace(table.key, noKey, "", 1)
			r.Exec(t, table.create(of.schema+"."+table.name, "text", column.targetType))
		}
	}
	r.config = fmt.Sprintf(`
kafka_connections: [ { label: default, seed_brokers: [ %q ] } ]
input: { kafka_franz: { topics: [ %s ], consumer_group: %s } }
pipeline: { processors: [ debezium: { tombstones: %s } ] }
output: { postgres: { dsn: %q, key_columns: [ id ], on_error: dlq, dlq: dead } }
output_resources: [ { label: dead, kafka_franz: { topic: %s } } ]
`, k.Address, strings.Join(topics, ", "), r.Name, tombstones, r.DSN, r.dead)
	r.foz = rig.Run(t, r.config)
	return r
}

// differences has a line for each row or value that is not as in the source.
func (r *replica) differences(t *testing.T, in table) (lines []string) {
	t.Helper()
	name := r.of.schema + "." + in.name
	present := r.Exec(t, fmt.Sprintf("select attname from pg_attribute where attrelid = '%s'::regclass", name))
	var columns []string
	for _, c := range in.columns {
		if slices.Contains(present, c.name) {
			columns = append(columns, c.shown(c.name))
		} else {
			columns = append(columns, "null")
		}
	}
	want, got, causes := r.of.read(t, in), readRows(t, r.Querier, postgresList, name, columns), r.causes(in.name)
	for id := range got {
		if want[id] == nil {
			lines = append(lines, fmt.Sprintf("%s: %s => left over", in.name, id))
		}
	}
	for id := range want {
		if cause := causes[id]; got[id] == nil || cause != "" {
			lines = append(lines, fmt.Sprintf("%s: %s => %s", in.name, id, cmp.Or(cause, "missing")))
			continue
		}
		for i, c := range in.columns {
			if !r.same(c, want[id][i], got[id][i]) {
				which := c.name + " is "
				if strings.HasPrefix(id, c.declared+" ") {
					which = ""
				}
				lines = append(lines, fmt.Sprintf("%s: %s => %s%s", in.name, id, which, brief(got[id][i])))
			}
		}
	}
	return lines
}

// same allows only for the two databases' spelling: PostgreSQL must print the source's value as it prints the replica's.
func (r *replica) same(c column, want, got *string) bool {
	if want == nil || got == nil || *want == *got {
		return (want == nil) == (got == nil)
	}
	targetType, _, _ := strings.Cut(c.targetType(), " default ")
	return r.Has("select "+c.shown("cast("+quoted(*want)+" as "+targetType+")"), *got) == nil
}

func brief(value *string) string {
	switch {
	case value == nil:
		return "NULL"
	case len(*value) > 80:
		return fmt.Sprintf("'%.40s' of %d bytes", *value, len(*value))
	}
	return "'" + *value + "'"
}

// beforeCause ends at the column's name, or at the code of a server's error, whose words vary.
var beforeCause = regexp.MustCompile(`(?s)^.*?column (?:"\w+"|\w+ \(.*?\):) (?:the value(?:, an? \w+,)? )?|^.*\((SQLSTATE \w+)\)`)

// namedLoss is in the cause of a value that Debezium may have changed.
var namedLoss = regexp.MustCompile(`.* add (\w+) to the (?:debezium )?processor's accept_losses.*`)

// causes says why each row of a table is a dead letter, by its id.
func (r *replica) causes(table string) map[string]string {
	causes := map[string]string{}
	for _, letter := range r.kafka.Read(r.dead, 0) {
		ours := slices.ContainsFunc(letter.Headers, func(h kgo.RecordHeader) bool {
			return h.Key == "foz_position" && strings.Contains(string(h.Value), r.of.topic(table)+" ")
		})
		for _, h := range letter.Headers {
			if h.Key == "foz_error" && ours {
				causes[idOf(letter.Key)] = "refused: " + beforeCause.ReplaceAllString(namedLoss.ReplaceAllString(string(h.Value), "$1"), "$1")
			}
		}
	}
	return causes
}

// idOf reads a key as Foz or Debezium writes it.
func idOf(key []byte) string {
	var k struct {
		ID      string
		Payload struct{ ID string }
	}
	if len(key) > 5 && key[0] == 0 { // Avro, with a short string
		return string(key[6:])
	}
	_ = json.Unmarshal(key, &k) // one with no id is no row's
	return k.ID + k.Payload.ID
}
