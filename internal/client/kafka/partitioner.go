package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// KeyPartitioner partitions a keyed record as the Java client does, by murmur2. A
// record whose key was removed goes where that key would, and the rest go round-robin.
func KeyPartitioner() kgo.Partitioner { return keyPartitioner{} }

type keyPartitioner struct{}

func (keyPartitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return &topicPartitioner{byKey: kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

type topicPartitioner struct {
	byKey kgo.TopicPartitioner
	next  int
}

// removedKey is the context key under which [SetKey] keeps a record's original key.
type removedKey struct{}

func partitionKey(r *kgo.Record) []byte {
	if r.Key != nil || r.Context == nil {
		return r.Key
	}
	key, _ := r.Context.Value(removedKey{}).([]byte)
	return key
}

// RequiresConsistency keeps a key from moving while its partition has no leader.
func (p *topicPartitioner) RequiresConsistency(r *kgo.Record) bool { return partitionKey(r) != nil }

func (p *topicPartitioner) Partition(r *kgo.Record, n int) int {
	if r.Key != nil {
		return p.byKey.Partition(r, n)
	} else if key := partitionKey(r); key != nil {
		return p.byKey.Partition(&kgo.Record{Key: key}, n)
	}
	p.next = (p.next + 1) % n
	return p.next
}

// PartitionOf is where [KeyPartitioner] puts a record that has a key, or had one, among n partitions.
func PartitionOf(r *kgo.Record, n int) int {
	return murmur2.Partition(&kgo.Record{Key: partitionKey(r)}, n)
}

// murmur2 has no state for records with keys.
var murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")

// pinned is the context of the records that [Pin] has placed.
var pinned = context.WithValue(context.Background(), pinnedKey{}, true)

type pinnedKey struct{}

// Pin sets a record's partition, for a client whose partitioner is from [WithPins]. It returns the record.
func Pin(r *kgo.Record, partition int) *kgo.Record {
	r.Partition, r.Context = int32(partition), pinned
	return r
}

// WithPins leaves to p the records that are not pinned.
func WithPins(p kgo.Partitioner) kgo.Partitioner { return pinPartitioner{p} }

type pinPartitioner struct{ others kgo.Partitioner }

func (p pinPartitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return pinTopicPartitioner{p.others.ForTopic(topic)}
}

type pinTopicPartitioner struct{ others kgo.TopicPartitioner }

func (p pinTopicPartitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Context == pinned || p.others.RequiresConsistency(r)
}

func (p pinTopicPartitioner) Partition(r *kgo.Record, n int) int {
	if r.Context == pinned {
		return int(r.Partition)
	}
	return p.others.Partition(r, n)
}
