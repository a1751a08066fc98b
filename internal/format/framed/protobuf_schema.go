package framed

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/foz-stream/foz/internal/model/change"

	// A registry knows these, so a schema imports them with no reference.
	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
)

const confluentDecimal = `syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`

// confluentFiles are the rest of what a registry knows.
var confluentFiles = map[string]string{
	"confluent/type/decimal.proto":  confluentDecimal,
	"confluent/types/decimal.proto": confluentDecimal, // as its Python client has called it
	"confluent/meta.proto": `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
extend google.protobuf.FileOptions { Meta file_meta = 1088; }
extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
}

type protobufSchema struct {
	file protoreflect.FileDescriptor
	// types has the header of each of the file's messages.
	types map[protoreflect.FullName]string
	// listsEntries is set if the schema spells out the messages that stand for the entries of maps.
	listsEntries bool
}

func compileProtobuf(s Source) (Schema, error) {
	const name = "(schema)"
	texts := map[string]string{name: s.Text}
	for _, r := range s.References {
		texts[r.Name] = r.Text
	}
	find := func(path string) (protocompile.SearchResult, error) {
		if known, err := protoregistry.GlobalFiles.FindFileByPath(path); err == nil && strings.HasPrefix(path, "google/") {
			return protocompile.SearchResult{Desc: known}, nil
		}
		text, found := confluentFiles[path]
		if !found {
			if text, found = texts[path]; !found {
				return protocompile.SearchResult{}, fmt.Errorf("it has no reference for %.100q", path)
			}
		}
		var file descriptorpb.FileDescriptorProto // some registries keep the descriptor that a client has sent
		if data, err := base64.StdEncoding.DecodeString(text); err == nil && proto.Unmarshal(data, &file) == nil {
			file.Name = &path
			nameFields(file.MessageType)
			return protocompile.SearchResult{Proto: &file}, nil
		}
		if strings.Contains(text, "map_entry") { // a registry writes this option, which the compiler refuses in a source file
			parsed, err := parser.Parse(path, strings.NewReader(text), reporter.NewHandler(nil))
			if err != nil {
				return protocompile.SearchResult{}, err
			}
			result, err := parser.ResultFromAST(parsed, false, reporter.NewHandler(nil))
			if err != nil {
				return protocompile.SearchResult{}, err
			}
			return protocompile.SearchResult{Proto: result.FileDescriptorProto()}, nil
		}
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(find))}
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, fmt.Errorf("it is not valid: %.300s", err.Error())
	}
	p := &protobufSchema{file: files[0], types: map[protoreflect.FullName]string{}, listsEntries: strings.Contains(s.Text, "map_entry") || !strings.Contains(s.Text, "{")}
	p.addTypes(p.file.Messages())
	return p, nil
}

// nameFields gives fields the JSON names that the compiler expects, and that a client may have left out.
func nameFields(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, f := range m.Field {
			f.JsonName = f.Name
		}
		nameFields(m.NestedType)
	}
}

func (s *protobufSchema) addTypes(messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		m := messages.Get(i)
		columns := make([]change.SourceColumn, m.Fields().Len())
		for n := range columns {
			f := m.Fields().Get(n)
			if columns[n] = (change.SourceColumn{Name: string(f.Name()), Type: protobufType(f)}); f.IsList() {
				columns[n].Type = arrayOf(columns[n].Type)
			}
		}
		s.types[m.FullName()] = typesHeader(columns)
		s.addTypes(m.Messages())
	}
}

func protobufType(f protoreflect.FieldDescriptor) string {
	switch f.Kind() {
	case protoreflect.BoolKind:
		return "boolean"
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return "integer"
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind, protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return "bigint"
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return "numeric(20,0)"
	case protoreflect.FloatKind:
		return "real"
	case protoreflect.DoubleKind:
		return "double precision"
	case protoreflect.StringKind, protoreflect.EnumKind:
		return "text"
	case protoreflect.BytesKind:
		return "bytea"
	}
	if inner := wrapped(f.Message()); inner != nil {
		return protobufType(inner)
	} else if known, ok := knownMessageOf(f.Message()); ok {
		return known.column
	}
	return "jsonb"
}

// message finds the one at a path. Java's serializer counts the messages that the schema spells out, and Python's may count the entries of maps.
func (s *protobufSchema) message(path []int) (protoreflect.MessageDescriptor, error) {
	if m := cmp.Or(s.find(path, s.listsEntries), s.find(path, !s.listsEntries)); m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("is of message %v, which its schema lacks", path)
}

func (s *protobufSchema) find(path []int, countEntries bool) (m protoreflect.MessageDescriptor) {
	messages := s.file.Messages()
	for _, index := range path {
		for i := 0; i < messages.Len() && index >= 0; i++ {
			if m = messages.Get(i); countEntries || !m.IsMapEntry() {
				index--
			}
		}
		if index >= 0 || m.IsMapEntry() {
			return nil
		}
		messages = m.Messages()
	}
	return m
}
