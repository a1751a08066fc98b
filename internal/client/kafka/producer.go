package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/delivery/retry"
)

const (
	// partitionCountTTL is how long a topic's partition count is cached.
	partitionCountTTL = time.Minute
	// createTimeout is how long a cluster gets to auto-create a topic. It is under http_server's timeout.
	createTimeout = 3 * time.Second
)

// ProducerConfig is the settings of a [Producer].
type ProducerConfig struct {
	Connection Connection
	Opts       []kgo.Opt
	// MaxBatch bounds a batch of records, before compression. It is at most [Connection.MaxRecord].
	MaxBatch int
	// CreateTopics lets a cluster that auto-creates topics do so.
	CreateTopics bool
	// Timeout is how long a write may take before it counts as stuck.
	Timeout time.Duration
	// needs is set by a component that does more with the topic than write.
	needs Permissions
}

// Producer writes idempotently, with acks=all, so that no record overtakes
// a failed one in its partition. It is not safe for concurrent use.
type Producer struct {
	conf     ProducerConfig
	res      *service.Resources
	client   *Client
	topics   map[string]int // partition counts; 0 for one that the cluster did not create in time
	cachedAt time.Time
}

// NewProducer returns a producer that connects when first used.
func NewProducer(res *service.Resources, conf ProducerConfig) *Producer {
	return &Producer{conf: conf, res: res}
}

// Client returns the current client.
func (p *Producer) Client() (*Client, error) {
	if p.client != nil {
		return p.client, nil
	}
	var err error
	p.client, err = p.conf.Connection.Open(p.res.Logger(), slices.Concat([]kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		// A failure fails every record that is buffered for its partition. Buffering
		// the whole batch first means that no later record can get past a failed one.
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32),
	}, p.conf.Connection.sizeOpts(p.conf.MaxBatch), p.conf.Opts)...)
	if err == nil {
		p.client.needs = cmp.Or(p.conf.needs, Write)
	}
	return p.client, err
}

// Close drops the client and its cached metadata. The producer can be used again.
func (p *Producer) Close() {
	if p.client != nil {
		p.client.Abort()
	}
	p.client, p.topics = nil, nil
}

// Partitions counts a topic's partitions, or says why it can't be written to.
func (p *Producer) Partitions(ctx context.Context, name string) (int, error) {
	if p.topics == nil || time.Since(p.cachedAt) > partitionCountTTL {
		p.topics, p.cachedAt = map[string]int{}, time.Now()
	}
	if n := p.topics[name]; n > 0 {
		return n, nil
	}
	topic, err := p.describe(ctx, name, false)
	if mayBeCreating(topic) && p.conf.CreateTopics {
		missing := errors.As(err, new(missingTopicError))
		if topic, err = p.create(ctx, name); err == nil && missing {
			p.res.Logger().Warnf("Topic %q did not exist; the cluster created it with %d partition(s)", name, topic.Partitions)
		}
	}
	if err != nil {
		return 0, err
	}
	p.topics[name] = topic.Partitions
	return topic.Partitions, nil
}

// mayBeCreating reports an error that a topic has while it is being created. Under KRaft, a topic that never will be has the same.
func mayBeCreating(t Topic) bool {
	return errors.As(t.Err, new(missingTopicError)) || errors.Is(t.Err, kerr.LeaderNotAvailable)
}

// create waits only the first time, or a cluster that doesn't auto-create topics would delay every write.
func (p *Producer) create(ctx context.Context, name string) (Topic, error) {
	_, waited := p.topics[name]
	for start := time.Now(); ; {
		topic, err := p.describe(ctx, name, true)
		if errors.Is(err, kerr.TopicAuthorizationFailed) { // it could be described a moment ago
			return topic, fmt.Errorf("topic %q does not exist, and %w", name, create.OnTopic(name, kerr.TopicAuthorizationFailed))
		} else if !mayBeCreating(topic) || waited {
			return topic, err
		} else if time.Since(start) >= createTimeout {
			p.topics[name] = 0
			return topic, err
		}
		if err := retry.Sleep(ctx, 100*time.Millisecond); err != nil {
			return topic, err
		}
	}
}

func (p *Producer) describe(ctx context.Context, name string, create bool) (Topic, error) {
	client, err := p.Client()
	if err != nil {
		return Topic{}, err
	}
	topics, err := client.Topics(ctx, []string{name}, create)
	if err != nil {
		return Topic{}, err
	}
	return topics[0], topics[0].Err
}

// Wait says what to do while the cluster doesn't acknowledge a write.
type Wait struct {
	// Position is where the write starts, for reporting it as stuck.
	Position string
	// GiveUp is called every second, and told whether the timeout has
	// passed. Giving up may duplicate records, which waiting never does.
	GiveUp func(late bool) bool
}

// Produce writes records and returns an error or nil for each.
func (p *Producer) Produce(ctx context.Context, records []*kgo.Record, wait Wait) []error {
	errs := make([]error, len(records))
	client, err := p.Client()
	if err != nil || len(records) == 0 {
		for i := range errs {
			errs[i] = err
		}
		return errs
	}

	done := make(chan struct{})
	var open atomic.Int64
	open.Store(int64(len(records)))
	for i, r := range records {
		client.Produce(context.WithoutCancel(ctx), r, func(_ *kgo.Record, err error) {
			if errs[i] = explainWrite(r.Topic, err); open.Add(-1) == 0 {
				close(done)
			}
		})
	}
	flush, stopFlush := context.WithCancel(ctx)
	defer stopFlush()
	go func() { _ = client.Flush(flush) }()

	if cause := p.await(ctx, client, done, wait); cause != nil {
		p.Close() // the only way to cancel records that were already sent
		<-done
		for i, err := range errs {
			if err != nil {
				errs[i] = cause
			}
		}
	}
	return errs
}

func (p *Producer) await(ctx context.Context, client *Client, done <-chan struct{}, wait Wait) error {
	start := time.Now()
	loop := retry.NewLoop(p.res) // franz-go does the retrying; the loop only reports it
	defer loop.Close()
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	defer client.diagnostics.slowWrite.Store(false)
	for {
		select {
		case <-done:
			loop.Reset()
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
		client.diagnostics.slowWrite.Store(true)
		unreachable, late := client.ConnectError(), time.Since(start) >= p.conf.Timeout
		cause := cmp.Or(unreachable, client.diagnostics.rejectedSince(start), fmt.Errorf("the brokers have not acknowledged a write within %v", p.conf.Timeout))
		if wait.GiveUp(late) {
			loop.Reset()
			return cause
		}
		if late || unreachable != nil {
			loop.Stuck(wait.Position, cause)
		}
	}
}
