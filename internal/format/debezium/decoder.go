// Package debezium turns the JSON of Debezium's relational connectors into
// change events, with values in the same form as those of Foz's CDC inputs.
//
// Kafka Connect's converter may wrap a key or a value with its schema
// (wrapper.go). The schema says how each column is encoded (schema.go); without
// one, values pass as they are. No integer or decimal goes through a float.
package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/model/change"
)

// Kind says what a record is.
type Kind string

// Only a Change and a Truncate make an event.
const (
	Change       Kind = "change"
	Truncate     Kind = "truncate"
	Tombstone    Kind = "tombstone"
	Heartbeat    Kind = "heartbeat"
	Transaction  Kind = "transaction"
	SchemaChange Kind = "schema_change"
	// Message is one of pg_logical_emit_message.
	Message Kind = "message"
)

// Event is the parts of a change event. It shares no memory with its record.
type Event struct {
	Kind                     Kind
	Op, Schema, Table, Types string
	Key, Value               []byte
	// Unchanged is the header that names the columns that held the placeholder.
	Unchanged string
}

// Decoder reads records. It is not safe for concurrent use.
type Decoder struct {
	unavailable Placeholder
	objects     change.Objects
	schemas     schemas
	// unchanged has the columns of this record that hold the placeholder.
	unchanged []string
	// unaccepted has the losses that the user didn't accept, and refused those of them that this record is open to.
	unaccepted, refused []Loss
}

// NewDecoder returns a decoder that leaves out columns that hold the placeholder.
func NewDecoder(unavailable Placeholder, accepted ...Loss) *Decoder {
	d := &Decoder{unavailable: unavailable}
	for loss := range Losses {
		if !slices.Contains(accepted, loss) {
			d.unaccepted = append(d.unaccepted, loss)
		}
	}
	return d
}

// Decode reads one record. Every error is the record's own, and holds no value of a row.
func (d *Decoder) Decode(key, value []byte) (Event, error) {
	d.objects.Reset()
	fields, table, err := d.unwrap(value)
	if err != nil {
		return Event{}, fmt.Errorf("the value is not Debezium's JSON (is value.converter the JsonConverter?): %w", err)
	} else if fields == nil {
		return Event{Kind: Tombstone}, nil
	}
	env, err := envelopeOf(fields)
	if err != nil || env.kind != Change && env.kind != Truncate {
		return Event{Kind: env.kind}, err
	}
	e := Event{Kind: env.kind, Op: env.op}
	source, err := d.objects.Parse(env.source.Text)
	if err != nil {
		return e, fmt.Errorf("source: %w", err)
	}
	if e.Schema, e.Table, err = tableOf(source); err != nil || e.Kind == Truncate {
		return e, err
	}
	d.refused = d.refused[:0]
	for _, loss := range d.unaccepted {
		if e.Op != "d" && (loss != NullAsDefault || replacesNulls(source, table)) {
			d.refused = append(d.refused, loss)
		}
	}
	if table != nil && !table.ofEnvelope {
		err = errors.New("the schema has no struct for after")
	} else {
		err = d.fill(&e, env, key, table)
	}
	if err != nil {
		return Event{}, fmt.Errorf("table %.130q: %w", strings.TrimPrefix(e.Schema+"."+e.Table, "."), err)
	}
	return e, nil
}

func (d *Decoder) fill(e *Event, env envelope, key []byte, table *table) error {
	keyFields, keyTable, err := d.unwrapKey(key)
	if err == nil {
		e.Key, err = d.key(keyFields, table, keyTable)
	}
	if err != nil {
		return err
	}
	name, image := "after", env.after
	if e.Op == "d" {
		if e.Key != nil {
			if table != nil {
				e.Types = table.layout.Types()
			}
			return nil
		}
		name, image = "before", env.before // all that tells which row it was
	}
	if image.Kind != change.Object {
		return fmt.Errorf("op %s with no row: %s is %v", e.Op, name, image.Kind)
	}
	fields, err := d.objects.Parse(image.Text)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	d.unchanged = d.unchanged[:0]
	e.Value = make([]byte, 0, len(image.Text)+len(image.Text)/4)
	if table == nil {
		e.Value, err = d.appendColumns(e.Value, fields, false, keyTable)
		e.Types = documentTypes(fields)
	} else {
		e.Value, e.Types, err = d.appendRow(e.Value, fields, table)
	}
	e.Unchanged = change.UnchangedHeader(d.unchanged)
	return err
}

// Delete makes a delete of a tombstone. That names no table, so it is taken
// from the topic, which Debezium calls prefix.schema.table.
func (d *Decoder) Delete(key []byte, topic string) (Event, error) {
	d.objects.Reset()
	parts := strings.Split(topic, ".")
	if len(parts) < 3 || parts[len(parts)-1] == "" {
		return Event{}, fmt.Errorf("a tombstone's table is taken from its topic, but %.260q is not prefix.schema.table", topic)
	}
	fields, table, err := d.unwrapKey(key)
	if err != nil || len(fields) == 0 {
		return Event{Kind: Tombstone}, err
	}
	e := Event{Kind: Change, Op: "d", Schema: parts[len(parts)-2], Table: parts[len(parts)-1]}
	e.Key, err = d.key(fields, table)
	return e, err
}

func (d *Decoder) unwrapKey(key []byte) ([]change.Field, *table, error) {
	fields, table, err := d.unwrap(key)
	if err != nil {
		return nil, nil, fmt.Errorf("the key is not a JSON object of the key's columns (is key.converter the JsonConverter?): %w", err)
	}
	return fields, table, nil
}

func (d *Decoder) key(fields []change.Field, tables ...*table) ([]byte, error) {
	if len(fields) == 0 {
		return nil, nil
	}
	key, err := d.appendColumns(make([]byte, 0, 32), fields, true, tables...)
	if err != nil {
		return nil, fmt.Errorf("the key's %w", err)
	}
	return key, nil
}

// tableOf takes the database for the schema where there is none, as in MySQL.
func tableOf(fields []change.Field) (schema, table string, err error) {
	if table = textOf(fields, "table"); table == "" {
		return "", "", errors.New("the envelope has no source.table: only the connectors of relational databases are supported")
	}
	return cmp.Or(textOf(fields, "schema"), textOf(fields, "db")), table, nil
}
