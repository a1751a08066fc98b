package control

import (
	"context"
	"fmt"
	"time"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/message"
)

// A barrier is a record that its publisher has written to every partition, and to partition 0 last. Each consumer
// stops there, and stores that beside its offsets. Partition 0 waits for all the others, applies the record and stores
// that it is done, for which the others wait. So the target database is the only coordinator, also among processes.
//
// A publisher that crashes may leave a barrier in only some partitions, never in partition 0, and then sends it
// again, perhaps at a later place. Partitions therefore wait for each other to reach a place, not for a given record.

const (
	firstPoll, lastPoll = 5 * time.Millisecond, 500 * time.Millisecond
	// slowAfter is how long a partition waits before that is reported.
	slowAfter = 30 * time.Second
)

// Coordinator is a [Receiver] that stores how far each partition has got in a publisher's order.
// Its Apply stores [Done] for partition 0.
type Coordinator interface {
	// Arrive stores that a partition is at a barrier, unless it has been further.
	Arrive(ctx context.Context, at dedup.Key, s message.Stamp) error
	// Reached gives the furthest place of each of the topic's partitions in a log.
	Reached(ctx context.Context, of dedup.Key, log string) (map[int32]message.Order, error)
}

// Done is the place just after a control record.
func Done(s message.Stamp) message.Order {
	s.Nth++
	return s.Order
}

func (o Outputs) coordinators() (found []Coordinator) {
	for _, m := range o.receivers() {
		if c, ok := m.Output.(Coordinator); ok {
			found = append(found, c)
		}
	}
	return found
}

// Coordinated reports whether a stream can wait at barriers.
func (o Outputs) Coordinated(from From) bool {
	return len(o.coordinators()) > 0 && from.Group != "" && from.Source.ID != ""
}

// Await waits at a barrier. due is set if the caller is now to apply the record, and to pass it to [Outputs.Apply].
// It fails only when ctx ends.
func (o Outputs) Await(ctx context.Context, from From, s message.Stamp) (due bool, err error) {
	coordinators := o.coordinators()
	for _, c := range coordinators {
		if err := retry.Do(ctx, o.res, "", func(ctx context.Context) error { return c.Arrive(ctx, from.Key, s) }); err != nil {
			return false, err
		}
	}
	loop := retry.NewLoop(o.res)
	defer loop.Reset()
	for _, c := range coordinators {
		for start, pause := time.Now(), firstPoll; ; pause = min(2*pause, lastPoll) {
			reached, err := c.Reached(ctx, from.Key, s.Log)
			if err == nil {
				behind, done := waitsFor(from.Source.Partition, s, reached)
				if due = due || !done; behind < 0 {
					break
				} else if time.Since(start) > slowAfter {
					err = fmt.Errorf("%v is at a truncate, a schema change or a re-read's mark, and waits for partition %d to get there too: check that partition's consumer", from.Source, behind)
				}
			}
			if err != nil && ctx.Err() == nil {
				loop.Stuck("", err)
			}
			if err := retry.Sleep(ctx, pause); err != nil {
				return false, err
			}
		}
	}
	return due && from.Source.Partition == 0, nil
}

// waitsFor returns a partition for which this one must wait at a barrier, or -1. done is set once the record has been applied.
func waitsFor(partition int32, s message.Stamp, reached map[int32]message.Order) (behind int32, done bool) {
	if reached[0].Compare(s.Order) > 0 {
		return -1, true
	} else if partition != 0 {
		return 0, false
	}
	for other := range s.Partitions {
		if reached[other].Compare(s.Order) < 0 {
			return other, false
		}
	}
	return -1, false
}
