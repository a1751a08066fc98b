package waiting

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/inflight"
	"github.com/foz-stream/foz/internal/model/message"
)

const (
	timeout = 30 * time.Second
	// An event needs an earlier one, nothing, or what never comes.
	nothing, neverComes = -1, -2
)

var errNoParent = errors.New("no parent")

type event struct {
	Partition int32
	Needs     int
}

// world is an input's window, queues and a target. An event's number is its offset.
type world struct {
	t             *rapid.T
	events        []event
	window        *inflight.Window[int32, int]
	queues        *Queues
	input         *message.Input
	applied, dead []int
	committed     map[int32]int
}

func number(m *service.Message) int { return int(message.OriginOf(m).Position.Offset) }

func newWorld(t *rapid.T, events []event, onError string) *world {
	w := &world{t: t, events: events, committed: map[int32]int{}}
	w.input = &message.Input{DeadLetters: func(_ context.Context, _ string, m *service.Message) error {
		n, err := strconv.Atoi(string(message.Value(m)))
		w.finish(&w.dead, n)
		return err
	}}
	w.window = inflight.New(inflight.Limits{BatchCount: rapid.IntRange(1, 50).Draw(t, "batch"), BatchCost: 1, Budget: 1}, func(partition int32, last int) {
		if w.committed[partition] = last; !w.finished(last) {
			t.Errorf("event %d is committed while it waits", last)
		}
	})
	for n, e := range events {
		w.window.Add(e.Partition, []inflight.Entry[int]{{Offset: int64(n), Record: n}})
	}
	res := service.MockResources()
	conf, err := service.NewConfigSpec().Fields(failure.ProcessorFields()...).ParseYAML("{max_retries: 0, on_error: "+onError+"}", nil)
	w.check(err)
	policy, err := failure.ForProcessor(conf, res)
	w.check(err)
	w.queues = New(res, Config{
		Policy: policy, NewAttempt: func(bool) failure.Attempt { return w.attempt }, Timeout: timeout,
		Waits:    func(cause error) bool { return errors.Is(cause, errNoParent) },
		Deferred: func(error) bool { return false },
	})
	return w
}

func (w *world) check(err error) {
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) finished(n int) bool {
	return slices.Contains(w.applied, n) || slices.Contains(w.dead, n)
}

func (w *world) finish(list *[]int, n int) {
	for other, e := range w.events {
		if e.Partition == w.events[n].Partition && w.finished(other) != (other < n) {
			w.t.Fatalf("event %d is out of order with %d", n, other)
		}
	}
	*list = append(*list, n)
}

func (w *world) attempt(_ context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	for i, m := range msgs {
		if needs := w.events[number(m)].Needs; needs != nothing && !slices.Contains(w.applied, needs) {
			return msgs[i:], failure.Bad(errNoParent)
		}
		w.finish(&w.applied, number(m))
	}
	return nil, nil
}

// runFor writes all that the window sends, some deliveries to a batch, between ticks.
func (w *world) runFor(span time.Duration) {
	join := rapid.IntRange(1, 4).Draw(w.t, "deliveries to a batch")
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		var batch service.MessageBatch
		var sent []*inflight.Delivery[int32, int]
		for range join {
			d, records := w.window.Next()
			for _, n := range records {
				at := message.Position{Source: message.Source{Name: "in", Partition: d.Key()}, Offset: int64(n)}
				batch = append(batch, message.WithOrigin(service.NewMessage([]byte(strconv.Itoa(n))), &message.Origin{Input: w.input, Delivery: d, Position: at}))
			}
			if d != nil {
				sent = append(sent, d)
			}
		}
		w.check(w.queues.Write(w.t.Context(), batch))
		for _, d := range sent {
			d.Ack()
		}
		w.check(w.queues.Retry(w.t.Context()))
	}
}

func drawEvents(t *rapid.T) (events []event) {
	for n := range rapid.IntRange(1, 80).Draw(t, "events") {
		events = append(events, event{rapid.Int32Range(0, 3).Draw(t, "partition"), rapid.IntRange(nothing, n-1).Draw(t, "needs")})
	}
	return events
}

func TestWhatWasProducedInAValidOrderLandsWithNoDeadLetter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t, drawEvents(t), "dlq")
			if w.runFor(timeout); len(w.applied) != len(w.events) || len(w.queues.waits) > 0 || w.window.Holds(func(int32) bool { return true }) {
				t.Fatalf("applied %v, dead %v, committed %v", w.applied, w.dead, w.committed)
			}
		})
	})
}

func TestAnOrphanWaitsAndThenFollowsOnError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			events := []event{{0, neverComes}, {0, nothing}, {1, nothing}, {1, 1}, {2, nothing}}
			onError := rapid.SampledFrom([]string{"dlq", "retry"}).Draw(t, "on_error")
			w := newWorld(t, events, onError)
			defer w.queues.Close()
			if w.runFor(timeout - 5*time.Second); !slices.Equal(w.applied, []int{2, 4}) || len(w.dead) > 0 || w.committed[2] != 4 {
				t.Fatalf("meanwhile: applied %v, dead %v, committed %v", w.applied, w.dead, w.committed)
			}
			// Event 3 is as overdue as the orphan, but waits for what is behind it.
			applied, dead := []int{2, 4, 1, 3}, []int{0}
			if onError == "retry" {
				applied, dead = applied[:2], nil
			}
			if w.runFor(10 * time.Second); !slices.Equal(w.applied, applied) || !slices.Equal(w.dead, dead) {
				t.Fatalf("in the end: applied %v, dead %v", w.applied, w.dead)
			}
		})
	})
}
