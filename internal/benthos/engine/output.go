package engine

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/batcher"
)

// Batching feeds out, one batch at a time, through package batcher. Return its
// result from an output's constructor. out.Connect must wait until it succeeds.
//
// The public API acknowledges a batch when WriteBatch returns, so it can't take
// in the next meanwhile. An output of Benthos's internal interface can.
func Batching(out service.BatchOutput, limits batcher.Limits, res *service.Resources) service.BatchOutput {
	return batching(out, limits, res, service.NewInternalResources, service.NewInternalMessage)
}

// batching exists to have the compiler infer types, as nacking does.
func batching[
	Manager interface {
		NewOutput(Config, ...Pipeline) (Output, error)
	},
	Config, Pipeline any,
	Output interface {
		Consume(<-chan Transaction) error
		ConnectionStatus() Statuses
	},
	Transaction any,
	Statuses ~[]*Status,
	Status, Part any,
](out service.BatchOutput, limits batcher.Limits, res *service.Resources, _ func(Manager) *service.Resources, wrap func(Part) *service.Message) service.BatchOutput {
	inner := &internalOutput[Transaction, Statuses, Status, Part]{out: out, limits: limits, res: res, wrap: wrap, closed: make(chan struct{})}
	inner.life, inner.end = context.WithCancel(context.Background())
	return outputUnwrapper[Output]{out, any(inner).(Output)}
}

type outputUnwrapper[Output any] struct {
	service.BatchOutput
	inner Output
}

func (u outputUnwrapper[Output]) Unwrap() Output { return u.inner }

type internalOutput[Transaction any, Statuses ~[]*Status, Status, Part any] struct {
	out    service.BatchOutput
	limits batcher.Limits
	res    *service.Resources
	wrap   func(Part) *service.Message

	connected atomic.Bool
	life      context.Context
	end       context.CancelFunc
	closed    chan struct{}
}

func (o *internalOutput[Transaction, Statuses, Status, Part]) Consume(in <-chan Transaction) error {
	batches := make(chan batcher.Batch)
	needed, done := context.WithCancel(o.life) // an input that ends with nothing to write needs no connection
	go func() {
		batcher.Run(o.life, o.limits, in, o.partOf, batches)
		close(batches)
		done()
	}()
	go func() {
		if o.out.Connect(needed) == nil {
			o.write(batches)
		}
		o.end()
		_ = o.out.Close(context.Background()) // as Benthos does
		close(o.closed)
	}()
	return nil
}

func (o *internalOutput[Transaction, Statuses, Status, Part]) partOf(t Transaction) batcher.Part {
	parts := reflect.ValueOf(t).FieldByName("Payload").Convert(reflect.TypeFor[[]Part]()).Interface().([]Part)
	return batcher.Part{Messages: messagesOf(parts, o.wrap), Ack: any(&t).(interface {
		Ack(context.Context, error) error
	}).Ack}
}

// write keeps the metrics that Benthos keeps for every other output.
func (o *internalOutput[Transaction, Statuses, Status, Part]) write(batches <-chan batcher.Batch) {
	m := o.res.Metrics()
	sent, batchSent, failed := m.NewCounter("output_sent"), m.NewCounter("output_batch_sent"), m.NewCounter("output_error")
	latency := m.NewTimer("output_latency_ns")
	tracer := newTracer(o.res)
	m.NewCounter("output_connection_up").Incr(1)
	o.res.Logger().Info("The output is connected")
	o.connected.Store(true)
	defer o.connected.Store(false)

	for batch := range batches {
		start, msgs := time.Now(), batch.Messages()
		end := tracer.start(msgs)
		err := o.out.WriteBatch(o.life, msgs)
		if end(err); err != nil {
			failed.Incr(1)
			o.res.Logger().Errorf("A batch was not written completely: %v", err)
		} else {
			sent.Incr(int64(len(msgs)))
			batchSent.Incr(1)
			latency.Timing(time.Since(start).Nanoseconds())
		}
		batch.Ack(o.life, err)
	}
}

func (o *internalOutput[Transaction, Statuses, Status, Part]) ConnectionStatus() Statuses {
	status := new(Status)
	fields := reflect.ValueOf(status).Elem()
	fields.FieldByName("Label").SetString(o.res.Label())
	fields.FieldByName("Path").Set(reflect.ValueOf(Path(o.res)))
	fields.FieldByName("Connected").SetBool(o.connected.Load())
	return Statuses{status}
}

func (o *internalOutput[Transaction, Statuses, Status, Part]) TriggerCloseNow() { o.end() }

func (o *internalOutput[Transaction, Statuses, Status, Part]) WaitForClose(ctx context.Context) error {
	select {
	case <-o.closed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
