// Package kafka registers the kafka_franz input, also known as redpanda.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/delivery/inflight"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Services").
		Summary("Reads committed records from Kafka, in batches and in order, and commits only what is acknowledged.").
		Description("Each message has the record's headers as metadata, and `kafka_key`, `kafka_topic`, `kafka_partition`, "+
			"`kafka_offset`, `kafka_timestamp_ms`, `kafka_timestamp_unix` and `kafka_tombstone_message`.").
		Fields(kafka.Fields()...).
		Fields(
			service.NewStringListField("topics").Description("The topics to read. An item may hold several, with commas between."),
			service.NewBoolField("regexp_topics").Description("Take each of `topics` as a regular expression. They leave out `*-dlq` if the stream may write its dead letters there.").Default(false).Advanced(),
			service.NewStringField("consumer_group").
				Description("The group that shares out partitions and stores progress. Without one, every start reads from `start_offset`.").Optional(),
			service.NewStringEnumField("start_offset", "earliest", "latest").
				Description("Where to start a partition for which the group has no offset, and no output a stored position.").Default("earliest"),
			service.NewStringAnnotatedEnumField("on_gap", map[string]string{
				"stop": "Name the gap, and exit with status 1.",
				"skip": "Log the gap, and go on with the records that are left.",
			}).Description("What to do when the destination can't be made to match the topic: records that it needs are gone, the topic has lost records that it has, or the group has fed another destination.").Default("stop").Advanced(),
			service.NewStringField("instance_id").
				Description("A name that is unique in the group and the same after a restart, which then causes no rebalance.").Optional().Advanced(),
			service.NewDurationField("session_timeout").Description("How long the group waits for a silent member.").Default("20s").Advanced(),
			service.NewDurationField("heartbeat_interval").Description("How often to show life; if unset, 3s or a third of `session_timeout`, whichever is less.").Optional().Advanced(),
			service.NewDurationField("rebalance_timeout").
				Description("How long the group waits for members in a rebalance. Messages in flight get half of it to finish.").Default("45s").Advanced(),
			service.NewDurationField("commit_period").Description("How often progress is committed.").Default("1s").Advanced(),
			service.NewStringField("rack_id").Description("This client's rack, to read from a replica near it.").Optional().Advanced(),
			service.NewIntField("max_batch_count").Description("The most messages in a batch. A batch is of one partition, and at most 8 MiB.").Default(1000).Advanced(),
			service.NewStringField("max_buffered_bytes").
				Description("No more is fetched while unacknowledged messages take this much, counting 1 KiB for each beside its bytes.").Default("64MiB").Advanced(),
			service.NewStringField("fetch_max_bytes").Description("The most to ask one broker for at a time, before decompression.").Default("4MiB").Advanced(),
			service.NewStringField("fetch_max_partition_bytes").Description("The most to ask for from one partition at a time, before decompression. A larger record still comes.").Default("1MiB").Advanced(),
			service.NewStringField("max_record_bytes").Description("The largest record batch that is sure to be read, before decompression; 1GiB at most. A larger one may block its broker's partitions, and is named.").Default("100MiB").Advanced(),
			service.NewDurationField("fetch_max_wait").Description("How long a broker may hold a fetch that has no records. A partition that is newly assigned may wait that long.").Default("250ms").Advanced(),
		)
}

func init() {
	for _, name := range kafka.Names {
		service.MustRegisterBatchInput(name, spec(), func(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
			s, err := parse(conf)
			if err != nil {
				return nil, err
			}
			return newInput(res, s)
		})
	}
}

type settings struct {
	conn     kafka.Connection
	topics   []string
	patterns []*regexp.Regexp // in place of topics
	group    string
	latest   bool
	skipGaps bool
	drainFor time.Duration
	// commitEvery is commit_period, and maxRecord max_record_bytes.
	commitEvery time.Duration
	maxRecord   int
	limits      inflight.Limits
	// sizes are for any client that fetches, and opts for the consumer alone.
	sizes, opts []kgo.Opt
}

func parse(conf *service.ParsedConfig) (settings, error) {
	f := fields.Read(conf)
	conn, err := kafka.ConnectionOf(conf)
	f.Check(err)
	rebalance := f.Duration("rebalance_timeout")
	s := settings{
		conn:        conn,
		group:       f.String("consumer_group"),
		latest:      f.Option("start_offset", "earliest", "latest") == "latest",
		skipGaps:    f.Option("on_gap", "stop", "skip") == "skip",
		drainFor:    rebalance / 2,
		commitEvery: f.Duration("commit_period"),
		maxRecord:   f.Size("max_record_bytes"),
		limits: inflight.Limits{
			BatchCount: f.Int("max_batch_count"),
			BatchCost:  8 << 20,
			Budget:     f.Size("max_buffered_bytes"),
			OneAtATime: !host.ShapeOf(conf.Resources()).InOrder,
		},
	}
	if s.limits.BatchCount < 1 {
		f.Check(errors.New("max_batch_count must be at least 1"))
	}

	if f.Bool("regexp_topics") {
		for _, expr := range f.Strings("topics") { // a pattern may have commas
			pattern, err := regexp.Compile(expr)
			if err != nil {
				f.Check(fmt.Errorf("topics: %w", err))
			}
			s.patterns = append(s.patterns, pattern)
		}
		s.opts = append(s.opts, kgo.ConsumeRegex(), kgo.ConsumeTopics(f.Strings("topics")...))
	} else {
		s.topics = f.List("topics")
		for _, topic := range s.topics {
			if !kafka.IsTopicName(topic) {
				f.Check(fmt.Errorf("topics has %.260q, which is not a topic's name", topic))
			}
		}
		s.opts = append(s.opts, kgo.ConsumeTopics(s.topics...))
	}
	if len(s.topics)+len(s.patterns) == 0 {
		f.Check(errors.New("topics is empty"))
	}

	start, reset := kgo.NewOffset().AtStart(), kgo.NoResetOffset()
	if s.latest {
		start = start.AtEnd()
	}
	if s.skipGaps {
		reset = kgo.NewOffset().AtStart()
	}
	s.sizes = []kgo.Opt{
		kgo.FetchMaxBytes(int32(f.Size("fetch_max_bytes"))),
		kgo.FetchMaxPartitionBytes(int32(f.Size("fetch_max_partition_bytes"))),
		// An answer ends with a whole batch, which may take it past what was asked for.
		kgo.BrokerMaxReadBytes(int32(min(s.maxRecord+f.Size("fetch_max_bytes")+1<<20, 1<<30))),
	}
	s.opts = append(s.opts,
		kgo.ConsumeStartOffset(start),
		kgo.ConsumeResetOffset(reset),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Committing past transaction markers keeps retention from making a gap of them.
		kgo.KeepControlRecords(),
		kgo.FetchMaxWait(f.Duration("fetch_max_wait")),
		kgo.Rack(f.String("rack_id")),
	)
	if s.group != "" {
		session := f.Duration("session_timeout")
		if f.Duration("heartbeat_interval") >= session {
			f.Check(errors.New("heartbeat_interval must be less than session_timeout"))
		}
		s.opts = append(s.opts,
			kgo.ConsumerGroup(s.group),
			kgo.SessionTimeout(session),
			kgo.HeartbeatInterval(cmp.Or(f.Duration("heartbeat_interval"), min(3*time.Second, session/3))),
			kgo.RebalanceTimeout(rebalance),
		)
		if id := f.String("instance_id"); id != "" {
			s.opts = append(s.opts, kgo.InstanceID(id))
		}
	} else if f.String("instance_id") != "" {
		f.Check(errors.New("instance_id needs a consumer_group"))
	}
	return s, f.Err()
}
