// Package catalog reads the specs of a distribution's components, which Benthos
// gives out only as JSON. The graph of a config, the JSON Schema and the reference pages are made from it.
package catalog

import (
	"encoding/json"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Catalog is all that a config can hold.
type Catalog struct {
	// Config is the top level's fields.
	Config []Field
	// Components are by kind, such as "input" or "rate_limit".
	Components map[string][]Component
}

// Component is the spec of an input, an output or the like.
type Component struct {
	Name, Status, Summary, Description string
	Config                             Field
}

// Field is the spec of a setting.
type Field struct {
	Name, Description string
	// Type is string, int, float, bool, object, unknown, or a kind of component.
	Type string
	// Kind is scalar, array, 2darray or map.
	Kind string
	// Default is nil if there is none.
	Default          json.RawMessage
	Examples         []json.RawMessage
	Options          []string
	AnnotatedOptions [][2]string `json:"annotated_options"`
	Optional         bool        `json:"is_optional"`
	Advanced         bool        `json:"is_advanced"`
	Deprecated       bool        `json:"is_deprecated"`
	Secret           bool        `json:"is_secret"`
	Interpolated     bool
	Linter           string
	Children         []Field
}

var sections = map[string]string{
	"inputs": "input", "buffers": "buffer", "processors": "processor", "outputs": "output", "caches": "cache",
	"rate-limits": "rate_limit", "metrics": "metrics", "tracers": "tracer", "scanners": "scanner",
}

// Of is the catalog of a schema.
func Of(schema *service.ConfigSchema) (Catalog, error) {
	text, err := schema.MarshalJSONV0()
	if err != nil {
		return Catalog{}, err
	}
	return Parse(text)
}

// Parse reads what `foz list --format json-full` prints.
func Parse(text []byte) (Catalog, error) {
	var all map[string]json.RawMessage
	if err := json.Unmarshal(text, &all); err != nil {
		return Catalog{}, err
	}
	c := Catalog{Components: map[string][]Component{}}
	for section, kind := range sections {
		var components []Component
		if list, ok := all[section]; ok {
			if err := json.Unmarshal(list, &components); err != nil {
				return Catalog{}, err
			}
		}
		for _, component := range components {
			showBatchingDefaults(component.Config.Children)
		}
		c.Components[kind] = components
	}
	err := json.Unmarshal(all["config"], &c.Config)
	return c, err
}

// Settings gives the spec of a registered component, such as "input" and "stdin". An unknown one has an empty spec.
func Settings(kind, name string) Field {
	env := service.GlobalEnvironment()
	view, found := map[string]func(string) (*service.ConfigView, bool){
		"input": env.GetInputConfig, "buffer": env.GetBufferConfig, "processor": env.GetProcessorConfig,
		"output": env.GetOutputConfig, "cache": env.GetCacheConfig,
	}[kind](name)
	var component Component
	if found {
		text, _ := view.FormatJSON()         // a spec is plain data
		_ = json.Unmarshal(text, &component) // the same JSON as Parse reads
	}
	return component.Config
}

// Required reports that a config must set the field.
func (f Field) Required() bool {
	return !f.Optional && !f.Deprecated && f.Default == nil && (len(f.Children) == 0 || slices.ContainsFunc(f.Children, Field.Required))
}

// Choices are the field's options, each with its meaning if it has one.
func (f Field) Choices() [][2]string {
	choices := slices.Clone(f.AnnotatedOptions)
	for _, option := range f.Options {
		choices = append(choices, [2]string{option})
	}
	return choices
}

// Closed reports that lint takes only the Choices. Fields that list options as mere hints have no lint rule.
func (f Field) Closed() bool { return f.Linter != "" }
