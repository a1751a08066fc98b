package engine

import (
	"context"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// After revises what a processor made of a batch.
type After func(in service.MessageBatch, out []service.MessageBatch, err error) ([]service.MessageBatch, error)

// AfterProcessors asks choose, as each of env's processors is built, what to run
// after it. With nil the processor is left alone. settings is a *yaml.Node or plain values.
func AfterProcessors(env *service.Environment, choose func(kind string, settings any, res *service.Resources) After) {
	intercept(env, "processors", func(c construction) []reflect.Value {
		built := c.build()
		if after := choose(c.kind, c.settings, c.res); after != nil && built[1].IsNil() {
			built[0] = reflect.ValueOf(follow(built[0].Interface(), after, service.NewInternalResources, service.NewInternalMessage))
		}
		return built
	})
}

type batchProcessor[Batch any] interface {
	ProcessBatch(context.Context, Batch) ([]Batch, error)
	Close(context.Context) error
}

// follow exists to have the compiler infer types, as nacking does.
func follow[
	Manager interface {
		NewProcessor(Config) (Processor, error)
	},
	Config any,
	Processor batchProcessor[Batch],
	Batch ~[]Part,
	Part any,
](inner any, after After, _ func(Manager) *service.Resources, wrap func(Part) *service.Message) any {
	return &followed[Processor, Batch, Part]{inner.(Processor), after, wrap}
}

type followed[Processor batchProcessor[Batch], Batch ~[]Part, Part any] struct {
	inner Processor
	after After
	wrap  func(Part) *service.Message
}

func (f *followed[Processor, Batch, Part]) ProcessBatch(ctx context.Context, parts Batch) ([]Batch, error) {
	in := messagesOf(parts, f.wrap)
	results, err := f.inner.ProcessBatch(ctx, parts)
	var out []service.MessageBatch
	for _, result := range results {
		out = append(out, messagesOf(result, f.wrap))
	}
	out, err = f.after(in, out, err)
	results = nil
	for _, batch := range out {
		results = append(results, partsOf[Batch](batch))
	}
	return results, err
}

func (f *followed[Processor, Batch, Part]) Close(ctx context.Context) error {
	return f.inner.Close(ctx)
}

// UnwrapProc is how a workflow finds the branch in a resource.
func (f *followed[Processor, Batch, Part]) UnwrapProc() Processor { return f.inner }
