package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// Newest returns a topic's last n committed records, oldest first. It joins no consumer group.
func (c *Client) Newest(ctx context.Context, topic string, n int) ([]*kgo.Record, error) {
	partitions, err := c.partitionReaders(ctx, topic, requestTimeout)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var newest []*kgo.Record
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, l := range partitions {
		group.Go(func() error {
			l.isolation = readCommitted
			records, err := l.tail(ctx, n)
			if err != nil {
				return fmt.Errorf("topic %q partition %d: %w", topic, l.partition, err)
			}
			mu.Lock()
			defer mu.Unlock()
			newest = last(interleave(newest, records), n)
			return nil
		})
	}
	err = group.Wait()
	return newest, err
}

func last(records []*kgo.Record, n int) []*kgo.Record {
	return slices.Clone(records[max(0, len(records)-n):])
}

// interleave merges by timestamp. Sorting would reorder a partition, in which timestamps can go backwards.
func interleave(a, b []*kgo.Record) (merged []*kgo.Record) {
	for len(a) > 0 && len(b) > 0 {
		if cmp.Or(a[0].Timestamp.Compare(b[0].Timestamp), cmp.Compare(a[0].Partition, b[0].Partition)) > 0 {
			a, b = b, a
		}
		merged, a = append(merged, a[0]), a[1:]
	}
	return slices.Concat(merged, a, b)
}

// tail returns the last n records. It reads further back while compaction, markers and aborted records leave it with fewer.
func (l *partitionReader) tail(ctx context.Context, n int) (records []*kgo.Record, err error) {
	if err := l.loadOffsets(ctx); err != nil {
		return nil, err
	}
	for reach, end := int64(n), l.end; len(records) < n && end > l.start; reach *= lookback {
		from := max(l.start, end-reach)
		var earlier []*kgo.Record
		for next := from; next < end; {
			var part kgo.FetchPartition
			if part, next, err = l.fetch(ctx, next); err != nil {
				return nil, err
			}
			earlier = last(append(earlier, slices.DeleteFunc(part.Records, func(r *kgo.Record) bool { return r.Offset >= end })...), n)
		}
		records, end = last(append(earlier, records...), n), from
	}
	return records, nil
}
