package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// Log is one partition's log, as its leader has it.
type Log struct {
	// TopicID is zero before Kafka 2.8.
	TopicID [16]byte
	// Start and End are set by LoadOffsets.
	Start, End int64
	reader     partitionReader
}

// Logs returns a topic's partitions by number, or none if it doesn't exist.
func (c *Client) Logs(ctx context.Context, topic string) (map[int32]*Log, error) {
	readers, err := c.partitionReaders(ctx, topic, 4*requestTimeout)
	logs := map[int32]*Log{}
	for partition, l := range readers {
		l.markers = true
		logs[partition] = &Log{TopicID: l.id, reader: l}
	}
	return logs, err
}

// LoadOffsets fetches the log start offset and the high watermark. Call it before EndsBefore and At.
func (l *Log) LoadOffsets(ctx context.Context) error {
	err := l.reader.loadOffsets(ctx)
	l.Start, l.End = l.reader.start, l.reader.end
	return err
}

// EndsBefore reports whether the log stops short of an offset. A leader that is cut off from the
// controller keeps answering after it is replaced, so this fails if any broker knows of a later leader.
func (l *Log) EndsBefore(ctx context.Context, offset int64) (bool, error) {
	if offset <= l.End {
		return false, nil
	}
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	group, asking := errgroup.WithContext(asking)
	for _, broker := range l.reader.brokers {
		group.Go(func() error { return l.reader.checkEpoch(asking, broker) })
	}
	err := cmp.Or(group.Wait(), ctx.Err())
	return err == nil, err
}

// checkEpoch fails if a broker knows of a later leader epoch. A broker that doesn't answer is ignored.
func (l *partitionReader) checkEpoch(ctx context.Context, broker kmsg.MetadataResponseBroker) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &l.topic}}
	if resp, _ := req.RequestWith(ctx, l.client.Broker(int(broker.NodeID))); resp != nil {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.Partition == l.partition && p.LeaderEpoch > l.epoch {
					return fmt.Errorf("broker %d reports that the leader that answered has been replaced: check that the old leader can reach the controller", broker.NodeID)
				}
			}
		}
	}
	return nil
}

// StableEnd returns the last stable offset: where the first open transaction starts, or else the end.
func (l *Log) StableEnd(ctx context.Context) (int64, error) {
	stable := l.reader
	stable.isolation = readCommitted
	err := stable.loadOffsets(ctx)
	return stable.end, err
}

// At returns the record or transaction marker at an offset, or nil if the log has none there.
func (l *Log) At(ctx context.Context, offset int64) (*kgo.Record, error) {
	if offset < l.Start || offset >= l.End {
		return nil, nil
	}
	part, _, err := l.reader.fetch(ctx, offset)
	// Compaction may have emptied the log's tail, or retention may have removed the offset since.
	if errors.Is(err, errNoProgress) && part.HighWatermark > offset || errors.Is(err, kerr.OffsetOutOfRange) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading offset %d: %w", offset, err)
	}
	if len(part.Records) == 0 || part.Records[0].Offset != offset { // compacted
		return nil, nil
	}
	return part.Records[0], nil
}

// OffsetAt returns the first offset with a timestamp from t on, or else End.
func (l *Log) OffsetAt(ctx context.Context, t time.Time) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, l.reader.timeout)
	defer cancel()
	offset, err := l.reader.offset(ctx, max(t.UnixMilli(), 0))
	if offset < 0 {
		offset = l.End
	}
	return offset, err
}

// Each passes on the committed records from an offset to the last stable one, as it is now, and returns that.
func (l *Log) Each(ctx context.Context, from int64, each func([]*kgo.Record) error) (end int64, err error) {
	r := l.reader
	r.isolation, r.markers = readCommitted, false
	if err := r.loadOffsets(ctx); err != nil {
		return from, err
	}
	for from < r.end {
		part, next, err := r.fetch(ctx, from)
		if errors.Is(err, errNoProgress) && part.HighWatermark > from { // compaction has emptied the tail
			break
		} else if err != nil {
			return from, fmt.Errorf("reading topic %s partition %d at offset %d: %w", r.topic, r.partition, from, err)
		}
		if err := each(slices.DeleteFunc(part.Records, func(record *kgo.Record) bool { return record.Offset >= r.end })); err != nil {
			return from, err
		}
		from = next
	}
	return r.end, nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum tells a record from a different one at the same offset. It is stored, and is never 0.
func Checksum(r *kgo.Record) uint32 {
	sum := uint32(r.Timestamp.UnixMilli())
	return max(crc32.Update(crc32.Update(sum, castagnoli, r.Key), castagnoli, r.Value), 1)
}
