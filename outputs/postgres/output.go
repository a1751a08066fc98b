package postgres

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/failure"
	"github.com/foz-stream/foz/internal/postgres"
)

type output struct {
	policy *failure.Policy
	writer *postgres.Writer
}

func (o *output) Connect(ctx context.Context) error {
	return o.policy.Connect(ctx, o.writer.Connect)
}

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	return o.policy.Run(ctx, batch, failure.Work{Attempt: o.writer.Apply})
}

func (o *output) Close(ctx context.Context) error {
	o.writer.Close(ctx)
	return nil
}
