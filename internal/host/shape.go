package host

import (
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/configfile"
)

// Shape is what a stream's config proves. The zero Shape proves nothing.
type Shape struct {
	// InOrder is set when batches reach the output in the order they were read,
	// and the output retries a failed one in place.
	InOrder bool
	// Sequential is set when, moreover, each output gets the messages of a source
	// in the source's order, so that the last one written vouches for all before.
	Sequential bool
	// OutputResource is the label of the resource that is the stream's output.
	OutputResource string
}

// inPlace lists the outputs that never let a batch overtake a failed one.
var inPlace = []string{"drop", "stdout"}

// RetriesInPlace declares, from an init function, that outputs of these types
// write one batch at a time and fail it only under on_error: reject.
func RetriesInPlace(outputs ...string) { inPlace = append(inPlace, outputs...) }

type shapeKey struct{}

// SetShape works out the shape of the one stream of an engine from its config.
func SetShape(res *service.Resources, config configfile.Node) {
	res.SetGeneric(shapeKey{}, shapeOf(config))
}

// ShapeOf returns what SetShape found.
func ShapeOf(res *service.Resources) Shape {
	found, _ := res.GetGeneric(shapeKey{})
	shape, _ := found.(Shape)
	return shape
}

func shapeOf(config configfile.Node) Shape {
	var shape Shape
	if kind, label := config.Get("output").Component(); kind == "resource" {
		shape.OutputResource = label.Text()
	}
	buffer, _ := config.Get("buffer").Component()
	threads := config.Get("pipeline", "threads")
	shape.InOrder = (buffer == "" || buffer == "none") &&
		(!threads.Exists() || threads.Text() == "1") &&
		holdsTheLine(config, config.Get("output"), 0)
	shape.Sequential = shape.InOrder && processesInOrder(config) && !sharesAnOutput(config) &&
		len(config.Find("http_server")) == 0 // its failures fail a whole batch
	return shape
}

// orderly lists the processors that neither reorder messages nor merge them.
var orderly = strings.Fields(`go_function bloblang bounds_check branch cache catch command compress decompress dedupe
	for_each grok http jmespath jq json_schema log mapping metric mutation noop parse_log rate_limit
	sleep split subprocess switch try unarchive workflow`)

func processesInOrder(config configfile.Node) bool {
	resources := config.Get("processor_resources")
	processors := resources.Items()
	for _, list := range []string{"processors", "try", "catch", "for_each"} {
		for _, parent := range config.Find(list) {
			processors = append(processors, parent.Get(list).Items()...)
		}
	}
	for _, ref := range config.Get("input").Find("resource") {
		if !config.Get("input_resources").Labelled(ref.Get("resource").Text()).Exists() {
			return false // it is in another file, with processors that we can't see
		}
	}
	return !slices.ContainsFunc(processors, func(p configfile.Node) bool {
		kind, settings := p.Component()
		if kind == "" {
			return false // it is a list of processors, which are among these
		}
		return !slices.Contains(orderly, kind) && (kind != "resource" || !resources.Labelled(settings.Text()).Exists())
	})
}

// sharesAnOutput reports whether two branches may lead to one output resource.
func sharesAnOutput(config configfile.Node) bool {
	seen := map[string]bool{}
	for _, ref := range slices.Concat(config.Get("output").Find("resource"), config.Get("output_resources").Find("resource")) {
		label := ref.Get("resource").Text()
		if seen[label] {
			return true
		}
		seen[label] = true
	}
	return false
}

func holdsTheLine(config, output configfile.Node, depth int) bool {
	if depth > 16 {
		return false // resources that name each other
	}
	kind, settings := output.Component()
	var children []configfile.Node
	switch kind {
	case "resource":
		children = append(children, config.Get("output_resources").Labelled(settings.Text()))
	case "switch":
		for _, c := range settings.Get("cases").Items() {
			children = append(children, c.Get("output"))
		}
		if strict := settings.Get("strict_mode"); strict.Exists() && !strings.EqualFold(strict.Text(), "false") {
			return false
		}
	case "broker":
		children = settings.Get("outputs").Items()
		if pattern := settings.Get("pattern").Text(); pattern != "" && pattern != "fan_out" {
			return false
		}
	default:
		return slices.Contains(inPlace, kind) && !strings.EqualFold(settings.Get("on_error").Text(), "reject")
	}
	return !slices.ContainsFunc(children, func(c configfile.Node) bool { return !holdsTheLine(config, c, depth+1) })
}
