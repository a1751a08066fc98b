package httppost

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/sink/httppost"
)

type output struct {
	client     *httppost.Client
	policy     *failure.Policy
	workers    int
	unregister func()
}

// Connect does nothing, as no request other than a message's is known to be harmless.
func (o *output) Connect(context.Context) error { return nil }

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	return o.policy.RunEach(ctx, batch, o.workers, o.client.Post)
}

func (o *output) Close(context.Context) error {
	o.unregister()
	o.client.Close()
	return nil
}
