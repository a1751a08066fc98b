package kafka

import (
	"context"
	"encoding/binary"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/model/message"
)

// Record converts a message to a record: its key, its value, and the headers that keep accepts (all if keep is nil).
func Record(m *service.Message, topic string, keep func(name string) bool) *kgo.Record {
	r := &kgo.Record{Topic: topic, Value: message.Value(m)}
	SetKey(r, m, message.Key(m))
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

// SetKey sets the key of m's record. "" means no key, unless m came with an empty one. A record
// with no key still goes to the partition of the key that m came with: see [KeyPartitioner].
func SetKey(r *kgo.Record, m *service.Message, key string) {
	o := message.OriginOf(m)
	if key != "" || o.EmptyKey {
		r.Key = append([]byte{}, key...)
	} else if r.Key = nil; o.Key != nil {
		r.Context = context.WithValue(context.Background(), removedKey{}, o.Key)
	}
}

// Size is an upper bound on the wire size of a batch with only this record.
func Size(r *kgo.Record) int {
	const batchAndRecordHeaders = 100
	size := batchAndRecordHeaders + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value) + 2*binary.MaxVarintLen32
	}
	return size
}
