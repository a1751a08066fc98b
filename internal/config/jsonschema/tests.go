package jsonschema

import (
	"reflect"

	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/app/configtest"
)

// tests follows the types that foz test decodes into, as tests have no spec.
func tests() node {
	n := shapeOf(reflect.TypeFor[[]configtest.Case]())
	n["description"] = "Tests for `foz test`."
	return n
}

func shapeOf(t reflect.Type) node {
	switch {
	case t.Kind() == reflect.Slice:
		return node{"type": []string{"array", "null"}, "items": shapeOf(t.Elem())}
	case t.Kind() == reflect.Map:
		return node{"type": []string{"object", "null"}}
	case t.Kind() != reflect.Struct || t == reflect.TypeFor[yaml.Node]():
		return node{}
	}
	properties := node{}
	for field := range t.Fields() {
		if name := field.Tag.Get("yaml"); name != "-" {
			n := shapeOf(field.Type)
			n["description"] = testFields[name]
			properties[name] = n
		}
	}
	return closed(properties)
}

var testFields = map[string]string{
	"name":              "The test's name.",
	"environment":       "Variables for the config and its functions.",
	"target_processors": "The label or JSON pointer of the processors to run.",
	"target_mapping":    "A Bloblang file to run instead of processors.",
	"mocks":             "Components to put in place of others, by label or JSON pointer.",
	"input_batch":       "The messages to send.",
	"input_batches":     "Several batches to send.",
	"output_batches":    "Conditions for each message of each batch that comes out.",
	"dead_letters":      "Conditions for each dead letter.",

	"content":      "The value, as text.",
	"json_content": "The value, as JSON. Decimals are read as floats.",
	"file_content": "A file that holds the value.",
	"key":          "The key.",
	"metadata":     "The headers.",

	"bloblang":           "This expression is true.",
	"content_equals":     "The value is this text.",
	"content_matches":    "The value matches this pattern.",
	"file_equals":        "The value is this file's text.",
	"file_json_equals":   "The value is this file's JSON.",
	"file_json_contains": "The value has at least this file's JSON.",
	"json_equals":        "The value is this JSON.",
	"json_contains":      "The value has at least this JSON.",
	"metadata_equals":    "The metadata has at least these.",
	"key_equals":         "The key is this.",
	"headers_equal":      "The headers are exactly these.",
	"error_contains":     "The message failed with this in its error.",
}
