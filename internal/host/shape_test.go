package host

import (
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/configfile"
)

func init() { RetriesInPlace("ours") }

func TestShapeOf(t *testing.T) {
	inOrder := Shape{InOrder: true, Sequential: true}
	for config, want := range map[string]Shape{
		"":                             {},
		"output: {label: a, ours: {}}": inOrder,
		"output: {http_client: {}}":    {},

		"output: {ours: {on_error: dlq}}":    inOrder,
		"output: {ours: {on_error: Reject}}": {},
		"output: {fallback: [ours: {}]}":     {},

		"{output: {ours: {}}, pipeline: {threads: 1}, buffer: {none: {}}}": inOrder,
		"{output: {ours: {}}, pipeline: {threads: -1}}":                    {},
		"{output: {ours: {}}, buffer: {memory: {}}}":                       {},

		"output: {broker: {outputs: [ours: {}, drop: {}]}}":             inOrder,
		"output: {broker: {outputs: [ours: {}, http_client: {}]}}":      {},
		"output: {broker: {pattern: round_robin, outputs: [ours: {}]}}": {},

		"output: {switch: {strict_mode: false, cases: [output: {ours: {}}]}}": inOrder,
		"output: {switch: {strict_mode: True, cases: [output: {ours: {}}]}}":  {},
		"output: {switch: {cases: [output: {reject: no}]}}":                   {},

		"{output: {resource: a}, output_resources: [{label: a, ours: {}}]}":    {InOrder: true, Sequential: true, OutputResource: "a"},
		"{output: {resource: a}, output_resources: [{label: a, resource: a}]}": {OutputResource: "a"},
		"output: {resource: elsewhere}":                                        {OutputResource: "elsewhere"},

		"{output: {ours: {}}, pipeline: {processors: [try: [go_function: {}], split: {}]}}":                                     inOrder,
		"{output: {ours: {}}, pipeline: {processors: [try: [group_by: []]]}}":                                                   {InOrder: true},
		"{output: {ours: {}}, pipeline: {processors: [resource: elsewhere]}}":                                                   {InOrder: true},
		"{output: {ours: {}}, input: {resource: elsewhere}}":                                                                    {InOrder: true},
		"{output: {ours: {}}, pipeline: {processors: [resource: a]}, processor_resources: [{label: a, mapping: ''}]}":           inOrder,
		"output: {ours: {batching: {processors: [archive: {}]}}}":                                                               {InOrder: true},
		"{output: {switch: {cases: [output: {resource: a}, output: {resource: a}]}}, output_resources: [{label: a, ours: {}}]}": {InOrder: true},
	} {
		var root yaml.Node
		if err := yaml.Unmarshal([]byte(config), &root); err != nil {
			t.Fatal(err)
		}
		if got := shapeOf(configfile.Wrap(&root)); got != want {
			t.Errorf("%s: got %+v", config, got)
		}
	}
}
