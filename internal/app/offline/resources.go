// Package offline builds the parts of a config for a command that doesn't run it: processors that
// can be called, and the means to read what its input and its outputs are connected to.
package offline

import (
	"context"
	"log/slog"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/host"
)

// Build makes an engine of resources, by the names of their sections. It builds each at its first use.
func Build(resources map[string][]configfile.Node, invocation host.Invocation, log *slog.Logger) (_ *service.Resources, stop func(context.Context) error, _ error) {
	text, err := yaml.Marshal(resources)
	if err != nil {
		return nil, nil, err
	}
	builder := service.NewResourceBuilder()
	builder.SetLogger(log)
	builder.DisableLinting() // the config's own has been done, and a label that we add can fail it
	// Variables have been replaced once, and the builder would do it again.
	builder.SetEnvVarLookupFunc(func(context.Context, string) (string, bool) { return "$", true })
	if err := builder.AddYAML(strings.ReplaceAll(string(text), "${", "${DOLLAR}{")); err != nil {
		return nil, nil, err
	}
	res, stop, err := builder.Build()
	if err == nil {
		host.Set(res, invocation)
	}
	return res, stop, err
}

// Process passes batches through the processor resource with a label.
func Process(ctx context.Context, res *service.Resources, label string, batches ...service.MessageBatch) (results []service.MessageBatch, err error) {
	var processor *service.ResourceProcessor
	if err := res.AccessProcessor(ctx, label, func(found *service.ResourceProcessor) { processor = found }); err != nil {
		return nil, err
	}
	for _, batch := range batches {
		next, err := processor.ProcessBatch(ctx, batch)
		if err != nil {
			return nil, err
		}
		results = append(results, next...)
	}
	return results, nil
}
