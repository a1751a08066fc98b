package kafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/model/message"
)

// DLQSuffix is added to a topic's name to make the name of its dead-letter topic.
const DLQSuffix = "-dlq"

// UnreadSuffix returns the suffix of the topics that these patterns must exclude, so that a stream doesn't read its own dead letters.
func UnreadSuffix(patterns ...*regexp.Regexp) string {
	if slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return strings.Contains(p.String(), DLQSuffix) }) {
		return DLQSuffix + DLQSuffix // this stream is meant to read another stream's dead letters
	}
	return DLQSuffix
}

// DeadLetters writes to the <topic>-dlq topics of one cluster.
type DeadLetters struct {
	mu       sync.Mutex
	producer *Producer
}

// NewDeadLetters returns a writer that connects when first used.
func NewDeadLetters(res *service.Resources, conn Connection) *DeadLetters {
	return &DeadLetters{producer: NewProducer(res, ProducerConfig{
		Connection: conn,
		Opts:       []kgo.Opt{kgo.RecordPartitioner(KeyPartitioner())},
		MaxBatch:   conn.MaxRecord(),
		Timeout:    10 * time.Second,
	})}
}

// Write makes one attempt to write a dead letter to the topic's dead-letter topic, which it creates if need be.
func (d *DeadLetters) Write(ctx context.Context, topic string, letter *service.Message) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	topic += DLQSuffix
	_, err := d.producer.Partitions(ctx, topic)
	if errors.As(err, new(missingTopicError)) {
		err = d.create(ctx, topic)
	}
	if err != nil {
		return err
	}
	wait := Wait{Position: message.Where(letter), GiveUp: func(late bool) bool { return late && graph.CallerWaits(d.producer.res, letter) }}
	record := Record(letter, topic, nil)
	if err := d.producer.Produce(ctx, []*kgo.Record{record}, wait)[0]; err != nil {
		d.producer.Close()
		if errors.Is(err, kerr.MessageTooLarge) {
			err = fmt.Errorf("a dead letter of %d bytes is over the topic's max.message.bytes, or over max_request_bytes: raise that, or set dlq to an output that accepts it (%w)", Size(record), err)
		}
		return fmt.Errorf("topic %q: %w", topic, err)
	}
	return nil
}

func (d *DeadLetters) create(ctx context.Context, topic string) error {
	client, err := d.producer.Client()
	if err != nil {
		return err
	}
	if err := client.createTopic(ctx, topic, brokerDefault, nil); err != nil {
		return fmt.Errorf("topic %q does not exist and can't be created: %w", topic, err)
	}
	return nil
}

// Close drops the connection.
func (d *DeadLetters) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.producer.Close()
}
