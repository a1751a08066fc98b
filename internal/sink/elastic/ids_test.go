package elastic

import (
	"slices"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

type delivery struct {
	message.Delivery // nil: only the methods below are called
	closed           bool
}

func (d *delivery) InFlight() bool     { return !d.closed }
func (d *delivery) Revoked(int64) bool { return false }

// sample is a message as a new process would get it.
type sample struct {
	message.Origin
	output, value string
	replay        Replay
}

func (s sample) message() *service.Message {
	return message.WithOrigin(service.NewMessage([]byte(s.value)), &s.Origin)
}

func newSample(changes ...func(*sample)) sample {
	s := sample{output: "output", value: "{}", replay: SamePosition, Origin: message.Origin{
		Input: &message.Input{Group: "group"}, Delivery: &delivery{},
		Position: message.Position{Source: message.Source{Name: "orders", ID: "1f", Partition: 2}, Epoch: 3, Offset: 4},
	}}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func idOf(changes ...func(*sample)) string {
	s := newSample(changes...)
	return newIDs(s.output, s.replay).of(service.MessageBatch{s.message()})[0]
}

func TestIDsSurviveAReplayAndAnUpgrade(t *testing.T) {
	if id := idOf(func(s *sample) { s.value, s.Time, s.Position.Result = `{"at":1}`, time.Now(), "1.0" }); id != "TH1vy9M5UitJP2ht.2.3.4.r1.0" {
		t.Errorf("the id is %s", id)
	}
	for _, change := range []func(*sample){func(s *sample) { s.replay = SameValue }, func(s *sample) { s.Position.Source.ID = "" }} {
		if first, again := idOf(change), idOf(change); first != again {
			t.Errorf("%s is replayed as %s", first, again)
		}
	}
}

func TestIDsOfDifferentMessagesDiffer(t *testing.T) {
	seen := map[string]string{}
	for name, change := range map[string]func(*sample){
		"plain":            func(*sample) {},
		"output":           func(s *sample) { s.output = "other" },
		"group":            func(s *sample) { s.Input.Group = "other" },
		"topic":            func(s *sample) { s.Position.Source.Name = "other" },
		"re-created":       func(s *sample) { s.Position.Source.ID = "2f" },
		"partition":        func(s *sample) { s.Position.Source.Partition++ },
		"epoch":            func(s *sample) { s.Position.Epoch++ },
		"offset":           func(s *sample) { s.Position.Offset++ },
		"row":              func(s *sample) { s.Position.Row = 1 },
		"result":           func(s *sample) { s.Position.Result = "1" },
		"merged":           func(s *sample) { s.replay = SameValue },
		"merged otherwise": func(s *sample) { s.replay, s.value = SameValue, `{"n":1}` },
		"old broker":       func(s *sample) { s.Position.Source.ID = "" },
		"old, other value": func(s *sample) { s.Position.Source.ID, s.value = "", `{"n":1}` },
		"old, other time":  func(s *sample) { s.Position.Source.ID, s.Time = "", time.Unix(1, 0) },
		"buffered":         func(s *sample) { s.replay = Unrecognised },
		"acknowledged":     func(s *sample) { s.Delivery = &delivery{closed: true} },
		"dead letter":      func(s *sample) { s.Delivery = nil },
		"no position":      func(s *sample) { s.Origin = message.Origin{} },
	} {
		id := idOf(change)
		if other, taken := seen[id]; taken {
			t.Errorf("%q and %q both have id %s", name, other, id)
		}
		seen[id] = name
	}
}

func TestIDsOfOneRecordAcrossBatches(t *testing.T) {
	g := newIDs("output", SamePosition)
	deliver := func() (all []string) {
		from := &delivery{}
		part := newSample(func(s *sample) { s.Delivery = from })
		next := newSample(func(s *sample) { s.Delivery, s.Position.Offset = from, 5 })
		for range 2 {
			all = append(all, g.of(service.MessageBatch{part.message(), next.message(), part.message()})...)
			g.of(service.MessageBatch{service.NewMessage(nil)})
		}
		from.closed = true
		return all
	}
	first, replay := deliver(), deliver()
	if !slices.Equal(first, replay) || len(slices.Compact(slices.Sorted(slices.Values(first)))) != 6 {
		t.Errorf("the ids are %q, and in a replay %q", first, replay)
	}
	if g.of(nil); len(g.uses) > 0 {
		t.Errorf("%d closed deliveries are kept", len(g.uses))
	}
}
