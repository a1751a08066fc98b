package configfile

import (
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Component is a component of a config.
type Component struct {
	// Type is input, processor, output and so on. Kind is the name that it is registered under.
	Type, Kind string
	Path       string
	// Node is missing if a key on its path has a dot.
	Node Node
}

// Walk visits a config's components, each before those that it holds. Unlike
// [Node.Find] it follows their specs, so they must be registered. visit may
// return [service.ErrSkipComponents].
func (n Node) Walk(visit func(Component) error) error {
	if n.node == nil {
		return nil
	}
	walker := service.GlobalEnvironment().FullConfigSchema("", "").NewStreamConfigWalker()
	return walker.WalkComponentsAny(n.node, func(c *service.WalkedComponent) error {
		at := n
		for step := range strings.SplitSeq(c.Path, ".") {
			if i, err := strconv.Atoi(step); err == nil && i < len(at.Items()) {
				at = at.Items()[i]
			} else {
				at = at.Get(step)
			}
		}
		return visit(Component{Type: c.ComponentType, Kind: c.Name, Path: c.Path, Node: at})
	})
}
