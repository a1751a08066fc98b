// Package jsonschema describes a config to YAML editors.
//
// Benthos's own schema has no descriptions, passes a misspelled field or
// component, and refuses a ${VARIABLE} in place of a number.
package jsonschema

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/foz-stream/foz/internal/config/catalog"
)

type node = map[string]any

// variable matches text that Benthos replaces before it parses the file.
const variable = `\$\{[^!]`

// Of is the JSON Schema of a config, and of a file of its tests or resources.
// testCase is the struct that a test is decoded into, with yaml and doc tags.
func Of(c catalog.Catalog, testCase reflect.Type) map[string]any {
	g := generator{c}
	definitions := node{}
	for kind, components := range c.Components {
		definitions[kind] = g.component(kind, components)
	}
	root := g.object(c.Config)
	delete(root, "required") // a file may hold any part of a config
	root["properties"].(node)["tests"] = tests(testCase)
	root["$schema"], root["title"], root["definitions"] = "http://json-schema.org/draft-07/schema#", "Foz config", definitions
	return root
}

type generator struct{ catalog.Catalog }

func (g generator) component(kind string, components []catalog.Component) node {
	properties := node{
		"meta": node{"description": "Notes of your own, which Foz ignores."},
		// An older way to name the component.
		"type": node{"type": "string", "doNotSuggest": true}, "plugin": node{"doNotSuggest": true},
	}
	if slices.Contains([]string{"input", "processor", "output", "cache", "rate_limit"}, kind) {
		properties["label"] = node{"type": []string{"string", "number"}, "description": "Its name in logs, metrics and references."}
	}
	switch kind {
	case "input", "output":
		properties["processors"] = g.field(catalog.Field{Type: "processor", Kind: "array", Description: "Processors for this " + kind + "'s messages."})
	case "metrics":
		properties["mapping"] = g.field(catalog.Field{Type: "string", Description: "A Bloblang mapping that renames or drops metrics."})
	}
	for _, c := range components {
		c.Config.Description, c.Config.Deprecated = c.Summary, c.Status == "deprecated"
		properties[c.Name] = g.field(c.Config)
	}
	return closed(properties)
}

func (g generator) field(f catalog.Field) node {
	n := g.value(f)
	if _, isRef := n["$ref"]; isRef { // draft 7 ignores what stands beside a $ref
		n = node{"allOf": []node{n}}
	}
	if text := strings.TrimSpace(f.Description); text != "" {
		n["description"] = text
	}
	if !slices.Contains([]string{"", `""`, "null", "[]", "{}"}, string(f.Default)) {
		n["default"] = f.Default
	}
	if f.Deprecated {
		n["deprecationMessage"] = "This is deprecated."
	}
	return n
}

func (g generator) value(f catalog.Field) node {
	item := f
	item.Kind = "scalar"
	switch f.Kind {
	case "2darray":
		item.Kind = "array"
		fallthrough
	case "array":
		return orVariable(node{"items": g.value(item)}, "array", "null")
	case "map":
		return orVariable(node{"additionalProperties": g.value(item)}, "object", "null")
	}
	switch f.Type {
	case "string":
		return text(f)
	case "int":
		return orVariable(node{}, "integer")
	case "float":
		return orVariable(node{}, "number")
	case "bool":
		return orVariable(node{}, "boolean")
	case "object":
		return g.object(f.Children)
	}
	if _, isComponent := g.Components[f.Type]; isComponent {
		return node{"$ref": "#/definitions/" + f.Type}
	}
	return node{}
}

func (g generator) object(fields []catalog.Field) node {
	if len(fields) == 0 {
		return node{} // lint doesn't look inside either
	}
	properties := node{}
	var required []string
	for _, f := range fields {
		properties[f.Name] = g.field(f)
		if _, isComponent := g.Components[f.Type]; f.Required() && !isComponent && f.Kind == "scalar" && len(f.Children) == 0 {
			required = append(required, f.Name)
		}
	}
	n := closed(properties)
	if required != nil {
		n["required"] = required
	}
	return n
}

func closed(properties node) node {
	return node{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
}

// orVariable relies on a pattern binding only strings.
func orVariable(n node, types ...string) node {
	maps.Copy(n, node{"type": append(types, "string"), "pattern": variable, "patternErrorMessage": "Expected " + types[0] + ", or a ${VARIABLE}."})
	return n
}

func text(f catalog.Field) node {
	var names, meanings, patterns []string
	for _, choice := range f.Choices() {
		names, meanings, patterns = append(names, choice[0]), append(meanings, choice[1]), append(patterns, anyCase(choice[0]))
	}
	if names != nil && f.Closed() {
		return node{"anyOf": []node{
			{"enum": names, "enumDescriptions": meanings},
			{"type": "string", "pattern": variable + "|^(" + strings.Join(patterns, "|") + ")$",
				"patternErrorMessage": "Expected one of " + strings.Join(names, ", ") + "."},
		}}
	}
	// Benthos reads any scalar as text. Editors would offer true and false for a type that named them.
	n := node{"not": node{"type": []string{"object", "array"}}, "errorMessage": "Expected text."}
	if names != nil {
		n["examples"] = names
	}
	return n
}

// anyCase makes a case-insensitive pattern, for which JSON Schema has no flag.
func anyCase(word string) string {
	var pattern strings.Builder
	for _, r := range regexp.QuoteMeta(word) {
		if unicode.IsLetter(r) {
			pattern.WriteString("[" + string(unicode.ToLower(r)) + string(unicode.ToUpper(r)) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return pattern.String()
}
