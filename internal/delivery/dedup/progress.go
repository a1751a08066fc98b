package dedup

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
)

// Progress tells outputs where an engine's inputs would restart, and so which stored offsets are no longer needed.
type Progress struct {
	inputs sync.Map // a component's name to its Ask
	wanted atomic.Bool
}

// Ask returns an input's committed offsets, or nil if they are unavailable.
type Ask func(context.Context) map[Key]int64

type progressKey struct{}

// ProgressOf returns the Progress that all of an engine's components share.
func ProgressOf(res *service.Resources) *Progress {
	found, _ := res.GetOrSetGeneric(progressKey{}, &Progress{})
	return found.(*Progress)
}

// Offer registers the input that owns res. It is still asked after it has closed.
func (p *Progress) Offer(res *service.Resources, ask Ask) { p.inputs.Store(engine.Name(res), ask) }

// Want records that an output will call Committed.
func (p *Progress) Want() { p.wanted.Store(true) }

// Wanted reports whether any output will.
func (p *Progress) Wanted() bool { return p.wanted.Load() }

// Committed asks every input, and reports whether all answered.
func (p *Progress) Committed(ctx context.Context) (offsets map[Key]int64, all bool) {
	offsets, all = map[Key]int64{}, true
	for _, ask := range p.inputs.Range {
		answer := ask.(Ask)(ctx)
		all = all && answer != nil
		for key, offset := range answer {
			if other, ok := offsets[key]; !ok || offset < other {
				offsets[key] = offset
			}
		}
	}
	return offsets, all
}
