package kafka

import (
	"context"
	"encoding/binary"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/propagation"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/delivery/inflight"
	"github.com/foz-stream/foz/internal/model/message"
)

// maxTemplateBytes bounds the templates that a messageBuilder caches.
const maxModelBytes = 4 << 20

// messageBuilder turns records into messages. It is not safe for concurrent use.
type maker struct {
	feed *message.Input
	// lazyMetadata is set when only Foz's own components will see the messages.
	lean   bool
	models map[string]*model
	bytes  int
	id     []byte
}

// template is what the records of one partition with the same headers
// share. Copies of a message share its metadata until they change it.
type model struct {
	message *service.Message
	headers []message.Header
	// trace is the span that header traceparent names, if any.
	trace context.Context
}

func positionOf(source message.Source, r *kgo.Record) message.Position {
	return message.Position{Source: source, Epoch: int64(r.LeaderEpoch), Offset: r.Offset, Checksum: kafka.Checksum(r)}
}

func (k *maker) batch(records []*kgo.Record, d *delivery) service.MessageBatch {
	batch := make(service.MessageBatch, 0, len(records))
	carriers := make([]message.Carrier, len(records))
	source := d.Key()
	for i, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		model, c := k.modelOf(r), &carriers[i]
		c.Context = model.trace
		o := &c.Origin
		o.Position = positionOf(source, r)
		o.Input, o.Delivery, o.Time, o.Headers, o.LazyMetadata = k.feed, d, r.Timestamp, model.headers, k.lean
		o.Key, o.EmptyKey, o.Blank = r.Key, r.Key != nil && len(r.Key) == 0, message.BlankOf(r.Value)

		m := model.message.WithContext(c).Copy()
		if m.SetBytes(r.Value); !k.lean {
			message.Materialize(m, o)
		}
		batch = append(batch, m)
	}
	return batch
}

func (k *maker) modelOf(r *kgo.Record) *model {
	id := append(append(binary.BigEndian.AppendUint32(k.id[:0], uint32(r.Partition)), r.Topic...), 0)
	for _, h := range r.Headers {
		id = append(binary.AppendUvarint(id, uint64(len(h.Key))), h.Key...)
		id = append(append(binary.AppendUvarint(id, uint64(len(h.Value))), h.Value...), byte(message.BlankOf(h.Value)))
	}
	k.id = id
	if m := k.models[string(id)]; m != nil {
		return m
	}

	m := &model{message: service.NewMessage(nil), headers: make([]message.Header, len(r.Headers))}
	for i, h := range r.Headers {
		m.headers[i] = message.Header{Name: h.Key, Value: string(h.Value), Null: h.Value == nil}
		if !message.IsBookkeeping(h.Key) {
			m.message.MetaSetMut(h.Key, m.headers[i].Value)
		}
	}
	m.trace = propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{
		"traceparent": message.Meta(m.message, "traceparent"), "tracestate": message.Meta(m.message, "tracestate"),
	})
	m.message.MetaSetMut(message.MetaTopic, r.Topic)
	m.message.MetaSetMut(message.MetaPartition, int(r.Partition))
	if k.bytes += inflight.RecordOverhead + 2*len(id); k.models == nil || k.bytes > maxModelBytes {
		k.models, k.bytes = map[string]*model{}, 0
	}
	k.models[string(id)] = m
	return m
}
