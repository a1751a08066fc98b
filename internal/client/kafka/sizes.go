package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// defaultMaxRequest is under the 1,046,528 bytes past which Event Hubs closes the
	// connection. Its batch is under the 1 MiB that a Kafka topic accepts by default.
	defaultMaxRequest = 1_000_000
	// maxRecord fits the largest request that a Kafka broker accepts by default. Below it, the topic's own limit decides.
	maxRecord = 96 << 20

	minRequestBytes, maxRequestBytes = 4 << 10, 1 << 30
)

// requestOverhead is an upper bound on what a request takes besides its one batch.
func (c Connection) requestOverhead() int {
	const headersAndTopic = 512
	return headersAndTopic + len(c.clientID)
}

// MaxRecord is the largest [Size] that a request can hold.
func (c Connection) MaxRecord() int {
	if c.maxRequest == 0 {
		return maxRecord
	}
	return min(c.maxRequest-c.requestOverhead(), maxRecord)
}

// UsualBatch is the largest batch that any cluster accepts by default. A larger record must be sent alone.
func (c Connection) UsualBatch() int {
	return min(defaultMaxRequest-c.requestOverhead(), c.MaxRecord())
}

// sizeOpts bound a batch, and the request that joins those of several partitions.
func (c Connection) sizeOpts(maxBatch int) []kgo.Opt {
	request := cmp.Or(c.maxRequest, max(defaultMaxRequest, maxBatch+c.requestOverhead()))
	return []kgo.Opt{kgo.ProducerBatchMaxBytes(int32(maxBatch)), kgo.BrokerMaxWriteBytes(int32(request))}
}
