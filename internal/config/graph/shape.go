// Package graph works out what a config proves about its stream.
package graph

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/model/message"
)

// Shape is what a stream's config proves, and the hazards that it shows.
type Shape struct {
	// InOrder is set when batches reach the output in the order they were read,
	// and the output retries a failed one in place.
	InOrder bool
	// Sequential is set when, moreover, each output gets the messages of a source
	// in the source's order, so that the last one written vouches for all before.
	Sequential bool
	// OnlyOurs is set when only our components see the messages, and no
	// interpolation reads the metadata that a lean message lacks.
	OnlyOurs bool
	// Distinct is set when no two messages that reach an output have one position,
	// unless one is a repeat of the other.
	Distinct bool
	// OutputResource is the label of the resource that is the stream's output.
	OutputResource string
	// FirstStateful is the path of the first processor that may remember messages.
	// Up to it, a message can be sent again with no harm.
	FirstStateful string

	// Merges is set when a processor may make one message of several. That has
	// the origin of the first, which then says nothing of the others.
	Merges bool
	// Buffered is set when messages are acknowledged before they are written.
	Buffered bool
	// Ends is set when the input runs out. It says so only once all that it read is written.
	Ends bool
	// Routing is a digest of what decides which output gets a message.
	Routing string
}

// inPlace lists the outputs that never let a batch overtake a failed one.
var inPlace = []string{"drop", "stdout"}

// OurOutputs lists the types of Foz's outputs.
func OurOutputs() []string { return inPlace[2:] }

// IsOurOutput reports whether a type of output is Foz's.
func IsOurOutput(kind string) bool { return slices.Contains(OurOutputs(), kind) }

// RetriesInPlace declares, from an init function, that outputs of these types
// write one batch at a time and fail it only under on_error: reject.
func RetriesInPlace(outputs ...string) { inPlace = append(inPlace, outputs...) }

type (
	shapeKey struct{ stream string }
	fixedKey struct{ stream string }
)

// SetShape works out the shape of a stream, "" outside streams mode, from its
// config and those of its resources, with templates expanded. Of one that can be
// replaced while Foz runs, only the hazards are kept.
func SetShape(res *service.Resources, stream string, replaceable bool, config configfile.Node, resources ...configfile.Node) {
	shape := shapeOf(config, resources...)
	if replaceable {
		shape = Shape{Merges: shape.Merges, Buffered: shape.Buffered, Routing: shape.Routing}
	}
	res.SetGeneric(shapeKey{stream}, shape)
	res.SetGeneric(fixedKey{stream}, !replaceable)
	res.SetGeneric(branchesKey{stream}, branchesOf(config, resources))
}

// ShapeOf returns what SetShape found for a component's stream.
func ShapeOf(res *service.Resources) Shape {
	found, _ := res.GetGeneric(shapeKey{engine.Stream(res)})
	shape, _ := found.(Shape)
	return shape
}

// CallerWaits reports whether a caller of http_server is waiting for the message.
func CallerWaits(res *service.Resources, m *service.Message) bool {
	return message.FromHTTP(m) && !ShapeOf(res).Buffered
}

func shapeOf(config configfile.Node, resources ...configfile.Node) Shape {
	buffer, _ := config.Get("buffer").Component()
	inputs := inputsOf(config)
	shape := Shape{
		Merges:   inputs.unknown || merges(config) || slices.ContainsFunc(resources, merges),
		Buffered: buffer != "" && buffer != "none",
		Ends:     ends(config.Get("input")),
		Routing:  routing(config.Get("output")),
	}
	if kind, label := config.Get("output").Component(); kind == "resource" {
		shape.OutputResource = label.Text()
	}
	plain := !shape.Merges && !inputs.hidden
	if plain {
		shape.FirstStateful = firstStateful(config)
	}
	threads := config.Get("pipeline", "threads")
	shape.InOrder = !shape.Buffered && !shape.Merges && (!threads.Exists() || threads.Text() == "1") &&
		holdsTheLine(config, config.Get("output"), 0)
	shape.Sequential = shape.InOrder && plain && processesOnlyWith(orderly, config) && !sharesAnOutput(config) &&
		len(config.Find("http_server")) == 0 // its failures fail a whole batch
	shape.Distinct = plain && processesOnlyWith(single, config) && !sharesAnOutput(config) && len(config.Find("dynamic")) == 0
	shape.OnlyOurs = shape.Sequential && onlyOurs(config)
	return shape
}

func ends(input configfile.Node) bool {
	kind, settings := input.Component()
	return slices.Contains([]string{"file", "csv", "stdin", "sequence", "read_until"}, kind) ||
		kind == "generate" && strings.Trim(settings.Get("count").Text(), "0") != ""
}

func routing(output configfile.Node) string {
	var rules [][]string
	for _, field := range []string{"check", "processors"} {
		for _, holder := range output.Find(field) {
			rules = append(rules, holder.Get(field).Texts())
		}
	}
	if len(rules) == 0 {
		return ""
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", rules))
	return hex.EncodeToString(digest[:4])
}

// readsAHeader matches an interpolation that can't see bookkeeping but by its name.
var readsAHeader = regexp.MustCompile(`\$\{!\s*(@\w+|meta(data)?\("\w+"\))(\.\w+\(("\w*",? ?)*\))*\s*\}`)

// onlyOurs leaves out output resources: a dead letter is never lean.
func onlyOurs(config configfile.Node) bool {
	kind, _ := config.Get("output").Component()
	if !slices.Contains(inPlace, kind) || len(config.Get("input").Find("resource"))+len(config.Get("input").Find("check")) > 0 ||
		len(config.Get("output").Find("check")) > 0 {
		return false
	}
	for _, section := range []string{"input", "pipeline", "output"} {
		for _, p := range processorsOf(config.Get(section)) {
			if kind, _ := p.Component(); kind != "go_function" {
				return false
			}
		}
	}
	return !slices.ContainsFunc(config.Get("output").Texts(), func(text string) bool {
		return strings.Contains(text, "${!") && (strings.Contains(text, "kafka_") || strings.Contains(readsAHeader.ReplaceAllString(text, ""), "${!"))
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

// maxOutputDepth ends a walk through resources that name each other.
const maxOutputDepth = 16

func holdsTheLine(config, output configfile.Node, depth int) bool {
	if depth > maxOutputDepth {
		return false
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
