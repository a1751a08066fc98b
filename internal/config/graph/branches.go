package graph

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Branch is the route from a stream to one of its outputs.
type Branch struct {
	// Routed is set if it passes a switch.
	Routed bool
	// Standby is set if it gets only what an earlier output of a fallback refused.
	Standby bool
}

// BranchAt gives the route to the output at a path.
func BranchAt(path []string) Branch {
	b := Branch{Routed: slices.Contains(path, "switch")}
	for i := 1; i < len(path); i++ {
		b.Standby = b.Standby || path[i-1] == "fallback" && path[i] != "0"
	}
	return b
}

// Branches gives, by label, the route to each output of a component's stream, if its config
// is known. Resources that only take dead letters are not among them.
func Branches(res *service.Resources) (branches map[string]Branch, known bool) {
	found, known := analysisOf(res)
	return found.branches, known
}

func (g *Graph) branches() map[string]Branch {
	branches := map[string]Branch{}
	for _, output := range g.Output.Tree().Of(Output) {
		b := BranchAt(output.Path)
		if other, seen := branches[output.Label]; seen { // the more direct route counts
			b = Branch{b.Routed && other.Routed, b.Standby && other.Standby}
		}
		branches[output.Label] = b
	}
	delete(branches, "")
	return branches
}
