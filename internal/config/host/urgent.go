package host

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

type stopKey struct{}

// StopsWith names the context that ends when the process is told to stop.
// Benthos tells an output so only after its input has had all acknowledged.
func StopsWith(stop context.Context, res *service.Resources) { res.SetGeneric(stopKey{}, stop) }

// Stopping reports that the process has been told to stop.
func Stopping(res *service.Resources) bool {
	stop, ok := res.GetGeneric(stopKey{})
	return ok && stop.(context.Context).Err() != nil
}

// Urgent reports that a message must not wait for more to join its batch: the
// process is stopping, a caller is waiting, or its input is held up until it is written.
func Urgent(res *service.Resources, m *service.Message) bool {
	delivery, ok := message.OriginOf(m).Delivery.(interface{ Urgent() bool })
	return Stopping(res) || ok && delivery.Urgent() || CallerWaits(res, m)
}
