package dedup

import (
	"maps"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/model/message"
)

type delivery struct {
	message.Delivery // nil: only the methods below are called
	settled          bool
}

func (d *delivery) InFlight() bool   { return !d.settled }
func (*delivery) Revoked(int64) bool { return false }

var orders = message.Source{Name: "orders", ID: "first"}

func at(o message.Origin) *service.Message { return message.WithOrigin(service.NewMessage(nil), &o) }

func covers(offsets StoredOffsets, m *service.Message) bool {
	return (&Filter{Stored: offsets}).IsDuplicate(m)
}

// Each record becomes several messages, batches end anywhere, and after a crash
// the input starts at any record up to the first that is not done.
func TestEachMessageIsAppliedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fanOut := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 12).Draw(t, "messages of each record")
		var offsets []int64 // of each message
		for offset, n := range fanOut {
			for range n {
				offsets = append(offsets, int64(offset))
			}
		}
		stored, applied, input := StoredOffsets{}, 0, &message.Input{Group: "group"}
		for applied < len(offsets) {
			next := rapid.IntRange(0, applied).Draw(t, "restart")
			for next > 0 && offsets[next-1] == offsets[next] {
				next--
			}
			tracker, d := NewTracker(true), &delivery{}
			for alive := true; alive && next < len(offsets); alive = next <= applied && rapid.Bool().Draw(t, "alive") {
				var batch service.MessageBatch
				for _, offset := range offsets[next:rapid.IntRange(next+1, len(offsets)).Draw(t, "end")] {
					batch = append(batch, at(message.Origin{Input: input, Delivery: d, Position: message.Position{Source: orders, Offset: offset}}))
				}
				batch = tracker.Number(batch)
				for _, m := range batch {
					if covered := covers(stored, m); covered != (next < applied) {
						t.Fatalf("message %d is covered: %v, but %d are applied; stored offsets %+v", next, covered, applied, stored)
					}
					next++
				}
				applied = max(applied, next)
				maps.Copy(stored, tracker.After(batch).Beyond(stored))
			}
		}
	})
}

func TestNewDataIsNeverCovered(t *testing.T) {
	offsets := StoredOffsets{{"group", orders}: {Epoch: 2, Offset: 10, Row: 1, Count: 1}}
	old := message.Origin{Input: &message.Input{Group: "group"}, Delivery: &delivery{}, Position: message.Position{Source: orders, Epoch: 2, Offset: 10, Row: 1}}
	if !covers(offsets, at(old)) {
		t.Fatal("the message at the stored offset is not covered")
	}
	for name, change := range map[string]func(*message.Origin){
		"a later offset":         func(o *message.Origin) { o.Position.Offset++ },
		"a later row":            func(o *message.Origin) { o.Position.Row++ },
		"a later message":        func(o *message.Origin) { o.Nth++ },
		"an offset used again":   func(o *message.Origin) { o.Position.Epoch, o.Position.Offset = 3, 5 },
		"a topic made anew":      func(o *message.Origin) { o.Position.Source.ID = "second" },
		"a topic with no id":     func(o *message.Origin) { o.Position.Source.ID = "" },
		"another partition":      func(o *message.Origin) { o.Position.Source.Partition++ },
		"another group":          func(o *message.Origin) { o.Input = &message.Input{Group: "other"} },
		"no group":               func(o *message.Origin) { o.Input = &message.Input{} },
		"a built-in input":       func(o *message.Origin) { *o = message.Origin{} },
		"one that left a buffer": func(o *message.Origin) { o.Delivery = &delivery{settled: true} },
	} {
		o := old
		if change(&o); covers(offsets, at(o)) {
			t.Errorf("%s is covered", name)
		}
	}
}

func TestWithNoProofOfOrderOnlyTheAcknowledgedIsCovered(t *testing.T) {
	acknowledged, d, tracker := int64(3), &delivery{}, NewTracker(false)
	input := &message.Input{Group: "group", Acknowledged: func(message.Source) (message.Position, bool) {
		return message.Position{Offset: acknowledged}, true
	}}
	record := func(offset int64) *service.Message {
		return at(message.Origin{Input: input, Delivery: d, Position: message.Position{Source: orders, Offset: offset}})
	}
	offsets := tracker.After(tracker.Number(service.MessageBatch{record(9)}))
	if !covers(offsets, record(3)) || covers(offsets, record(4)) || len(tracker.Settled()) > 0 {
		t.Errorf("got %+v while offset 4 is open", offsets)
	}
	acknowledged, d.settled = 9, true
	if offsets = tracker.Settled(); offsets[Key{"group", orders}] != (StoredOffset{Offset: 10}) || len(tracker.Settled()) > 0 {
		t.Errorf("got %+v once all is acknowledged", offsets)
	}
}
