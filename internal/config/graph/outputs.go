package graph

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/configfile"
)

// Branch is the way from a stream to one of its outputs.
type Branch struct {
	// Routed is set if it passes a switch.
	Routed bool
	// Standby is set if it gets only what an earlier output of a fallback refused.
	Standby bool
}

// BranchAt is for the output at a path of the stream's own config.
func BranchAt(path []string) Branch {
	b := Branch{Routed: slices.Contains(path, "switch")}
	for i := 1; i < len(path); i++ {
		b.Standby = b.Standby || path[i-1] == "fallback" && path[i] != "0"
	}
	return b
}

type branchesKey struct{ stream string }

// Branches gives, by label, the way to each output of a component's stream, if its config
// is known. Resources that only take dead letters are not among them.
func Branches(res *service.Resources) (branches map[string]Branch, known bool) {
	found, known := res.GetGeneric(branchesKey{engine.Stream(res)})
	branches, _ = found.(map[string]Branch)
	return branches, known
}

func branchesOf(config configfile.Node, resources []configfile.Node) map[string]Branch {
	files, branches := append([]configfile.Node{config}, resources...), map[string]Branch{}
	var walk func(output configfile.Node, b Branch, depth int)
	walk = func(output configfile.Node, b Branch, depth int) {
		if depth > maxOutputDepth {
			return
		}
		if label := output.Get("label").Text(); label != "" {
			if other, seen := branches[label]; seen { // the more direct way counts
				if b = (Branch{b.Routed && other.Routed, b.Standby && other.Standby}); b == other {
					return
				}
			}
			branches[label] = b
		}
		var children []configfile.Node
		kind, settings := output.Component()
		switch kind {
		case "":
		case "resource":
			for _, file := range files {
				children = append(children, file.Get("output_resources").Labelled(settings.Text()))
			}
		case "switch":
			for _, c := range settings.Get("cases").Items() {
				children, b.Routed = append(children, c.Get("output")), true
			}
		case "fallback":
			children = settings.Items()
		case "reject_errored":
			children = append(children, settings)
		case "dynamic":
			for _, child := range settings.Get("outputs").Fields() {
				children = append(children, child)
			}
		default: // such as broker, retry and drop_on
			children = append(settings.Get("outputs").Items(), settings.Get("output"))
		}
		for i, child := range children {
			walk(child, Branch{b.Routed, b.Standby || kind == "fallback" && i > 0}, depth+1)
		}
	}
	walk(config.Get("output"), Branch{}, 0)
	return branches
}
