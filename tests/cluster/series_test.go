package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// keys is how many rows a series changes, each in its turn.
const keys = 50

var inOrder, onceInOrder = rig.Series(keys).InOrder, rig.Series(keys).OnceInOrder

// series makes changes from to to-1. Each holds its number.
func series(from, to int) (records []*kgo.Record) {
	for n := from; n < to; n++ {
		records = append(records, rig.Record(fmt.Sprintf(`{"id":%d}`, n%keys), fmt.Sprintf(`{"n":%d}`, n), "op", "u", "schema", "public", "table", "t"))
	}
	return records
}

func numbersOf(t *testing.T, records []*kgo.Record) []int {
	t.Helper()
	numbers := make([]int, len(records))
	for i, r := range records {
		_, err := fmt.Sscanf(string(r.Value), `{"n":%d}`, &numbers[i])
		rig.Check(t, err)
	}
	return numbers
}

func newClient(t *testing.T, brokers string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.MetadataMinAge(100*time.Millisecond))...)
	rig.Check(t, err)
	t.Cleanup(client.Close)
	return client
}

// load writes a series to a topic without end, through any fault.
type load struct {
	sent atomic.Int64
	// stop returns the length of the series, once the cluster has all of it.
	stop func() int
}

func startLoad(t *testing.T, brokers, topic string) *load {
	t.Helper()
	client := newClient(t, brokers, kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1))
	ctx, cancel := context.WithCancel(t.Context())
	l := &load{}
	var writing sync.WaitGroup
	var failed atomic.Pointer[error]
	writing.Go(func() {
		for n := 0; ctx.Err() == nil; n += 10 {
			for _, r := range series(n, n+10) {
				client.Produce(t.Context(), r, func(_ *kgo.Record, err error) {
					if err != nil {
						failed.Store(&err)
					}
				})
			}
			l.sent.Store(int64(n + 10))
			time.Sleep(25 * time.Millisecond)
		}
	})
	l.stop = func() int {
		t.Helper()
		cancel()
		writing.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		rig.Check(t, client.Flush(ctx))
		if err := failed.Load(); err != nil {
			t.Fatalf("writing the load: %v", *err)
		}
		return int(l.sent.Load())
	}
	return l
}

// waitFlowing waits until each group has committed, in every partition, a record that is written after the call.
func waitFlowing(t *testing.T, k *rig.Kafka, topic string, groups ...string) {
	t.Helper()
	marks := map[int32]int64{}
	rig.Eventually(t, func() error {
		ends, err := k.Admin.ListEndOffsets(t.Context(), topic)
		for partition, end := range ends[topic] {
			marks[partition] = end.Offset
		}
		return errors.Join(err, ends.Error())
	})
	for _, group := range groups {
		rig.Eventually(t, func() error {
			commits, err := k.Admin.FetchOffsets(t.Context(), group)
			for partition, mark := range marks {
				if at := commits[topic][partition].At; err == nil && at <= mark {
					err = fmt.Errorf("group %s is at %d in partition %d; want it past %d", group, at, partition, mark)
				}
			}
			return err
		})
	}
}

// waitCommitted waits until a group's offsets add up to n.
func waitCommitted(t *testing.T, k *rig.Kafka, group, topic string, n int) {
	t.Helper()
	rig.Eventually(t, func() error {
		if got := k.Committed(group, topic); got != n {
			return fmt.Errorf("group %s has committed %d; want %d", group, got, n)
		}
		return nil
	})
}
