package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/batcher"
)

// refusesOne fails the second message of its first batch.
type refusesOne struct {
	batches []string
	closed  bool
}

func (*refusesOne) Connect(context.Context) error { return nil }

func (o *refusesOne) WriteBatch(_ context.Context, batch service.MessageBatch) error {
	var values []string
	for _, m := range batch {
		value, _ := m.AsBytes()
		values = append(values, string(value))
	}
	if o.batches = append(o.batches, strings.Join(values, " ")); len(o.batches) > 1 {
		return nil
	}
	refusal := errors.New("not this one")
	return service.NewBatchError(batch, refusal).Failed(1, refusal)
}

func (o *refusesOne) Close(context.Context) error {
	o.closed = true
	return nil
}

func TestGatheringJoinsBatchesAndFailsSingleMessages(t *testing.T) {
	out, env := &refusesOne{}, service.NewEnvironment()
	err := env.RegisterBatchOutput("gathers", service.NewConfigSpec(),
		func(_ *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			return Batching(out, batcher.Limits{Count: 4, Bytes: 100, Period: time.Second}, res), service.BatchPolicy{}, 1, nil
		})
	builder := env.NewStreamBuilder()
	err = errors.Join(err, builder.SetYAML(`
input: {generate: {count: 4, batch_size: 2, interval: "", mapping: 'root = counter()'}}
output: {gathers: {}}
logger: {level: none}
http: {enabled: false}`))
	if err != nil {
		t.Fatal(err)
	}
	stream, err := builder.Build()
	if err != nil {
		t.Fatal(err)
	}
	if err := stream.Run(t.Context()); err != nil || !out.closed || !slices.Equal(out.batches, []string{"1 2 3 4", "2"}) {
		t.Errorf("got %+v, %v", out, err)
	}
}
