package graph

import (
	"os"
	"testing"
	"testing/fstest"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/config/configfile"
)

func init() {
	Declare(Input, Source|DefaultDLQ, "kafka_franz")
	Declare(Processor, ordered|LazyMetadata|FailurePolicy, "go_function")
	Declare(Output, Sink|DefaultDLQ, "ours")
	service.MustRegisterBatchOutput("ours", service.NewConfigSpec().Field(service.NewBatchPolicyField("batching")), nil)
	// These declare no traits.
	service.MustRegisterBatchInput("undeclared", service.NewConfigSpec().Field(service.NewInputField("inner")), nil)
	service.MustRegisterBatchProcessor("undeclared", service.NewConfigSpec().Field(service.NewProcessorListField("inner")), nil)
	service.MustRegisterBatchOutput("undeclared", service.NewConfigSpec().Field(service.NewOutputField("inner")), nil)
}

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
		"{output: {ours: {}}, buffer: {memory: {}}}":                       {Buffered: true},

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
		"{output: {ours: {}}, input: {batched: {child: {kafka_franz: {}}, policy: {count: 9}}}}":                                inOrder,
		"{output: {ours: {}}, input: {resource: a}, input_resources: [{label: a, stdin: {}}]}":                                  inOrder,
		"{output: {ours: {}}, input: {resource: a}, input_resources: [{label: a, resource: elsewhere}]}":                        {InOrder: true},
		"{output: {ours: {}}, input: {broker: {inputs: [resource: a, resource: a]}}, input_resources: [{label: a, stdin: {}}]}": {InOrder: true},
		"{output: {ours: {}}, input: {dynamic: {}}}":                                                                            {InOrder: true},
		"{output: {ours: {}}, input: {inproc: a}}":                                                                              {InOrder: true},
		"{output: {ours: {}}, input: {broker: {inputs: [stdin: {}, unheard_of: {}]}}}":                                          {Merges: true},
		"{output: {ours: {}}, input: {batched: {child: {stdin: {}}, policy: {processors: [archive: {}]}}}}":                     {Merges: true},
		"{output: {ours: {}}, input: {sequence: {sharded_join: {type: outer}}}}":                                                {Merges: true, Ends: true},
		"{output: {ours: {}}, pipeline: {processors: [{type: try, plugin: [archive: {}]}]}}":                                    {Merges: true},
		"{output: {ours: {}}, pipeline: {processors: [workflow: {branch_resources: [elsewhere]}]}}":                             {InOrder: true},
		"{output: {ours: {}}, pipeline: {processors: [workflow: {order: [[a]], branches: {a: {}}}]}}":                           inOrder,
		"{output: {broker: {outputs: [&a {resource: a}, *a]}}, output_resources: [{label: a, ours: {}}]}":                       {InOrder: true},
		"output: &a {broker: {outputs: [*a]}}":                                                                                  {},
		"output: {type: ours, plugin: {on_error: reject}}":                                                                      {},
		"pipeline: {processors: [workflow: {branches: {a: {request_map: 'root = this.from_all()'}}}]}":                          {Merges: true},
		"pipeline: {processors: [http: {url: '${! content().from(1) }'}]}":                                                      {Merges: true},
		`pipeline: {processors: [mapping: 'from "missing.blobl"']}`:                                                             {Merges: true},
		"output: {ours: {batching: {processors: [archive: {}]}}}":                                                               {Merges: true},
		"{output: {ours: {}}, pipeline: {processors: [mapping: 'root = content().from_all()']}}":                                {Merges: true},
		"{output: {ours: {}}, pipeline: {processors: [switch: [processors: [a_template: {}]]]}}":                                {Merges: true},
		"{output: {switch: {cases: [output: {resource: a}, output: {resource: a}]}}, output_resources: [{label: a, ours: {}}]}": {InOrder: true},
	} {
		got := Build(parse(t, config)).shape()
		if got.FirstStateful, got.OnlyOurs, got.Distinct, got.Routing = "", false, false, ""; got != want {
			t.Errorf("%s: got %+v", config, got)
		}
	}
	if !Build(parse(t, "output: {ours: {}}"), parse(t, "processor_resources: [{label: a, archive: {}}]")).shape().Merges {
		t.Error("a processor in a file of resources is not seen to merge")
	}
}

func TestMappingsInFilesAreRead(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.CopyFS("maps", fstest.MapFS{
		"plain.blobl":   {Data: []byte("import \"./plain.blobl\"\n# import \"gone.blobl\"\nroot = this")},
		"outer.blobl":   {Data: []byte("import \"./merging.blobl\"\nroot = this.apply(\"all\")")},
		"merging.blobl": {Data: []byte("map all { root = content().from_all() }")},
	}); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]bool{"plain": false, "outer": true} {
		if got := Build(parse(t, `pipeline: {processors: [mapping: 'from "maps/`+file+`.blobl"']}`)).shape().Merges; got != want {
			t.Errorf("%s: got %v", file, got)
		}
	}
}

func TestFirstStateful(t *testing.T) {
	for config, want := range map[string]string{
		"pipeline: {processors: [log: {}, go_function: {}, go_function: {}]}":                           "pipeline.processors.1",
		"{input: {stdin: {}, processors: [dedupe: {}]}, pipeline: {processors: [go_function: {}]}}":     "input.processors.0",
		"{input: {resource: a}, pipeline: {processors: [go_function: {}]}}":                             "",
		"{input: {broker: {inputs: [processors: [dedupe: {}]]}}, pipeline: {processors: [dedupe: {}]}}": "",
		"{pipeline: {processors: [mapping: '']}, output: {processors: [go_function: {}]}}":              "output.processors.0",
		"pipeline: {processors: [mapping: 'root = content().from(0)', go_function: {}]}":                "",
	} {
		if got := Build(parse(t, config)).shape().FirstStateful; got != want {
			t.Errorf("%s: got %q", config, got)
		}
	}
}

func TestOnlyOurs(t *testing.T) {
	for config, want := range map[string]bool{
		"output: {ours: {}}": true,
		"{output: {ours: {}}, pipeline: {processors: [go_function: {}]}}":     true,
		`output: {ours: {table: '${! @table.lowercase() }_${! meta("a") }'}}`: true,
		"output: {ours: {table: '${! @kafka_offset }'}}":                      false,
		"output: {ours: {table: '${! @.keys().join() }'}}":                    false,
		"output: {ours: {batching: {check: 'true'}}}":                         false,
		"output: {ours: {}, processors: [mapping: '']}":                       false,
		"output: {broker: {outputs: [ours: {}]}}":                             false,
		"{output: {ours: {}}, pipeline: {processors: [log: {}]}}":             false,
		"{output: {ours: {}}, input: {read_until: {check: 'true'}}}":          false,
		"{output: {ours: {}}, buffer: {memory: {}}}":                          false,
	} {
		if got := Build(parse(t, config)).shape().OnlyOurs; got != want {
			t.Errorf("%s: got %v", config, got)
		}
	}
}

func TestDistinct(t *testing.T) {
	for config, want := range map[string]bool{
		"{output: {retry: {output: {ours: {}}}}, pipeline: {processors: [go_function: {}, mapping: '']}}": true,
		"pipeline: {processors: [try: [unarchive: {}]]}":                                                  false,
		"pipeline: {processors: [resource: elsewhere]}":                                                   false,
		"output: {broker: {outputs: [resource: a, resource: a]}}":                                         false,
	} {
		if got := Build(parse(t, config)).shape().Distinct; got != want {
			t.Errorf("%s: got %v", config, got)
		}
	}
}

func parse(t rapid.TB, config string) configfile.Node {
	root, err := configfile.Parse(config)
	if err != nil {
		t.Fatalf("%s: %v", config, err)
	}
	return root
}
