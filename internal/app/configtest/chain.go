package configtest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/app/offline"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/host"
)

// Chain is processors that have been started, with no input or output.
type Chain struct {
	labels []string
	res    *service.Resources
	stop   func(context.Context) error
}

// Start starts processors that need no resources.
func Start(ctx context.Context, invocation host.Invocation, processors ...configfile.Node) (*Chain, error) {
	t := &target{resources: map[string][]configfile.Node{}}
	for _, processor := range processors {
		t.add(processor.Copy())
	}
	chain, err := t.start(invocation, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	if _, err := chain.Process(ctx); err != nil { // Benthos builds each at its first use
		_ = chain.Stop(ctx)
		return nil, cmp.Or(errors.Unwrap(err), err) // without Benthos's prefix, which names a label that we made up
	}
	return chain, nil
}

func (t *target) start(invocation host.Invocation, log *slog.Logger) (*Chain, error) {
	res, stop, err := offline.Build(t.resources, invocation, log)
	if err != nil {
		return nil, err
	}
	return &Chain{labels: t.labels, res: res, stop: stop}, nil
}

// Process passes the batches through each processor in turn.
func (c *Chain) Process(ctx context.Context, batches ...service.MessageBatch) ([]service.MessageBatch, error) {
	var err error
	for i := 0; i < len(c.labels) && err == nil; i++ {
		batches, err = offline.Process(ctx, c.res, c.labels[i], batches...)
	}
	return batches, err
}

// Stop closes the processors.
func (c *Chain) Stop(ctx context.Context) error { return c.stop(ctx) }
