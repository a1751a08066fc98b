package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/foz-stream/foz/internal/delivery/retry"
)

// headerExpires holds the end of an item's TTL, in Unix milliseconds.
const headerExpires = "foz_expires_ms"

// Cache keeps items in a compacted topic, and none in memory. All are in
// partition 0, so that adding partitions can't hide one.
type Cache struct {
	topic    string
	timeout  time.Duration
	res      *service.Resources
	lock     *semaphore.Weighted // guards the fields below
	producer *Producer
	// compacted is set once the topic is known to be compacted. Any failure clears it.
	compacted bool
}

// NewCache returns a cache that connects when first used. A call fails if the cluster doesn't complete it within the timeout.
func NewCache(res *service.Resources, conn Connection, topic string, timeout time.Duration) *Cache {
	return &Cache{topic: topic, timeout: timeout, res: res, lock: semaphore.NewWeighted(1), producer: NewProducer(res, ProducerConfig{
		Connection: conn,
		Opts:       []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())},
		MaxBatch:   conn.UsualBatch(),
		Timeout:    timeout,
		needs:      cachePermissions,
	})}
}

// Get returns [service.ErrKeyNotFound] only after it has read every offset that could hold the key.
func (c *Cache) Get(ctx context.Context, key string) (value []byte, err error) {
	err = c.locked(ctx, func() (err error) {
		value, err = c.read(ctx, key)
		return err
	})
	if err == nil && value == nil {
		err = service.ErrKeyNotFound
	}
	return value, err
}

// Set returns once all in-sync replicas have the item. An item may be written even if Set fails.
func (c *Cache) Set(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	return c.locked(ctx, func() error { return c.write(ctx, item(key, value, ttl)) })
}

// Add is atomic within this process only: Kafka has no conditional write.
func (c *Cache) Add(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	return c.locked(ctx, func() error {
		if old, err := c.read(ctx, key); err != nil || old != nil {
			return cmp.Or(err, service.ErrKeyAlreadyExists)
		}
		return c.write(ctx, item(key, value, ttl))
	})
}

// Delete writes a tombstone, whether or not the key exists.
func (c *Cache) Delete(ctx context.Context, key string) error {
	return c.locked(ctx, func() error { return c.write(ctx, &kgo.Record{Key: []byte(key)}) })
}

// Close drops the connection.
func (c *Cache) Close(ctx context.Context) error {
	return c.locked(ctx, func() error {
		c.producer.Close()
		return nil
	})
}

func (c *Cache) locked(ctx context.Context, do func() error) error {
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.lock.Release(1)
	return do()
}

func item(key string, value []byte, ttl *time.Duration) *kgo.Record {
	r := &kgo.Record{Key: []byte(key), Value: append([]byte{}, value...)} // nil would be a tombstone
	if ttl != nil && *ttl != 0 {
		r.Headers = []kgo.RecordHeader{{Key: headerExpires, Value: strconv.AppendInt(nil, time.Now().Add(*ttl).UnixMilli(), 10)}}
	}
	return r
}

// read returns nil for a key that is missing, deleted or expired.
func (c *Cache) read(ctx context.Context, key string) ([]byte, error) {
	c.compacted = false // check again, as a key that retention has deleted would look like a missing key
	var last *kgo.Record
	err := c.try(ctx, func(client *Client) (err error) {
		last, err = client.lastRecord(ctx, c.topic, key, c.timeout)
		return err
	})
	if err != nil || last == nil {
		return nil, err
	}
	for _, h := range last.Headers {
		if end, err := strconv.ParseInt(string(h.Value), 10, 64); h.Key == headerExpires && err == nil && end <= time.Now().UnixMilli() {
			return nil, nil
		}
	}
	return last.Value, nil
}

func (c *Cache) write(ctx context.Context, r *kgo.Record) error {
	return c.try(ctx, func(*Client) error {
		fresh := &kgo.Record{Topic: c.topic, Key: r.Key, Value: r.Value, Headers: r.Headers}
		wait := Wait{Position: "cache topic " + c.topic, GiveUp: func(late bool) bool { return late }}
		return c.producer.Produce(ctx, []*kgo.Record{fresh}, wait)[0]
	})
}

// try retries transient errors, such as those during a new topic's leader election, until the timeout.
func (c *Cache) try(ctx context.Context, do func(*Client) error) error {
	loop := retry.NewLoop(c.res)
	defer loop.Close()
	for start := time.Now(); ; {
		client, err := c.producer.Client()
		if err == nil && !c.compacted {
			err = client.ensureCompacted(ctx, c.topic, c.timeout)
		}
		if err == nil {
			err = do(client)
		}
		if c.compacted = err == nil; c.compacted {
			return nil
		}
		// The client may have cached a topic or a leader that is gone. An offset is out of range if the log's start has moved.
		c.producer.Close()
		transient := kerr.IsRetriable(err) || errors.Is(err, errNoProgress) || errors.Is(err, kerr.OffsetOutOfRange)
		if !transient || time.Since(start) >= c.timeout || loop.Pause(ctx) != nil {
			return fmt.Errorf("topic %q: %w", c.topic, err)
		}
	}
}
