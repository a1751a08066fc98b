package kafka

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/message"
)

// messages makes the batch for a delivery.
func messages(records []*kgo.Record, d *delivery, feed *message.Feed) service.MessageBatch {
	batch := make(service.MessageBatch, 0, len(records))
	origins := make([]message.Origin, len(records))
	source := d.Key()
	// Metadata holds interfaces; those that records share are made once.
	var topic, partition any = source.Name, int(source.Partition)
	var headers []message.Header
	var values []any
	for i, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		if !sameHeaders(headers, r.Headers) {
			headers, values = make([]message.Header, len(r.Headers)), values[:0]
			for n, h := range r.Headers {
				headers[n] = message.Header{Name: h.Key, Value: string(h.Value), Null: h.Value == nil}
				values = append(values, headers[n].Value)
			}
		}

		m := service.NewMessage(r.Value)
		for n, h := range headers {
			m.MetaSetMut(h.Name, values[n])
		}
		m.MetaSetMut(message.MetaKey, string(r.Key))
		m.MetaSetMut(message.MetaTopic, topic)
		m.MetaSetMut(message.MetaPartition, partition)
		m.MetaSetMut(message.MetaOffset, int(r.Offset))
		m.MetaSetMut(message.MetaTimestampMs, r.Timestamp.UnixMilli())
		m.MetaSetMut(message.MetaTimestampUnix, r.Timestamp.Unix())
		m.MetaSetMut(message.MetaTombstone, r.Value == nil)

		origins[i] = message.Origin{
			Position: message.Position{Source: source, Epoch: int64(r.LeaderEpoch), Offset: r.Offset},
			Feed:     feed,
			Delivery: d,
			Time:     r.Timestamp,
			Headers:  headers,
			EmptyKey: r.Key != nil && len(r.Key) == 0,
			Blank:    message.BlankOf(r.Value),
		}
		batch = append(batch, message.WithOrigin(m, &origins[i]))
	}
	return batch
}

func sameHeaders(ours []message.Header, theirs []kgo.RecordHeader) bool {
	return slices.EqualFunc(ours, theirs, func(a message.Header, b kgo.RecordHeader) bool {
		return a.Name == b.Key && a.Value == string(b.Value) && a.Null == (b.Value == nil)
	})
}
