// Package scrape lists the processes of functions that have metrics of their own.
// The list is global, as Benthos gives an exporter no access to other components.
package scrape

import (
	"context"
	"sync"
)

// Target is one process.
type Target struct {
	// Labels tell its series from those of the others.
	Labels map[string]string
	// Read gives metric families as delimited protobuf. Calls must not overlap.
	Read func(context.Context) ([]byte, error)
}

var targets sync.Map

// Register adds a target.
func Register(t *Target) (unregister func()) {
	targets.Store(t, nil)
	return func() { targets.Delete(t) }
}

// Targets lists those that are registered.
func Targets() (all []*Target) {
	for t := range targets.Range {
		all = append(all, t.(*Target))
	}
	return all
}
