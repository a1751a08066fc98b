// Package registry finds those components of a stream that have a role, such as the outputs that store an input's positions.
package registry

import (
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/graph"
)

// Member is an output in the role T.
type Member[T any] struct {
	Output T
	// Name is how a sentence refers to it.
	Name string
	// Sole is set if it is the stream's whole output.
	Sole bool
	graph.Branch

	stream, label string
	// shared is set for a resource, or an output inside one.
	shared bool
}

// members is what all of an engine's components share.
type members[T any] struct {
	mu  sync.Mutex
	all []*Member[T]
}

type membersKey[T any] struct{}

func membersOf[T any](res *service.Resources) *members[T] {
	found, _ := res.GetOrSetGeneric(membersKey[T]{}, &members[T]{})
	return found.(*members[T])
}

// Add registers the output that owns res. Call it from the output's constructor, and call leave when it closes.
func Add[T any](res *service.Resources, output T) (leave func()) {
	path, r := engine.Path(res), membersOf[T](res)
	m := &Member[T]{
		Output: output, Name: "the output", stream: engine.Stream(res), label: res.Label(),
		shared: len(path) > 0 && path[0] == "output_resources", Sole: len(path) == 1, Branch: graph.BranchAt(path),
	}
	if name := engine.Name(res); name != "output" {
		m.Name = "output " + name
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, m)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.all = slices.DeleteFunc(r.all, func(other *Member[T]) bool { return other == m })
	}
}

// In lists the members that are a stream's own, or resources.
func In[T any](res *service.Resources, stream string) (found []T) {
	r := membersOf[T](res)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.all {
		if m.stream == stream || m.stream == "" {
			found = append(found, m.Output)
		}
	}
	return found
}

// OfStream lists the members that get the messages of the input that owns res.
func OfStream[T any](res *service.Resources) (found []Member[T]) {
	stream, shape, r := engine.Stream(res), graph.ShapeOf(res), membersOf[T](res)
	branches, known := graph.Branches(res)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, registered := range r.all {
		m, ours := *registered, registered.stream == stream
		if m.shared {
			m.Branch, ours = branches[m.label]
			m.Sole, ours = m.Sole && m.label == shape.OutputResource, ours || !known
		}
		if ours {
			found = append(found, m)
		}
	}
	return found
}
