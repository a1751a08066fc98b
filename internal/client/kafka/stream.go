package kafka

import (
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// withNamed gives a component and the resources that it names.
func withNamed(component configfile.Node, section string, resources []configfile.Node) []configfile.Node {
	found := []configfile.Node{component}
	for _, ref := range component.Find("resource") {
		for _, root := range resources {
			found = append(found, root.Get(section).Labelled(ref.Get("resource").Text()))
		}
	}
	return found
}

// InputsOf gives the settings of a stream's Kafka inputs. resources are the files that may define its resources.
func InputsOf(stream configfile.Node, resources []configfile.Node) (settings []configfile.Node) {
	for _, input := range withNamed(stream.Get("input"), "input_resources", resources) {
		for _, name := range Names {
			for _, component := range input.Find(name) {
				settings = append(settings, component.Get(name))
			}
		}
	}
	return settings
}

// TakesDeadLetters reports whether a stream has a topic after which to name one for dead letters.
func TakesDeadLetters(stream configfile.Node, resources []configfile.Node) bool {
	outputs := []configfile.Node{stream.Get("output")}
	if kind, _ := outputs[0].Component(); kind == "resource" {
		outputs = withNamed(outputs[0], "output_resources", resources)
	}
	return len(InputsOf(stream, resources)) > 0 || slices.ContainsFunc(outputs, func(output configfile.Node) bool {
		kind, settings := output.Component()
		return slices.Contains(Names, kind) && !strings.Contains(settings.Get("topic").Text(), "${!")
	})
}
