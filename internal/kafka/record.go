package kafka

import (
	"encoding/binary"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/message"
)

// MaxRecord fits the largest request that a broker takes by default. Below it,
// the topic's own limit decides.
const MaxRecord = 96 << 20

// Record makes a record of the whole message: key, value, and the headers that
// keep accepts (all if it is nil).
func Record(m *service.Message, topic string, keep func(name string) bool) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: KeyBytes(m, message.Key(m)), Value: message.Value(m)}
	var scratch [8]message.Header
	headers := message.AppendHeaders(scratch[:0], m)
	r.Headers = make([]kgo.RecordHeader, 0, len(headers))
	for _, h := range headers {
		switch {
		case keep != nil && !keep(h.Name):
		case h.Null:
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name})
		default:
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: append([]byte{}, h.Value...)})
		}
	}
	return r
}

// KeyBytes is key as a record's key: "" is none, unless m came with an empty one.
func KeyBytes(m *service.Message, key string) []byte {
	if key == "" && !message.OriginOf(m).EmptyKey {
		return nil
	}
	return append([]byte{}, key...)
}

// Size is at least what a batch of this record alone takes on the wire.
func Size(r *kgo.Record) int {
	const batchAndRecordHeaders = 100
	size := batchAndRecordHeaders + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 2*binary.MaxVarintLen32
	}
	return size
}
