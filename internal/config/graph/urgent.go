package graph

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/lifecycle"
	"github.com/foz-stream/foz/internal/model/message"
)

// Urgent reports that a message must not wait for more to join its batch: the
// process is stopping, a caller is waiting, or its input is held up until it is written.
func Urgent(res *service.Resources, m *service.Message) bool {
	delivery, ok := message.OriginOf(m).Delivery.(interface{ Urgent() bool })
	return lifecycle.Stopping(res) || ok && delivery.Urgent() || CallerWaits(res, m)
}

// CallerWaits reports whether a caller of http_server is waiting for the message.
func CallerWaits(res *service.Resources, m *service.Message) bool {
	return message.FromHTTP(m) && !ShapeOf(res).Buffered
}
