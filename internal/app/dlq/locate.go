package dlq

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/client/kafka"
)

// locate gives a position to each letter of an earlier release whose record is in the input's topics, with the same key and value.
func (r *replay) locate(ctx context.Context, letters []*Letter) error {
	seed, wanted := maphash.MakeSeed(), map[uint64][]*Letter{}
	for _, l := range letters {
		if l.isOld() {
			hash := maphash.Bytes(seed, l.parts.Value)
			wanted[hash] = append(wanted[hash], l)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	topics, err := r.topics.Topics(ctx, r.client)
	for i := 0; i < len(topics) && err == nil; i++ {
		var logs map[int32]*kafka.Log
		logs, err = r.client.Logs(ctx, topics[i])
		for _, log := range logs {
			if err = cmp.Or(err, log.LoadOffsets(ctx)); err != nil {
				break
			}
			_, err = log.Each(ctx, log.Start, func(records []*kgo.Record) error {
				for _, record := range records {
					for _, l := range wanted[maphash.Bytes(seed, record.Value)] {
						if l.isFrom(record) { // the last is as good as any
							l.ref.Source, l.ref.Group, l.ref.Partition, l.ref.Offset = record.Topic, r.topics.Group(), record.Partition, record.Offset
						}
					}
				}
				return nil
			})
		}
	}
	return err
}

// isFrom reports whether a letter is a record, as far as it has been kept. A file has only its value.
func (l *Letter) isFrom(record *kgo.Record) bool {
	other := partsOf(record)
	if l.parts.Headers == nil && l.parts.Key == nil {
		return string(l.parts.Value) == string(other.Value)
	}
	differs := func(name string) bool { return l.parts.Header(name) != other.Header(name) }
	return l.Key == string(other.Key) && string(l.parts.Value) == string(other.Value) && !slices.ContainsFunc([]string{"op", "schema", "table", "lsn"}, differs)
}
