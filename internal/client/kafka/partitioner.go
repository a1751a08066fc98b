package kafka

import "github.com/twmb/franz-go/pkg/kgo"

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
