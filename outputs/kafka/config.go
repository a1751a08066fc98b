// Package kafka registers the kafka_franz output, also known as redpanda.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/failure"
)

const (
	byKey      = "murmur2_hash"
	bySource   = "source"
	roundRobin = "round_robin"
	manual     = "manual"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// batchDefaults lets an input that reads one message at a time fill a request. The
// period is the Java producer's linger.
var batchDefaults = service.BatchPolicy{Count: 1000, ByteSize: 4 << 20, Period: "5ms"}

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Services").
		Summary("Writes messages to Kafka: key, value and headers, in order, idempotently and with acks=all.").
		Fields(kafka.Fields()...).
		Fields(
			service.NewInterpolatedStringField("topic").Description("The topic to write to. A message that lacks a part of it follows `on_error`."),
			service.NewInterpolatedStringField("key").Description("The record's key; the message's own if unset. A message that lacks a part of it follows `on_error`.").Optional(),
			service.NewStringAnnotatedEnumField("partitioner", map[string]string{
				byKey:      "By key, as the Java client does. A message whose key was removed goes where that key would; those that never had one are spread.",
				bySource:   "The partition that the message was read from (`kafka_partition`).",
				roundRobin: "Each partition in turn, which gives up key order.",
				manual:     "The `partition` field.",
			}).Description("How a record's partition is chosen.").Default(byKey).Advanced(),
			service.NewInterpolatedStringField("partition").Description("The partition, for `partitioner: manual`.").Optional().Advanced(),
			service.NewInterpolatedStringField("timestamp_ms").
				Description("The record's timestamp in Unix milliseconds; the time of writing if unset. `@kafka_timestamp_ms` is the incoming record's.").
				Example("${! @kafka_timestamp_ms }").Optional().Advanced(),
			service.NewMetadataFilterField("metadata").Description("Which headers to write; all if both lists are empty.").Optional().Advanced(),
			service.NewStringEnumField("compression", slices.Sorted(maps.Keys(codecs))...).Description("How batches are compressed.").Default("snappy").Advanced(),
			service.NewStringField("max_message_bytes").Description("The largest record, before compression; if unset, what the topic takes, up to 96 MiB. A larger one, or one that the broker refuses, follows `on_error`.").Optional().Advanced(),
			service.NewBoolField("allow_auto_topic_creation").Description("Let a cluster that creates topics on first use do so.").Default(true).Advanced(),
			service.NewDurationField("timeout").Description("How long a write may take before it counts as stuck or, under `on_error: reject`, fails.").Default("10s").Advanced(),
			fields.BatchingField(batchDefaults, "An output resource batches only if this is set."),
		).
		Fields(failure.OutputFields()...).
		LintRule(failure.OutputLint)
}

func init() {
	graph.Declare(graph.Output, graph.Sink|graph.DefaultDLQ, kafka.Names...)
	for _, name := range kafka.Names {
		service.MustRegisterBatchOutput(name, spec(), newOutput)
	}
}

func newOutput(conf *service.ParsedConfig, res *service.Resources) (_ service.BatchOutput, batching service.BatchPolicy, maxInFlight int, err error) {
	f := fields.Read(conf)
	o := &output{
		topic:       f.Name("topic"),
		key:         f.Name("key"),
		partitioner: f.Option("partitioner", byKey, bySource, roundRobin, manual),
		partition:   f.Interpolated("partition"),
		timestamp:   f.Interpolated("timestamp_ms"),
		maxBytes:    f.Size("max_message_bytes"),
		res:         res,
	}
	if (o.partitioner == manual) != (o.partition != nil) {
		f.Check(errors.New("partition and partitioner: manual go together"))
	}
	if topic, fixed := o.topic.Static(); fixed && !kafka.IsTopicName(topic) {
		f.Check(fmt.Errorf("topic: %.260q is not a topic's name", topic))
	}
	if conf.Contains("metadata") {
		filter, err := conf.FieldMetadataFilter("metadata")
		if f.Check(err); !filter.IsEmpty() {
			o.keepHeader = filter.Match
		}
	}
	conn, err := kafka.ConnectionOf(conf)
	f.Check(err)
	o.usualBatch, o.maxRecord = conn.UsualBatch(), conn.MaxRecord()
	o.policy, err = failure.ForOutput(conf, res)
	f.Check(err)

	partitioner := kgo.ManualPartitioner()
	switch o.partitioner {
	case byKey:
		partitioner = kafka.KeyPartitioner()
	case roundRobin:
		partitioner = kgo.RoundRobinPartitioner()
	}
	producer := func(maxBatch int) *kafka.Producer {
		return kafka.NewProducer(res, kafka.ProducerConfig{
			Connection:   conn,
			MaxBatch:     maxBatch,
			CreateTopics: f.Bool("allow_auto_topic_creation"),
			Timeout:      f.Duration("timeout"),
			Opts: []kgo.Opt{
				kgo.RecordPartitioner(partitioner),
				kgo.ProducerBatchCompression(codecs[f.Option("compression", slices.Sorted(maps.Keys(codecs))...)]),
			},
		})
	}
	o.producer, o.forLarge = producer(min(cmp.Or(o.maxBytes, o.usualBatch), o.usualBatch)), producer(o.maxRecord)
	// A resource mostly takes dead letters, whose writer waits for each one.
	batching = f.Batching(batchDefaults, o.policy.Mode != failure.Reject && !slices.Equal(engine.Path(res), []string{"output_resources"}))
	if f.Err() == nil {
		_, err = o.producer.Client() // checks the settings; it doesn't connect
		f.Check(err)
	}
	if err := f.Err(); err != nil {
		return nil, batching, 0, err
	}
	o.offerDeadLetters(res, conn)
	return fields.Batched(o, batching, res)
}
