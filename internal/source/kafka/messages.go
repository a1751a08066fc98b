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
const maxTemplateBytes = 4 << 20

// messageBuilder turns records into messages. It is not safe for concurrent use.
type messageBuilder struct {
	input *message.Input
	// lazyMetadata is set when only Foz's own components will see the messages.
	lazyMetadata bool
	templates    map[string]*template
	bytes        int
	id           []byte
}

// template is what the records of one partition with the same headers
// share. Copies of a message share its metadata until they change it.
type template struct {
	message *service.Message
	headers []message.Header
	// trace is the span that header traceparent names, if any.
	trace context.Context
}

func positionOf(source message.Source, r *kgo.Record) message.Position {
	return message.Position{Source: source, Epoch: int64(r.LeaderEpoch), Offset: r.Offset, Checksum: kafka.Checksum(r)}
}

func (b *messageBuilder) batch(records []*kgo.Record, d *delivery) service.MessageBatch {
	batch := make(service.MessageBatch, 0, len(records))
	carriers := make([]message.Carrier, len(records))
	source := d.Key()
	for i, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		tmpl, c := b.templateOf(r), &carriers[i]
		c.Context = tmpl.trace
		o := &c.Origin
		o.Position = positionOf(source, r)
		o.Input, o.Delivery, o.Time, o.Headers, o.LazyMetadata = b.input, d, r.Timestamp, tmpl.headers, b.lazyMetadata
		o.Key, o.EmptyKey, o.Blank = r.Key, r.Key != nil && len(r.Key) == 0, message.BlankOf(r.Value)

		m := tmpl.message.WithContext(c).Copy()
		if m.SetBytes(r.Value); !b.lazyMetadata {
			message.Materialize(m, o)
		}
		batch = append(batch, m)
	}
	return batch
}

func (b *messageBuilder) templateOf(r *kgo.Record) *template {
	id := append(append(binary.BigEndian.AppendUint32(b.id[:0], uint32(r.Partition)), r.Topic...), 0)
	for _, h := range r.Headers {
		id = append(binary.AppendUvarint(id, uint64(len(h.Key))), h.Key...)
		id = append(append(binary.AppendUvarint(id, uint64(len(h.Value))), h.Value...), byte(message.BlankOf(h.Value)))
	}
	b.id = id
	if m := b.templates[string(id)]; m != nil {
		return m
	}

	m := &template{message: service.NewMessage(nil), headers: make([]message.Header, len(r.Headers))}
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
	if b.bytes += inflight.RecordOverhead + 2*len(id); b.templates == nil || b.bytes > maxTemplateBytes {
		b.templates, b.bytes = map[string]*template{}, 0
	}
	b.templates[string(id)] = m
	return m
}
