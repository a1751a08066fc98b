// Package lifecycle tells components when the process has built them all, and when it has been told to stop.
package lifecycle

import (
	"context"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
)

type (
	startKey struct{}
	builtKey struct{ stream string }
)

// gate is a channel that closes once.
type gate struct {
	opened chan struct{}
	open   func()
}

func newGate(res *service.Resources, key any) gate {
	opened := make(chan struct{})
	g := gate{opened, sync.OnceFunc(func() { close(opened) })}
	res.SetGeneric(key, g)
	return g
}

// HoldStart keeps [AwaitStart] waiting until start is called.
func HoldStart(res *service.Resources) (start func()) { return newGate(res, startKey{}).open }

// Hosted reports whether the foz command runs a component, and not another distribution.
func Hosted(res *service.Resources) bool {
	_, hosted := res.GetGeneric(startKey{})
	return hosted
}

// HoldStreams has [AwaitStart] also wait for the output of a stream that is added or reloaded later.
func HoldStreams(env *service.Environment) {
	engine.AroundStreams(env, func(res *service.Resources) {
		if Hosted(res) {
			newGate(res, builtKey{engine.Stream(res)})
		}
	}, func(res *service.Resources) {
		if g, held := res.GetGeneric(builtKey{engine.Stream(res)}); held {
			g.(gate).open()
		}
	})
}

// AwaitStart returns once every component is built. Benthos connects an input before that.
func AwaitStart(ctx context.Context, res *service.Resources) error {
	for _, key := range []any{builtKey{engine.Stream(res)}, startKey{}} {
		if g, held := res.GetGeneric(key); held {
			select {
			case <-g.(gate).opened:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}
