// Package change is the model of a database change that every table output
// shares: what an event says, and what its values, names and types mean. It
// knows no target database.
package change

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

// Op is what an event does.
type Op uint8

// Insert and Update are both upserts; which one came is only a hint.
const (
	Insert Op = iota
	Update
	Delete
	Truncate
	// Ignore is the image of a row before an update.
	Ignore
)

// String is the op's name in metrics.
func (op Op) String() string {
	return [...]string{"insert", "update", "delete", "truncate", "ignore"}[op]
}

// IsUpsert reports whether the event carries a row.
func (op Op) IsUpsert() bool { return op == Insert || op == Update }

var ops = map[string]Op{
	"c": Insert, "insert": Insert, "r": Insert, "read": Insert,
	"u": Update, "update": Update, "update_after": Update,
	"d": Delete, "delete": Delete,
	"t": Truncate, "truncate": Truncate,
	"update_before": Ignore,
}

// Event is one change. Its values share memory with its message and its [Parser].
type Event struct {
	Op Op
	// Schema is "" for the target's default.
	Schema, Table string
	// Key is empty when the message had none; the key is then read from Row.
	Key, Row []Field
	// Types is nil without a types header.
	Types *Types
}

// Field is a column's name, as the event spells it, and its value.
type Field struct {
	Name  string
	Value Value
}

// Kind is the JSON kind of a value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	Bool
	Number
	String
	Object
	Array
)

// String names the kind in errors.
func (k Kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "an object", "an array"}[k]
}

// Value is a JSON value, never converted, so never rounded.
type Value struct {
	Kind Kind
	// Text is a string's content, and any other value's JSON.
	Text []byte
}

// header is a header's name as Kafka clients, http_server and shouting spell it.
type header [3]string

var (
	opHeader        = header{"op", "Op", "OP"}
	operationHeader = header{"operation", "Operation", "OPERATION"}
	schemaHeader    = header{"schema", "Schema", "SCHEMA"}
	tableHeader     = header{"table", "Table", "TABLE"}
	typesHeader     = header{"types", "Types", "TYPES"}
	unchangedHeader = header{"unchanged", "Unchanged", "UNCHANGED"}
)

func (h *header) of(m message.View) string {
	for _, name := range h {
		if value := m.Header(name); value != "" {
			return value
		}
	}
	return ""
}

// TypesHeader is the text of a message's types header.
func TypesHeader(m message.View) string { return typesHeader.of(m) }

// Unchanged reads header unchanged: the columns that the source left out, as it
// didn't change them. A column that is absent and not named was dropped on the way.
func Unchanged(m *service.Message) (names []string, err error) {
	view := message.ViewOf(m)
	text := unchangedHeader.of(view)
	if text == "" {
		return nil, nil
	}
	if _, op, known := opOf(view); op == "" || !known { // not a change event, so the header is someone else's
		return nil, nil
	}
	if json.Unmarshal([]byte(text), &names) != nil {
		return nil, errors.New("header unchanged is not a JSON array of columns' names")
	}
	return names, nil
}

// IsBlank reports whether a value is null or empty. An unchanged one is neither, so under
// its name this is what a processor made of a column that it didn't find.
func (v Value) IsBlank() bool {
	return v.Kind == Null || len(v.Text) == 0 || (v.Kind == Array || v.Kind == Object) && len(v.Text) == 2
}

// withoutUnchanged leaves out the blanks that stand for unchanged values.
func withoutUnchanged(m *service.Message, row []Field) ([]Field, error) {
	names, err := Unchanged(m)
	if len(names) == 0 {
		return row, err
	}
	return slices.DeleteFunc(row, func(f Field) bool { return f.Value.IsBlank() && slices.Contains(names, f.Name) }), nil
}

func opOf(m message.View) (op Op, text string, known bool) {
	if text = opHeader.of(m); text == "" {
		text = operationHeader.of(m)
	}
	op, known = ops[strings.ToLower(strings.TrimSpace(cmp.Or(text, "u")))]
	return op, text, known
}

// IsDelete reports whether a message's headers make it a delete.
func IsDelete(m *service.Message) bool {
	op, _, _ := opOf(message.ViewOf(m))
	return op == Delete
}

// IsTruncate reports whether a message's headers make it a truncate.
func IsTruncate(m *service.Message) bool {
	op, _, _ := opOf(message.ViewOf(m))
	return op == Truncate
}
