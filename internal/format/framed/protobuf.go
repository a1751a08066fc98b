package framed

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A record is built in memory, where a message takes far more than its two bytes. So these are counted first.
const maxMessages, maxValues = 100_000, 2_000_000

func (s *protobufSchema) Decode(f Frame) ([]byte, string, error) {
	value, m, err := s.read(nil, f)
	if err != nil {
		return nil, "", err
	}
	return value, s.types[m.FullName()], nil
}

// DecodeConnect gives no schema, as the converter drops the names of Debezium's types.
func (s *protobufSchema) DecodeConnect(dst []byte, f Frame) ([]byte, string, error) {
	value, m, err := s.read(dst, f)
	if err != nil {
		return nil, "", err
	}
	// An envelope's ts_ms is optional, so it shows what the converter does with nulls.
	if time := m.Fields().ByName("ts_ms"); time != nil && !time.HasPresence() && m.Fields().ByName("op") != nil {
		return nil, "", errors.New("is from a converter that sends 0 or an empty string in place of NULL: set value.converter.optional.for.nullables=true, and take a new snapshot")
	}
	return value, "", nil
}

func (s *protobufSchema) read(dst []byte, f Frame) ([]byte, protoreflect.MessageDescriptor, error) {
	path, payload, err := f.indexes()
	if err != nil {
		return nil, nil, err
	}
	descriptor, err := s.message(path)
	if err != nil {
		return nil, nil, err
	} else if err := new(protobufCount).add(descriptor, payload, 0); err != nil {
		return nil, nil, err
	}
	m := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: maxDepth + 1}).Unmarshal(payload, m); err != nil {
		return nil, nil, fmt.Errorf("is not Protobuf: %w", err)
	}
	w := protobufWriter{out: dst, limit: len(dst) + limitFor(payload)}
	err = w.object(m, 0)
	return w.out, descriptor, err
}

type protobufCount struct{ messages, values int }

func (c *protobufCount) add(m protoreflect.MessageDescriptor, data []byte, depth int) error {
	if c.messages++; depth >= maxDepth {
		return errDeep
	}
	for len(data) > 0 {
		number, wire, n := protowire.ConsumeField(data)
		if n < 0 {
			return fmt.Errorf("is not Protobuf: %w", protowire.ParseError(n))
		}
		_, _, tag := protowire.ConsumeTag(data)
		field, content := m.Fields().ByNumber(number), data[tag:n]
		if data, c.values = data[n:], c.values+1; wire == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(content)
		} else if wire == protowire.StartGroupType {
			content, _ = protowire.ConsumeGroup(number, content)
		}
		switch {
		case field == nil:
			return fmt.Errorf("has a field %d that message %s lacks, so it may have been written with another schema", number, m.Name())
		case wire != protowire.BytesType && wire != protowire.StartGroupType:
		case field.Message() != nil:
			if err := c.add(field.Message(), content, depth+1); err != nil {
				return err
			}
		case field.Kind() != protoreflect.StringKind && field.Kind() != protoreflect.BytesKind: // it is packed
			c.values += len(content)
		}
		if c.messages > maxMessages || c.values > maxValues {
			return fmt.Errorf("has more than %d messages, or %d values", maxMessages, maxValues)
		}
	}
	return nil
}

type protobufWriter struct {
	out   []byte
	limit int
}

// object writes all of a message's fields. One that isn't set is null if Protobuf can tell, and otherwise its default.
func (w *protobufWriter) object(m protoreflect.Message, depth int) error {
	if len(m.GetUnknown()) > 0 {
		return errors.New("has a value that is not of its field's type")
	}
	w.out = append(w.out, '{')
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		w.out = append(append(append(append(w.out, ","[:min(i, 1)]...), '"'), f.Name()...), `":`...)
		if f.HasPresence() && !m.Has(f) && !f.HasDefault() {
			w.out = append(w.out, "null"...)
		} else if err := w.field(f, m.Get(f), depth+1); err != nil {
			return fieldError(string(f.Name()), depth, err)
		}
	}
	if w.out = append(w.out, '}'); len(w.out) > w.limit {
		return errLarge(w.limit)
	}
	return nil
}

func (w *protobufWriter) field(f protoreflect.FieldDescriptor, v protoreflect.Value, depth int) (err error) {
	switch {
	case f.IsList():
		w.out = append(w.out, '[')
		for i := 0; i < v.List().Len() && err == nil; i++ {
			w.out = append(w.out, ","[:min(i, 1)]...)
			err = w.value(f, v.List().Get(i), depth)
		}
		w.out = append(w.out, ']')
	case f.IsMap():
		var keys []protoreflect.MapKey
		for key := range v.Map().Range {
			keys = append(keys, key)
		}
		slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return cmp.Compare(a.String(), b.String()) }) // so that a redelivery is the same
		w.out = append(w.out, '{')
		for i := 0; i < len(keys) && err == nil; i++ {
			w.out = append(w.out, ","[:min(i, 1)]...)
			if err = w.text(keys[i].String()); err == nil {
				w.out = append(w.out, ':')
				err = w.value(f.MapValue(), v.Map().Get(keys[i]), depth)
			}
		}
		w.out = append(w.out, '}')
	default:
		return w.value(f, v, depth)
	}
	return err
}

func (w *protobufWriter) text(text string) (err error) {
	if w.out, err = jsontext.AppendQuote(w.out, text); err != nil {
		return errUTF8
	}
	return nil
}

func (w *protobufWriter) value(f protoreflect.FieldDescriptor, v protoreflect.Value, depth int) error {
	if len(w.out) > w.limit {
		return errLarge(w.limit)
	}
	switch v := v.Interface().(type) {
	case float32:
		w.out = appendFloat(w.out, float64(v), 32)
	case float64:
		w.out = appendFloat(w.out, v, 64)
	case string:
		return w.text(v)
	case []byte:
		w.out = append(base64.StdEncoding.AppendEncode(append(w.out, '"'), v), '"')
	case protoreflect.EnumNumber:
		if symbol := f.Enum().Values().ByNumber(v); symbol != nil {
			return w.text(string(symbol.Name()))
		}
		return w.text(strconv.Itoa(int(v)))
	case protoreflect.Message:
		return w.message(v, depth)
	default:
		w.out = fmt.Append(w.out, v)
	}
	return nil
}

func (w *protobufWriter) message(m protoreflect.Message, depth int) error {
	d := m.Descriptor()
	inner := wrapped(d)
	if d.ParentFile().Path() == "google/protobuf/struct.proto" { // it is JSON: a Struct, a ListValue, or a Value with one of its fields
		if inner = d.Fields().Get(0); d.Oneofs().Len() > 0 {
			inner = m.WhichOneof(d.Oneofs().Get(0))
		}
		if inner == nil || inner.Enum() != nil {
			w.out = append(w.out, "null"...)
			return nil
		}
	}
	if inner != nil {
		return w.field(inner, m.Get(inner), depth)
	}
	known, ok := knownMessageOf(d)
	if !ok {
		return w.object(m, depth)
	}
	values := make([]protoreflect.Value, d.Fields().Len())
	for i := range values {
		values[i] = m.Get(d.Fields().Get(i))
	}
	text, err := known.text(nil, values)
	return cmp.Or(err, w.text(string(text)))
}
