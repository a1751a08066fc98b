package configtest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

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
	text, err := yaml.Marshal(t.resources)
	if err != nil {
		return nil, err
	}
	builder := service.NewResourceBuilder()
	builder.SetLogger(log)
	builder.DisableLinting() // the config's own has been done, and a label that we add can fail it
	// Variables have been replaced once, and the builder would do it again.
	builder.SetEnvVarLookupFunc(func(context.Context, string) (string, bool) { return "$", true })
	if err := builder.AddYAML(strings.ReplaceAll(string(text), "${", "${DOLLAR}{")); err != nil {
		return nil, err
	}
	res, stop, err := builder.Build()
	if err != nil {
		return nil, err
	}
	host.Set(res, invocation)
	return &Chain{labels: t.labels, res: res, stop: stop}, nil
}

// Process passes the batches through each processor in turn.
func (c *Chain) Process(ctx context.Context, batches ...service.MessageBatch) ([]service.MessageBatch, error) {
	for _, label := range c.labels {
		var processor *service.ResourceProcessor
		if err := c.res.AccessProcessor(ctx, label, func(found *service.ResourceProcessor) { processor = found }); err != nil {
			return nil, err
		}
		var next []service.MessageBatch
		for _, batch := range batches {
			results, err := processor.ProcessBatch(ctx, batch)
			if err != nil {
				return nil, err
			}
			next = append(next, results...)
		}
		batches = next
	}
	return batches, nil
}

// Stop closes the processors.
func (c *Chain) Stop(ctx context.Context) error { return c.stop(ctx) }
