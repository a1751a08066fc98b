package jsonschema

import (
	"reflect"

	"gopkg.in/yaml.v3"
)

// tests follows the types that foz test decodes into, as tests have no spec.
func tests(testCase reflect.Type) node {
	n := shapeOf(reflect.SliceOf(testCase))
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
			n["description"] = field.Tag.Get("doc")
			properties[name] = n
		}
	}
	return closed(properties)
}
