package debezium

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/foz-stream/foz/internal/model/change"
)

func membersOf(o *change.Objects, v change.Value) ([]change.Field, error) {
	if err := need(v, change.Object); err != nil {
		return nil, err
	}
	fields, err := o.Parse(v.Text)
	if err != nil {
		return nil, fmt.Errorf("can't be read: %w", err)
	}
	return fields, nil
}

func itemsOf(o *change.Objects, v change.Value) ([]change.Field, error) {
	if err := need(v, change.Array); err != nil {
		return nil, err
	}
	return o.Items(v.Text)
}

func (c codec) append(dst []byte, o *change.Objects, v change.Value) ([]byte, error) {
	cell, err := c.cell(o, v)
	if err != nil {
		return nil, err
	}
	return appendCell(dst, cell)
}

// list reads an array whose items take these codecs in turn.
func list(codecs ...codec) decode {
	return func(o *change.Objects, v change.Value) (change.Value, error) {
		items, err := itemsOf(o, v)
		out := append(make([]byte, 0, len(v.Text)), '[')
		for i := 0; i < len(items) && err == nil; i++ {
			if i > 0 {
				out = append(out, ',')
			}
			if out, err = codecs[i%len(codecs)].append(out, o, items[i].Value); err != nil {
				err = fmt.Errorf("at [%d] %w", i, err)
			}
		}
		return change.Value{Kind: change.Array, Text: append(out, ']')}, err
	}
}

func object(codecOf func(name string) codec) decode {
	return func(o *change.Objects, v change.Value) (change.Value, error) {
		fields, err := membersOf(o, v)
		out := append(make([]byte, 0, len(v.Text)), '{')
		for i := 0; i < len(fields) && err == nil; i++ {
			f := fields[i]
			if out, err = codecOf(f.Name).append(appendName(out, f.Name), o, f.Value); err != nil {
				err = fmt.Errorf("has a member that %w", err) // a map's keys are data
			}
		}
		return change.Value{Kind: change.Object, Text: append(out, '}')}, err
	}
}

func arrayCodec(item codec) codec {
	if item.typeName == "" {
		return codec{decode: list(item)}
	}
	return codec{strings.TrimSuffix(item.typeName, "[]") + "[]", list(item)}
}

// mapCodec reads an object or, if the keys are not strings, an array of pairs.
func (from dialect) mapCodec(s *schema, depth int) codec {
	key, value := from.codec(s.Keys, depth+1), from.codec(s.Values, depth+1)
	switch {
	case s.Keys.Type != "string":
		return codec{"jsonb", list(codec{decode: list(key, value)})}
	case value.typeName == "text": // an hstore, which may have more members than a row
		return codec{"jsonb", func(_ *change.Objects, v change.Value) (change.Value, error) {
			cell, err := compact(v)
			return cell, cmp.Or(need(v, change.Object), err)
		}}
	}
	return codec{"jsonb", object(func(string) codec { return value })}
}

func (from dialect) structCodec(s *schema, depth int) codec {
	members, unknown := map[string]codec{}, refused("is not in the schema")
	for i := range s.Fields {
		members[s.Fields[i].Field] = from.codec(&s.Fields[i], depth+1)
	}
	return codec{"jsonb", object(func(name string) codec {
		if c, ok := members[name]; ok {
			return c
		}
		return unknown
	})}
}

var inLiteral = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// documents writes PostgreSQL's literal: a JSON array can't tell a null document from NULL.
func documents(o *change.Objects, v change.Value) (change.Value, error) {
	items, err := itemsOf(o, v)
	texts := make([]string, len(items))
	for i, item := range items {
		if texts[i] = "NULL"; item.Value.Kind != change.Null {
			texts[i], err = `"`+inLiteral.Replace(string(item.Value.Text))+`"`, cmp.Or(err, need(item.Value, change.String))
		}
	}
	return text([]byte("{" + strings.Join(texts, ",") + "}")), err
}

// untyped is for a column with no schema. Only a VariableScaleDecimal is known
// for sure by its shape, as a document would come as a string.
var untyped = codec{decode: func(o *change.Objects, v change.Value) (change.Value, error) {
	if v.Kind == change.Array {
		return untypedItems(o, v)
	}
	return untypedItem(o, v)
}}

var untypedItems = list(codec{decode: untypedItem})

func untypedItem(o *change.Objects, v change.Value) (change.Value, error) {
	if v.Kind == change.Object {
		if cell, err := variableDecimal(o, v); err == nil {
			return cell, nil
		}
	}
	return compact(v)
}

// compact makes the result the same however the record was indented.
func compact(v change.Value) (change.Value, error) {
	if v.Kind != change.Object && v.Kind != change.Array {
		return v, nil
	}
	value := jsontext.Value(bytes.Clone(v.Text))
	err := value.Compact()
	return change.Value{Kind: v.Kind, Text: value}, err
}
