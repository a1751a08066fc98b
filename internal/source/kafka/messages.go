package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/propagation"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/delivery/control"
	"github.com/foz-stream/foz/internal/delivery/inflight"
	"github.com/foz-stream/foz/internal/model/message"
)

// ownValue is no [message.Blank].
const ownValue = 0xff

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
	log          string // of the last stamp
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

// stampOf reads a record's stamp, and returns its other headers. log is the likely [message.Stamp.Log].
func stampOf(r *kgo.Record, log string) (s message.Stamp, table uint32, headers []kgo.RecordHeader, err error) {
	n := len(r.Headers) - 1
	if n < 0 || r.Headers[n].Key != message.HeaderStamp {
		return s, 0, r.Headers, nil
	}
	if s, table, err = message.ParseStamp(r.Headers[n].Value, log); errors.Is(err, message.ErrNoStamp) {
		return s, 0, r.Headers, nil
	}
	return s, table, r.Headers[:n], err
}

// batch also returns a stamp up to which the source's transactions are complete.
func (b *messageBuilder) batch(records []*kgo.Record, d *delivery) (service.MessageBatch, message.Stamp) {
	batch := make(service.MessageBatch, 0, len(records))
	carriers := make([]message.Carrier, len(records))
	source := d.Key()
	for i, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		c := &carriers[i]
		o := &c.Origin
		var headers []kgo.RecordHeader
		o.Stamp, o.Table, headers, _ = stampOf(r, b.log) // a record with an error is a delivery of its own
		b.log = o.Stamp.Log
		tmpl := b.templateOf(r, headers, o.Stamp.Log != "")
		c.Context = tmpl.trace
		o.Position = positionOf(source, r)
		o.Input, o.Delivery, o.Time, o.Headers, o.LazyMetadata = b.input, d, r.Timestamp, tmpl.headers, b.lazyMetadata
		o.Key, o.EmptyKey, o.Blank = r.Key, r.Key != nil && len(r.Key) == 0, message.BlankOf(r.Value)
		if o.Stamp.Barrier { // the key is only for compaction
			o.Key = nil
		}

		m := tmpl.message.WithContext(c).Copy()
		if o.Stamp.Log != "" {
			o.Headers = b.withOwnHeaders(m, tmpl, headers)
		}
		if m.SetBytes(r.Value); !b.lazyMetadata {
			message.Materialize(m, o)
		}
		batch = append(batch, m)
	}
	return batch, control.MarkOpen(len(carriers), func(i int) *message.Origin { return &carriers[i].Origin })
}

// isOwn reports whether a change event's header differs from one record, or one transaction, to the next.
func isOwn(name string) bool { return name == "order" || name == "lsn" || name == "commit_time" }

// withOwnHeaders adds the headers that the template of a change event leaves out.
func (b *messageBuilder) withOwnHeaders(m *service.Message, tmpl *template, headers []kgo.RecordHeader) []message.Header {
	own := slices.Clone(tmpl.headers)
	for i, h := range headers {
		if isOwn(h.Key) {
			own[i].Value, own[i].Null = string(h.Value), h.Value == nil
			m.MetaSetMut(h.Key, own[i].Value)
		}
	}
	return own
}

func (b *messageBuilder) templateOf(r *kgo.Record, headers []kgo.RecordHeader, stamped bool) *template {
	id := append(append(binary.BigEndian.AppendUint32(b.id[:0], uint32(r.Partition)), r.Topic...), 0)
	for _, h := range headers {
		if id = append(binary.AppendUvarint(id, uint64(len(h.Key))), h.Key...); stamped && isOwn(h.Key) {
			id = append(id, 0, ownValue)
			continue
		}
		id = append(append(binary.AppendUvarint(id, uint64(len(h.Value))), h.Value...), byte(message.BlankOf(h.Value)))
	}
	b.id = id
	if m := b.templates[string(id)]; m != nil {
		return m
	}

	m := &template{message: service.NewMessage(nil), headers: make([]message.Header, len(headers))}
	for i, h := range headers {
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
