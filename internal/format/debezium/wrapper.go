package debezium

import (
	"bytes"
	"fmt"

	"github.com/foz-stream/foz/internal/model/change"
)

// As the converter writes a wrapper: {"schema":...,"payload":...}
var beforeSchema, beforePayload = []byte(`{"schema":`), []byte(`,"payload":`)

// unwrap gives the members of a key or a value, or nil if it is null, and the
// table that its schema describes, if it has one.
func (d *Decoder) unwrap(p Part) ([]change.Field, *table, error) {
	data := bytes.Trim(bytes.TrimPrefix(p.Data, []byte("\uFEFF")), " \t\r\n")
	if len(data) == 0 || string(data) == "null" {
		return nil, nil, nil
	}
	if p.Schema != "" {
		table, err := d.schemas.parse(p.Schema)
		if err != nil {
			return nil, nil, err
		}
		fields, err := d.members(data)
		return fields, table, err
	}
	if fields, table := d.unwrapKnown(data); table != nil {
		return fields, table, nil
	}
	fields, err := d.members(data)
	schema, hasSchema := find(fields, "schema")
	payload, hasPayload := find(fields, "payload")
	isStruct := func(v change.Value) bool { return v.Kind == change.Object || v.Kind == change.Null }
	switch {
	// A key's columns may have these names, but are not structs.
	case len(fields) != 2 || !hasSchema || !hasPayload || !isStruct(schema) || schema.Kind == change.Null && !isStruct(payload):
		return fields, nil, err
	case payload.Kind == change.Null:
		return nil, nil, nil
	case payload.Kind != change.Object:
		return nil, nil, fmt.Errorf("its payload is %v", payload.Kind)
	}
	if fields, err = d.members(payload.Text); err != nil || schema.Kind == change.Null {
		return fields, nil, err
	}
	table, err := d.schemas.parse(string(schema.Text))
	return fields, table, err
}

// unwrapKnown skips a schema that was seen before, which is most of a record.
func (d *Decoder) unwrapKnown(data []byte) ([]change.Field, *table) {
	rest, wrapped := bytes.CutPrefix(data, beforeSchema)
	if !wrapped {
		return nil, nil
	}
	// From the end, as the payload is the shorter part. A column of that name only misses the short cut.
	at := bytes.LastIndex(rest, beforePayload)
	if at < 0 {
		return nil, nil
	}
	payload, closed := bytes.CutSuffix(rest[at+len(beforePayload):], []byte("}"))
	if table := d.schemas.known[string(rest[:at])]; table != nil && closed && bytes.HasPrefix(payload, []byte("{")) {
		if fields, err := d.members(payload); err == nil {
			return fields, table
		}
	}
	return nil, nil
}

// members is never nil for an object, and refuses one that can be read in two ways.
func (d *Decoder) members(object []byte) ([]change.Field, error) {
	fields, err := d.objects.Parse(object)
	if err != nil {
		return nil, err
	} else if len(fields) == 0 {
		return []change.Field{}, nil
	}
	for i, f := range fields {
		if _, repeated := find(fields[:i], f.Name); repeated {
			return nil, fmt.Errorf("it has %.70q twice", f.Name)
		}
	}
	return fields, nil
}
