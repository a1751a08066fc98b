package graph

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"
)

// A random config is made of these, with each %i, %p and %o replaced by an input, a processor or an output.
var (
	leaves = map[byte][]string{
		'i': {"{kafka_franz: {}}", "{stdin: {}}"},
		'p': {"{mapping: ''}", "{go_function: {}}", "{log: {}}", "{dedupe: {}}"},
		'o': {"{ours: {}}", "{drop: {}}"},
	}
	containers = map[byte][]string{
		'i': {"{broker: {inputs: [%i, %i]}}", "{stdin: {}, processors: [%p]}", "{batched: {child: %i, policy: {processors: [%p]}}}", "{type: read_until, plugin: {input: %i}}"},
		'p': {"{try: [%p, %p]}", "{switch: [{processors: [%p]}]}", "{processors: [%p]}", "{type: catch, plugin: [%p]}", "{branch: {processors: [%p]}}"},
		'o': {"{broker: {outputs: [%o, %o]}}", "{switch: {cases: [{output: %o}]}}", "{ours: {batching: {processors: [%p]}}}", "{drop: {}, processors: [%p]}"},
	}
	sections = map[byte]string{'i': "input_resources", 'p': "processor_resources", 'o': "output_resources"}
)

// randomConfig gives a stream that keeps order, and the resources that it uses. The text has
// each leaf between the marks < and >, after a letter for its type.
func randomConfig(t *rapid.T) (stream, resources string) {
	defined := map[byte][]string{}
	var fill func(text string, depth int) string
	fill = func(text string, depth int) string {
		before, after, found := strings.Cut(text, "%")
		if !found {
			return text
		}
		class := after[0]
		var component string
		if depth < 3 && rapid.Bool().Draw(t, "nested") {
			component = fill(rapid.SampledFrom(containers[class]).Draw(t, "container"), depth+1)
		} else {
			component = fmt.Sprintf("<%c%s>", class, rapid.SampledFrom(leaves[class]).Draw(t, "leaf"))
		}
		if component[0] == '{' && rapid.Bool().Draw(t, "resource") {
			label := fmt.Sprintf("%c%d", class, len(defined[class]))
			defined[class] = append(defined[class], "{label: "+label+", "+component[1:])
			component = "{resource: " + label + "}"
		}
		return before + component + fill(after[1:], depth)
	}
	stream = fill("input: %i\npipeline: {processors: [%p]}\noutput: %o\n", 0)
	for _, class := range []byte("ipo") {
		resources += fmt.Sprintf("%s: [%s]\n", sections[class], strings.Join(defined[class], ", "))
	}
	return stream, resources
}

var unmarked = strings.NewReplacer("<i", "", "<p", "", "<o", "", ">", "")

func TestResourcesMayBeInAnyFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stream, resources := randomConfig(t)
		stream, resources = unmarked.Replace(stream), unmarked.Replace(resources)
		together, apart := Build(parse(t, stream+resources)), Build(parse(t, stream), parse(t, resources))
		if shape := together.shape(); !shape.Sequential || !shape.Distinct || shape != apart.shape() || !maps.Equal(together.branches(), apart.branches()) {
			t.Fatalf("%s%s gives %+v in one file, and %+v in two", stream, resources, shape, apart.shape())
		}
	})
}

func TestOneUnknownComponentProvesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stream, resources := randomConfig(t)
		parts := strings.Split(stream+"---\n"+resources, "<")
		i := rapid.IntRange(1, len(parts)-1).Draw(t, "leaf")
		leaf, rest, _ := strings.Cut(parts[i], ">")
		class, inner := leaf[:1], leaf[1:]
		if class == "p" {
			inner = "[" + inner + "]"
		}
		unknown := rapid.SampledFrom([]string{"{unregistered: {}}", "{resource: missing}", "{undeclared: {inner: " + inner + "}}"}).Draw(t, "unknown")
		parts[i] = class + unknown + ">" + rest
		stream, resources, _ = strings.Cut(unmarked.Replace(strings.Join(parts, "<")), "---\n")

		shape := Build(parse(t, stream), parse(t, resources)).shape()
		if shape.Sequential || shape.OnlyOurs || shape.Distinct || class == "o" && shape.InOrder || class == "i" && shape.FirstStateful != "" ||
			class != "o" && !strings.Contains(unknown, "missing") && !shape.Merges {
			t.Fatalf("%s%s gives %+v", stream, resources, shape)
		}
	})
}

func TestBranches(t *testing.T) {
	g := Build(parse(t, `
output:
  fallback:
    - undeclared: {inner: {label: first, ours: {dlq: dead}}}
    - switch: {cases: [output: {resource: far}, output: {resource: twice}]}
    - resource: twice`),
		parse(t, "output_resources: [{label: far, retry: {output: {label: inner, ours: {}}}}, {label: twice, ours: {}}, {label: dead, ours: {}}]"))
	want := map[string]Branch{"first": {}, "far": {true, true}, "inner": {true, true}, "twice": {Standby: true}}
	if got := g.branches(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestHasDefaultDLQ(t *testing.T) {
	resources := parse(t, "{input_resources: [{label: near, resource: far}, {label: far, kafka_franz: {}}], output_resources: [{label: out, ours: {topic: a}}]}")
	for config, want := range map[string]bool{
		"input: {broker: {inputs: [stdin: {}, resource: near]}}": true,
		"input: {stdin: {}}":                              false,
		"output: {ours: {topic: a}}":                      true,
		"output: {resource: out}":                         true,
		"output: {ours: {topic: '${! @a }'}}":             false,
		"output: {broker: {outputs: [ours: {topic: a}]}}": false,
	} {
		if got := Build(parse(t, config), resources).HasDefaultDLQ(); got != want {
			t.Errorf("%s: got %v", config, got)
		}
	}
}

func TestATreeThatAliasesMultiplyIsBounded(t *testing.T) {
	config := "output: {ours: {}}\npipeline:\n  processors:\n    - &a0 {noop: {}}\n"
	for i := range 40 {
		config += fmt.Sprintf("    - &a%d {try: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	if shape := Build(parse(t, config)).shape(); shape != (Shape{Merges: true}) {
		t.Errorf("got %+v", shape)
	}
}

// An upgrade of Benthos that adds a component fails this, so that someone decides on its traits.
func TestBuiltInComponentsHaveTraits(t *testing.T) {
	check := func(of Type) func(string, *service.ConfigView) {
		return func(kind string, _ *service.ConfigView) {
			hasNone := map[string]bool{"archive": true, "dynamic": of == Output, "undeclared": true, "tagged": true, "endless": true, "nesting": true, "failing": true}
			if declared[kindKey{of, kind}] == 0 && !hasNone[kind] {
				t.Errorf("%s %s has no traits", of, kind)
			}
		}
	}
	service.GlobalEnvironment().WalkInputs(check(Input))
	service.GlobalEnvironment().WalkProcessors(check(Processor))
	service.GlobalEnvironment().WalkOutputs(check(Output))
}
