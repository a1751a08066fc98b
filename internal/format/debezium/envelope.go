package debezium

import (
	"errors"
	"fmt"

	"github.com/foz-stream/foz/internal/model/change"
)

// envelope is the top level of a record's value.
type envelope struct {
	kind                  Kind
	op                    string
	before, after, source change.Value
}

var kinds = map[string]Kind{"c": Change, "u": Change, "d": Change, "r": Change, "t": Truncate, "m": Message}

func envelopeOf(fields []change.Field) (env envelope, err error) {
	op, hasOp := find(fields, "op")
	env.source, _ = find(fields, "source")
	if !hasOp || env.source.Kind != change.Object {
		if env.kind = noticeOf(fields); env.kind == "" {
			err = errors.New("the value is not a Debezium envelope, which has op and source: a transform such as ExtractNewRecordState must be off")
		}
		return env, err
	}
	if env.op = string(op.Text); op.Kind != change.String || kinds[env.op] == "" {
		return env, fmt.Errorf("the envelope's op is %.20q; it must be c, u, d, r, t or m", env.op)
	}
	env.kind = kinds[env.op]
	env.before, _ = find(fields, "before")
	env.after, _ = find(fields, "after")
	return env, nil
}

// noticeOf knows the connector's other records by their shape, as they may have
// no schema. It is strict: a row that is mistaken for one is lost.
func noticeOf(fields []change.Field) Kind {
	has := func(name string) bool { _, ok := find(fields, name); return ok }
	source, _ := find(fields, "source")
	switch status := textOf(fields, "status"); {
	case len(fields) == 1 && fields[0].Name == "ts_ms" && fields[0].Value.Kind == change.Number:
		return Heartbeat
	case (status == "BEGIN" || status == "END") && has("id") && has("event_count") && has("data_collections"):
		return Transaction
	case source.Kind == change.Object && has("databaseName") && (has("ddl") || has("tableChanges")):
		return SchemaChange
	}
	return ""
}

// find gives null for a missing field.
func find(fields []change.Field, name string) (change.Value, bool) {
	for _, f := range fields {
		if f.Name == name {
			return f.Value, true
		}
	}
	return change.Value{}, false
}

// textOf gives "" for all but a string.
func textOf(fields []change.Field, name string) string {
	if v, _ := find(fields, name); v.Kind == change.String {
		return string(v.Text)
	}
	return ""
}
