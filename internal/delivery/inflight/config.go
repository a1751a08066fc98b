package inflight

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/config/graph"
)

// RecordOverhead is about what Benthos and Foz add to a record's size in memory.
const RecordOverhead = 1 << 10

// ReadLimits reads an input's max_batch_count and max_buffered_bytes.
func ReadLimits(f *fields.Reader, res *service.Resources) Limits {
	l := Limits{BatchCount: f.Int("max_batch_count"), BatchCost: 8 << 20, Budget: f.Size("max_buffered_bytes"), OneAtATime: !graph.ShapeOf(res).InOrder}
	if l.BatchCount < 1 {
		f.Check(errors.New("max_batch_count must be at least 1"))
	}
	return l
}
