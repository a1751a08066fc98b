// Package kafka writes messages to Kafka in order, and isolates a record that the broker refuses.
// Package failure does the retries and the dead letters.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/message"
)

// These are the values of the partitioner setting.
const (
	ByKey      = "murmur2_hash"
	BySource   = "source"
	RoundRobin = "round_robin"
	Manual     = "manual"
)

// Config is an output's settings.
type Config struct {
	// Producer has no MaxBatch and no partitioner, as NewWriter sets those.
	Producer kafka.ProducerConfig
	// All but Topic may be nil.
	Topic, Key, Partition, Timestamp *service.InterpolatedString
	KeepHeader                       func(name string) bool
	Partitioner                      string
	// MaxBytes is the size of the largest record, or 0 for the connection's limit.
	MaxBytes int
}

// Writer is an output.
type Writer struct {
	Config
	res      *service.Resources
	policy   *failure.Policy
	producer *kafka.Producer
	forLarge *kafka.Producer // sends a record that is larger than a usual batch, alone
	closeDLQ func()
}

// NewWriter checks the settings without connecting. It makes <topic>-dlq the stream's default for dead letters.
func NewWriter(res *service.Resources, policy *failure.Policy, c Config) (*Writer, error) {
	partitioner := kgo.ManualPartitioner()
	switch c.Partitioner {
	case ByKey:
		partitioner = kafka.KeyPartitioner()
	case RoundRobin:
		partitioner = kgo.RoundRobinPartitioner()
	}
	c.Producer.Opts = append(c.Producer.Opts, kgo.RecordPartitioner(partitioner))
	conn, usual, large := c.Producer.Connection, c.Producer, c.Producer
	usual.MaxBatch, large.MaxBatch = min(cmp.Or(c.MaxBytes, conn.UsualBatch()), conn.UsualBatch()), conn.MaxRecord()
	w := &Writer{Config: c, res: res, policy: policy, producer: kafka.NewProducer(res, usual), forLarge: kafka.NewProducer(res, large), closeDLQ: func() {}}
	if _, err := w.producer.Client(); err != nil {
		return nil, err
	}
	if topic, fixed := c.Topic.Static(); fixed {
		letters := kafka.NewDeadLetters(res, conn)
		unregister := failure.OfferDefault(res, func(ctx context.Context, letter *service.Message) error { return letters.Write(ctx, topic, letter) })
		w.closeDLQ = func() {
			unregister()
			letters.Close()
		}
	}
	return w, nil
}

// Connect waits until the cluster returns its metadata.
func (w *Writer) Connect(ctx context.Context) error {
	return w.policy.Connect(ctx, func(ctx context.Context) error {
		if topic, fixed := w.Topic.Static(); fixed {
			_, err := w.producer.Partitions(ctx, topic)
			return err
		}
		client, err := w.producer.Client()
		if err == nil {
			_, err = client.Topics(ctx, nil, false)
		}
		return err
	})
}

// WriteBatch returns nil once the brokers have acknowledged every message that is not dead-lettered.
func (w *Writer) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	return w.policy.Run(ctx, batch, failure.Work{Attempt: (&write{Writer: w}).attempt})
}

// Close closes the producers.
func (w *Writer) Close(context.Context) error {
	w.producer.Close()
	w.forLarge.Close()
	w.closeDLQ()
	return nil
}

// write is the progress through one batch.
type write struct {
	*Writer
	// limit halves when a broker refuses a request because of one record, until that record is alone.
	limit retry.BatchLimit
}

func (w *write) attempt(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	records := make([]*kgo.Record, 0, w.limit.Of(len(msgs)))
	producer, usualBatch := w.producer, w.Producer.Connection.UsualBatch()
	for _, m := range msgs[:cap(records)] {
		r, err := w.record(ctx, m)
		if err != nil && len(records) == 0 {
			return msgs, err
		} else if err != nil {
			break // it comes first in the next attempt
		}
		if kafka.Size(r) > usualBatch {
			if len(records) == 0 {
				records, producer = append(records, r), w.forLarge
			}
			break
		}
		records = append(records, r)
	}

	errs := producer.Produce(ctx, records, kafka.Wait{
		Position: message.Where(msgs[0]),
		GiveUp: func(late bool) bool {
			return message.OriginOf(msgs[0]).Revoked() || late && (w.policy.Mode == failure.Reject || graph.CallerWaits(w.res, msgs[0]))
		},
	})
	var failed service.MessageBatch
	var cause error
	for i, err := range errs {
		if err != nil {
			if failed = append(failed, msgs[i]); cause == nil {
				cause = fmt.Errorf("writing to topic %q: %w", records[i].Topic, err)
			}
		}
	}
	if cause == nil {
		w.limit.Double()
		return msgs[len(records):], nil
	}

	rest := slices.Concat(failed, msgs[len(records):])
	switch {
	case !refusesRecord(cause):
		w.producer.Close() // a client won't write to a topic that was re-created
		w.forLarge.Close()
		return rest, cause
	case len(records) > 1:
		w.limit.Halve(len(failed))
		return rest, nil
	}
	return rest, failure.Bad(cause)
}

func refusesRecord(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) ||
		errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp)
}

func (w *Writer) record(ctx context.Context, m *service.Message) (*kgo.Record, error) {
	topic, fixed := w.Topic.Static()
	if !fixed {
		var err error
		if topic, err = w.Topic.TryString(m); err != nil {
			return nil, failure.Badf("topic: %w", err)
		} else if !kafka.IsTopicName(topic) {
			return nil, failure.Badf("topic gives %.260q, which is not a valid topic name", topic)
		}
	}
	partitions, err := w.producer.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}

	r := kafka.Record(m, topic, w.KeepHeader)
	if w.Key != nil {
		key, err := w.Key.TryString(m)
		if err != nil {
			return nil, failure.Badf("key: %w", err)
		}
		kafka.SetKey(r, m, key)
	}
	if w.Timestamp != nil {
		ms, err := number(w.Timestamp, m)
		if err != nil {
			return nil, failure.Badf("timestamp_ms: %w", err)
		}
		r.Timestamp = time.UnixMilli(ms)
	}
	if size := kafka.Size(r); w.MaxBytes > 0 && size > w.MaxBytes {
		return nil, failure.Badf("the record takes %d bytes, and max_message_bytes is %d", size, w.MaxBytes)
	} else if limit := w.Producer.Connection.MaxRecord(); size > limit {
		return nil, failure.Badf("the record takes %d bytes, and a request has room for %d (see max_request_bytes)", size, limit)
	}
	if partitions > 1 && message.IsTruncate(m) && message.Meta(m, message.HeaderError) == "" {
		return nil, failure.Badf("a truncate has no order against the other partitions of topic %q, which has %d: use a topic with one, or drop truncates", topic, partitions)
	}
	return r, w.setPartition(r, m, partitions)
}

// setPartition sets the partition, unless the client's partitioner chooses it.
func (w *Writer) setPartition(r *kgo.Record, m *service.Message, partitions int) error {
	var partition int64
	var err error
	switch w.Partitioner {
	case BySource:
		if partition, err = strconv.ParseInt(message.Meta(m, message.MetaPartition), 10, 32); err != nil || partition < 0 {
			return failure.Badf("partitioner: source needs a partition in metadata %s", message.MetaPartition)
		}
	case Manual:
		if partition, err = number(w.Partition, m); err != nil {
			return failure.Badf("partition: %w", err)
		}
	}
	if partition >= int64(partitions) {
		w.producer.Close() // so that the next client sees any partitions that are added
		return fmt.Errorf("topic %q has %d partition(s), and the message is for partition %d: add partitions", r.Topic, partitions, partition)
	}
	r.Partition = int32(partition)
	return nil
}

func number(field *service.InterpolatedString, m *service.Message) (int64, error) {
	text, err := field.TryString(m)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%.40q is not a whole number of zero or more", text)
	}
	return n, nil
}
