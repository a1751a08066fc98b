package kafka

import (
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

type output struct {
	topic, key, partition, timestamp *service.InterpolatedString

	partitioner string
	keepHeader  func(name string) bool
	// maxBytes is the setting, or 0. The others are the connection's.
	maxBytes, usualBatch, maxRecord int

	res          *service.Resources
	policy       *failure.Policy
	producer     *kafka.Producer
	forLarge     *kafka.Producer // takes a record over usualBatch, alone
	closeLetters func()
}

// offerDeadLetters makes <topic>-dlq the stream's default for dead letters.
func (o *output) offerDeadLetters(res *service.Resources, conn kafka.Connection) {
	topic, fixed := o.topic.Static()
	if !fixed {
		return
	}
	letters := kafka.NewDeadLetters(res, conn)
	withdraw := failure.OfferDefault(res, func(ctx context.Context, letter *service.Message) error {
		return letters.Write(ctx, topic, letter)
	})
	o.closeLetters = func() {
		withdraw()
		letters.Close()
	}
}

func (o *output) Connect(ctx context.Context) error {
	return o.policy.Connect(ctx, func(ctx context.Context) error {
		if topic, fixed := o.topic.Static(); fixed {
			_, err := o.producer.Partitions(ctx, topic)
			return err
		}
		client, err := o.producer.Client()
		if err == nil {
			_, err = client.Topics(ctx, nil, false)
		}
		return err
	})
}

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	w := write{output: o}
	return o.policy.Run(ctx, batch, failure.Work{Attempt: w.attempt})
}

func (o *output) Close(context.Context) error {
	o.producer.Close()
	o.forLarge.Close()
	if o.closeLetters != nil {
		o.closeLetters()
	}
	return nil
}

// write is the progress through one batch.
type write struct {
	*output
	// limit halves when a broker refuses a request because of one record, until that record is alone.
	limit retry.BatchLimit
}

func (w *write) attempt(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	records := make([]*kgo.Record, 0, w.limit.Of(len(msgs)))
	producer := w.producer
	for _, m := range msgs[:cap(records)] {
		r, err := w.record(ctx, m)
		if err != nil && len(records) == 0 {
			return msgs, err
		} else if err != nil {
			break // it comes first in the next attempt
		}
		if kafka.Size(r) > w.usualBatch {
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

func (o *output) record(ctx context.Context, m *service.Message) (*kgo.Record, error) {
	topic, fixed := o.topic.Static()
	if !fixed {
		var err error
		if topic, err = o.topic.TryString(m); err != nil {
			return nil, failure.Badf("topic: %w", err)
		} else if !kafka.IsTopicName(topic) {
			return nil, failure.Badf("topic gives %.260q, which is not a valid topic name", topic)
		}
	}
	partitions, err := o.producer.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}

	r := kafka.Record(m, topic, o.keepHeader)
	if o.key != nil {
		key, err := o.key.TryString(m)
		if err != nil {
			return nil, failure.Badf("key: %w", err)
		}
		kafka.SetKey(r, m, key)
	}
	if o.timestamp != nil {
		ms, err := number(o.timestamp, m)
		if err != nil {
			return nil, failure.Badf("timestamp_ms: %w", err)
		}
		r.Timestamp = time.UnixMilli(ms)
	}
	if size := kafka.Size(r); o.maxBytes > 0 && size > o.maxBytes {
		return nil, failure.Badf("the record takes %d bytes, and max_message_bytes is %d", size, o.maxBytes)
	} else if size > o.maxRecord {
		return nil, failure.Badf("the record takes %d bytes, and a request has room for %d (see max_request_bytes)", size, o.maxRecord)
	}
	if partitions > 1 && message.IsTruncate(m) && message.Meta(m, message.HeaderError) == "" {
		return nil, failure.Badf("a truncate has no order against the other partitions of topic %q, which has %d: use a topic with one, or drop truncates", topic, partitions)
	}
	return r, o.setPartition(r, m, partitions)
}

// setPartition sets the partition, unless the client's partitioner chooses it.
func (o *output) setPartition(r *kgo.Record, m *service.Message, partitions int) error {
	var partition int64
	var err error
	switch o.partitioner {
	case bySource:
		if partition, err = strconv.ParseInt(message.Meta(m, message.MetaPartition), 10, 32); err != nil || partition < 0 {
			return failure.Badf("partitioner: source needs a partition in metadata %s", message.MetaPartition)
		}
	case manual:
		if partition, err = number(o.partition, m); err != nil {
			return failure.Badf("partition: %w", err)
		}
	}
	if partition >= int64(partitions) {
		o.producer.Close() // so that the next client sees any partitions that are added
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
