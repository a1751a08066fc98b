package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/retry"
)

// partitionsLast is how long a topic's partition count is taken as known.
const partitionsLast = time.Minute

// ProducerConfig is the settings of a [Producer].
type ProducerConfig struct {
	Connection Connection
	Opts       []kgo.Opt
	// CreateTopics lets a cluster that makes topics on first use do so.
	CreateTopics bool
	// Timeout is how long a write may take before it counts as stuck.
	Timeout time.Duration
}

// Producer writes idempotently, with acks=all, so that no record overtakes one
// of its partition that failed. It is not safe for concurrent use.
type Producer struct {
	conf   ProducerConfig
	res    *service.Resources
	client *Client
	topics map[string]int // partition counts
	asked  time.Time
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
	p.client, err = p.conf.Connection.Open(p.res.Logger(), append([]kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		// A failure fails all that is buffered for its partition. Buffering the
		// whole batch first leaves nothing to slip in behind it.
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32),
	}, p.conf.Opts...)...)
	return p.client, err
}

// Close drops the client and all that it knows. The producer can be used again.
func (p *Producer) Close() {
	if p.client != nil {
		p.client.Abort()
	}
	p.client, p.topics = nil, nil
}

// Partitions counts a topic's partitions, or says why it can't be written to.
func (p *Producer) Partitions(ctx context.Context, name string) (int, error) {
	if p.topics == nil || time.Since(p.asked) > partitionsLast {
		p.topics, p.asked = map[string]int{}, time.Now()
	}
	if n, ok := p.topics[name]; ok {
		return n, nil
	}
	topic, err := p.describe(ctx, name, false)
	if errors.As(err, new(missingTopicError)) && p.conf.CreateTopics {
		if topic, err = p.describe(ctx, name, true); err == nil {
			p.res.Logger().Warnf("Topic %q did not exist; the cluster created it with %d partition(s)", name, topic.Partitions)
		}
	}
	if err != nil {
		return 0, err
	}
	p.topics[name] = topic.Partitions
	return topic.Partitions, nil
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

// Wait says what to do while the cluster doesn't answer a write.
type Wait struct {
	// Position is where the write starts, for the record of what is stuck.
	Position string
	// GiveUp is asked each second, and told whether the timeout has passed.
	// Giving up may duplicate records, which waiting never does.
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
			if errs[i] = err; open.Add(-1) == 0 {
				close(done)
			}
		})
	}
	flush, stopFlush := context.WithCancel(ctx)
	defer stopFlush()
	go func() { _ = client.Flush(flush) }()

	if cause := p.await(ctx, client, done, wait); cause != nil {
		p.Close() // the one way to take back records that were sent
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
	loop := retry.NewLoop(p.res) // the client does the retrying; this is for the record
	defer loop.Close()
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	defer client.faults.slowWrite.Store(false)
	for {
		select {
		case <-done:
			loop.Reset()
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
		client.faults.slowWrite.Store(true)
		fault, late := client.Fault(), time.Since(start) >= p.conf.Timeout
		cause := cmp.Or(fault, client.faults.refusedSince(start), fmt.Errorf("the brokers have not acknowledged a write within %v", p.conf.Timeout))
		if wait.GiveUp(late) {
			loop.Reset()
			return cause
		}
		if late || fault != nil {
			loop.Stuck(wait.Position, cause)
		}
	}
}
