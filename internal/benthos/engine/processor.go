package engine

import (
	"context"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Nacking makes an error from p.ProcessBatch a nack of the batch. Return its
// result from a processor's constructor.
//
// Benthos turns a plugin's error into a flag and sends the unprocessed batch on
// to the output, which acknowledges it. Only a processor of its internal
// interface can nack; a plugin becomes one by offering an Unwrap method.
func Nacking(p service.BatchProcessor, res *service.Resources) service.BatchProcessor {
	if !CanNack(res) {
		return p
	}
	return nacking(p, res, service.NewInternalResources, service.NewInternalMessage)
}

// CanNack reports whether a processor's error would reach the input. A batching
// policy drops the batch instead, and parallel passes it on unprocessed.
func CanNack(res *service.Resources) bool {
	path := Path(res)
	return !slices.Contains(path, "batching") && !slices.Contains(path, "parallel")
}

// nacking exists to have the compiler infer the internal types that we may not
// name, from two public functions that mention them.
func nacking[
	Manager interface {
		NewProcessor(Config) (Processor, error)
	},
	Config any,
	Processor interface {
		ProcessBatch(context.Context, Batch) ([]Batch, error)
	},
	Batch ~[]Part,
	Part any,
](p service.BatchProcessor, res *service.Resources, _ func(Manager) *service.Resources, wrap func(Part) *service.Message) service.BatchProcessor {
	inner := &internalProcessor[Batch, Part]{p: p, wrap: wrap, tracer: newTracer(res), meters: newMeters(res.Metrics())}
	return unwrapper[Processor]{p, any(inner).(Processor)}
}

type unwrapper[Processor any] struct {
	service.BatchProcessor
	inner Processor
}

func (u unwrapper[Processor]) Unwrap() Processor { return u.inner }

type internalProcessor[Batch ~[]Part, Part any] struct {
	p      service.BatchProcessor
	wrap   func(Part) *service.Message
	tracer tracer
	meters
}

func (p *internalProcessor[Batch, Part]) ProcessBatch(ctx context.Context, parts Batch) ([]Batch, error) {
	start := time.Now()
	p.received.Incr(int64(len(parts)))
	p.batchReceived.Incr(1)

	in := messagesOf(parts, p.wrap)
	end := p.tracer.start(in)
	batches, err := p.p.ProcessBatch(ctx, in)
	end(err)
	p.latency.Timing(time.Since(start).Nanoseconds())
	if err != nil {
		p.failed.Incr(int64(len(parts)))
		return nil, err
	}

	out := make([]Batch, len(batches))
	for i, batch := range batches {
		out[i] = partsOf[Batch](batch)
		p.sent.Incr(int64(len(batch)))
		p.batchSent.Incr(1)
	}
	return out, nil
}

func (p *internalProcessor[Batch, Part]) Close(ctx context.Context) error { return p.p.Close(ctx) }

func messagesOf[Batch ~[]Part, Part any](parts Batch, wrap func(Part) *service.Message) service.MessageBatch {
	batch := make(service.MessageBatch, len(parts))
	for i, part := range parts {
		batch[i] = wrap(part)
	}
	return batch
}

// partsOf goes through a batch error, the only public way from messages back to parts.
func partsOf[Batch any](batch service.MessageBatch) Batch {
	return service.NewBatchError(batch, nil).Unwrap().(interface{ XErroredBatch() Batch }).XErroredBatch()
}

// meters are the metrics that Benthos keeps for every other processor.
type meters struct {
	received, batchReceived, sent, batchSent, failed *service.MetricCounter
	latency                                          *service.MetricTimer
}

func newMeters(m *service.Metrics) meters {
	return meters{
		received:      m.NewCounter("processor_received"),
		batchReceived: m.NewCounter("processor_batch_received"),
		sent:          m.NewCounter("processor_sent"),
		batchSent:     m.NewCounter("processor_batch_sent"),
		failed:        m.NewCounter("processor_error"),
		latency:       m.NewTimer("processor_latency_ns"),
	}
}
