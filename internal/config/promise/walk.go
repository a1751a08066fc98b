package promise

import (
	"regexp"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// component is an input or an output.
type component struct {
	node, settings configfile.Node
	kind           string
	// line is its own, or for a resource of another file, that of the reference.
	line    int
	foreign bool
	// above are the components that hold it.
	above []configfile.Node
}

// lineOf gives the line to name for one of its fields.
func (c component) lineOf(field configfile.Node) int {
	if c.foreign {
		return c.line
	}
	return field.Line()
}

func (c *checker) at(node configfile.Node, parent component) component {
	found := component{node: node, line: node.Line(), foreign: parent.foreign, above: append(slices.Clip(parent.above), parent.node)}
	if found.kind, found.settings = node.Component(); parent.foreign {
		found.line = parent.line
	}
	if slices.Contains(parent.above, node) { // resources or aliases that name each other
		found.kind = ""
	}
	return found
}

// resource finds what a reference names.
func (c *checker) resource(section string, reference component) component {
	node := c.Root.Get(section).Labelled(reference.settings.Text())
	for i := 0; i < len(c.Resources) && !node.Exists(); i++ {
		node, reference.foreign = c.Resources[i].Get(section).Labelled(reference.settings.Text()), true
	}
	return c.at(node, reference)
}

// maxComponents bounds a walk, as aliases can multiply a tree.
const maxComponents = 10_000

func (c *checker) walkInput(in component) {
	if in.kind == "" || len(c.inputs) > maxComponents {
		return
	}
	c.inputs = append(c.inputs, in)
	if in.kind == "resource" {
		c.walkInput(c.resource("input_resources", in))
	}
	for _, child := range slices.Concat(in.settings.Get("inputs").Items(), []configfile.Node{in.settings.Get("input"), in.settings.Get("child")}) {
		c.walkInput(c.at(child, in))
	}
}

// output is one with what the outputs above it expect of it.
type output struct {
	component
	// failsTo names the output that waits for it to fail.
	failsTo string
	// errored is set when it is there for messages that are flagged as failed.
	errored bool
	// spreadBy is the broker that gives it only some messages of a key.
	spreadBy *component
	// droppedBy is the drop_on that drops whatever it fails on, or is slow with.
	droppedBy *component
}

var (
	callsErrored = regexp.MustCompile(`\berrored\(\)|\berror\(\)\s*(!=\s*null|\.(contains|has_prefix|has_suffix|re_match)\()`)
	notErrored   = regexp.MustCompile(`!\s*(errored\(\)|\(\s*errored\(\)\s*\))|\berror\(\)\s*==\s*null|errored\(\)\s*(==\s*false|\.not\(\))`)
)

func (c *checker) walkOutput(out output) {
	if out.kind == "" || len(c.outputs) > maxComponents {
		return
	}
	if len(out.node.Get("processors").Find("catch")) > 0 {
		out.errored = false
	}
	c.outputs = append(c.outputs, out)
	below := func(node configfile.Node) output {
		child := out
		child.component = c.at(node, out.component)
		return child
	}
	switch out.kind {
	case "resource":
		out.component = c.resource("output_resources", out.component)
		c.walkOutput(out)
	case "fallback":
		items, rejected := out.settings.Items(), false
		for i, item := range items {
			child := below(item)
			if child.errored = child.errored || rejected; i < len(items)-1 {
				child.failsTo = "fallback"
			}
			rejected = rejected || child.kind == "reject_errored"
			c.walkOutput(child)
		}
	case "switch":
		onlyErroredLeft := false
		for _, item := range out.settings.Get("cases").Items() {
			child, check := below(item.Get("output")), strings.TrimSpace(item.Get("check").Text())
			child.errored = !notErrored.MatchString(check) && (child.errored || onlyErroredLeft || callsErrored.MatchString(check))
			onlyErroredLeft = onlyErroredLeft || check != "" && notErrored.FindString(check) == check && !is(item.Get("continue"), "true")
			c.walkOutput(child)
		}
	case "broker":
		items := out.settings.Get("outputs").Items()
		several := len(items) > 1 || !slices.Contains([]string{"", "1"}, out.settings.Get("copies").Text())
		for _, item := range items {
			child := below(item)
			if pattern := out.settings.Get("pattern"); several && (is(pattern, "round_robin") || is(pattern, "greedy")) {
				child.spreadBy = &out.component
			}
			c.walkOutput(child)
		}
	case "reject_errored":
		child := below(out.settings)
		child.errored = false
		// The fallback may be there only for what this rejects.
		child.failsTo = ""
		c.walkOutput(child)
	case "drop_on":
		child := below(out.settings.Get("output"))
		if is(out.settings.Get("error"), "true") || len(out.settings.Get("error_patterns").Items()) > 0 {
			child.failsTo = "drop_on"
		}
		if is(out.settings.Get("error"), "true") || out.settings.Get("back_pressure").Text() != "" {
			child.droppedBy = &out.component
		}
		c.walkOutput(child)
	case "retry":
		c.walkOutput(below(out.settings.Get("output")))
	default:
		c.walkDeadLetters(out.component)
	}
}

// walkDeadLetters walks the output that a component's dlq names.
func (c *checker) walkDeadLetters(of component) {
	if of.settings = of.settings.Get("dlq"); of.settings.Text() != "" {
		c.walkOutput(output{component: c.resource("output_resources", of)})
	}
}

func is(node configfile.Node, text string) bool { return strings.EqualFold(node.Text(), text) }
