package kafka

import "github.com/twmb/franz-go/pkg/kgo"

// KeyPartitioner places a keyed record as the Java client does, by murmur2, and
// deals keyless ones out in turn.
func KeyPartitioner() kgo.Partitioner { return keyPartitioner{} }

type keyPartitioner struct{}

func (keyPartitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return &topicPartitioner{TopicPartitioner: kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

type topicPartitioner struct {
	kgo.TopicPartitioner
	turn int
}

func (p *topicPartitioner) Partition(r *kgo.Record, n int) int {
	if r.Key != nil {
		return p.TopicPartitioner.Partition(r, n)
	}
	p.turn = (p.turn + 1) % n
	return p.turn
}
