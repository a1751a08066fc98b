package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// usualRequest is under the 1,046,528 bytes past which Event Hubs hangs up. Its batch
	// is under the 1 MiB that a Kafka topic takes by default.
	usualRequest = 1_000_000
	// maxRecord fits the largest request that a Kafka broker takes by default. Below it,
	// the topic's own limit decides.
	maxRecord = 96 << 20

	leastRequest, mostRequest = 4 << 10, 1 << 30
)

// envelope is at least what a request takes beside its one batch.
func (c Connection) envelope() int {
	const headersAndTopic = 512
	return headersAndTopic + len(c.clientID)
}

// MaxRecord is the largest [Size] that a request can hold.
func (c Connection) MaxRecord() int {
	if c.maxRequest == 0 {
		return maxRecord
	}
	return min(c.maxRequest-c.envelope(), maxRecord)
}

// UsualBatch is the largest batch that any cluster takes by default. A larger record must go alone.
func (c Connection) UsualBatch() int { return min(usualRequest-c.envelope(), c.MaxRecord()) }

// sizeOpts bound a batch, and the request that joins those of several partitions.
func (c Connection) sizeOpts(maxBatch int) []kgo.Opt {
	request := cmp.Or(c.maxRequest, max(usualRequest, maxBatch+c.envelope()))
	return []kgo.Opt{kgo.ProducerBatchMaxBytes(int32(maxBatch)), kgo.BrokerMaxWriteBytes(int32(request))}
}
