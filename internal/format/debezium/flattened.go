package debezium

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/model/change"
)

// ExtractNewRecordState leaves only the row. It may add parts of the envelope, as fields or as headers, whose names start with this.
const addedPrefix = "__"

// sourceFields are those of the connectors' source structs.
var sourceFields = strings.Fields(`version connector name ts_ms ts_us ts_ns snapshot db sequence schema table txId lsn xmin origin origin_lsn
	server_id gtid file pos row thread query change_lsn commit_lsn event_serial_no scn commit_scn`)

// isAdded reports whether a field of a flattened row is none of its table's columns.
func isAdded(field string) bool {
	name, ok := strings.CutPrefix(field, addedPrefix)
	return ok && (name == "deleted" || name == "op" || strings.HasPrefix(name, "transaction_") || slices.Contains(sourceFields, strings.TrimPrefix(name, "source_")))
}

// addedValue finds a part of the envelope among a row's added fields, or else in the headers.
func addedValue(r *Record, added []change.Field, name string) change.Value {
	if v, ok := find(added, name); ok {
		return v
	} else if value := r.header(name); value != "" {
		return text([]byte(value))
	}
	return change.Value{}
}

// addedNames has the names that each field of a source may be added under. A bare __ts_ms is when the connector read the change.
var addedNames = func() (all [][3]string) {
	for _, name := range strings.Fields("connector ts_ms ts_us snapshot db sequence schema table lsn file pos row change_lsn commit_lsn event_serial_no") {
		if all = append(all, [3]string{name, addedPrefix + "source_" + name}); !strings.HasPrefix(name, "ts_") {
			all[len(all)-1][2] = addedPrefix + name
		}
	}
	return all
}()

// addedSource puts together as much of the source struct as has been added.
func addedSource(r *Record, added []change.Field) (source []change.Field) {
	for _, names := range addedNames {
		for _, name := range names[1:] {
			if v := addedValue(r, added, name); v.Kind != change.Null && name != "" {
				source = append(source, change.Field{Name: names[0], Value: v})
			}
		}
	}
	return source
}

func (d *Decoder) flatEnvelope(r *Record, fields []change.Field) (env envelope, err error) {
	env.flat, env.row = true, make([]change.Field, 0, len(fields))
	var added []change.Field
	for _, f := range fields {
		if isAdded(f.Name) {
			added = append(added, f)
		} else {
			env.row = append(env.row, f)
		}
	}
	if env.op = cmp.Or(string(addedValue(r, added, "__op").Text), "u"); strings.EqualFold(string(addedValue(r, added, "__deleted").Text), "true") {
		env.op = "d"
	}
	if env.kind = kinds[env.op]; env.kind == "" {
		return env, fmt.Errorf("its __op is %.20q; it must be c, u, d, r, t or m", env.op)
	}
	env.source = addedSource(r, added)
	_, _, identifier, _ := d.unwrapKey(r.Key) // its error comes when the key is read
	ofTopic, err := tableOfTopic(cmp.Or(identifier, r.Topic))
	// PostgreSQL's __db is not its schema, so that comes from the topic unless it has been added.
	env.tableName = tableName{
		cmp.Or(textOf(env.source, "db"), ofTopic.database), cmp.Or(textOf(env.source, "schema"), ofTopic.schema), cmp.Or(textOf(env.source, "table"), ofTopic.table),
	}
	if env.table == "" {
		return env, fmt.Errorf("the row has no __table, so %w: set the transform's add.headers=schema,table", err)
	}
	return env, nil
}
