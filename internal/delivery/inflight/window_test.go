package inflight

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const none = math.MaxInt

// modelQueue counts by a record's index in the log, which is also the record.
type modelQueue struct {
	log               []Entry[int]
	next, rewind      int
	reported          int // how many records the window called acknowledged
	open              []*flight
	resting, draining bool
	paused            bool
}

type flight struct {
	*Delivery[int, int]
	queue         *modelQueue
	from, cut, to int
}

func (l *modelQueue) acked() int {
	if len(l.open) > 0 {
		return min(l.rewind, l.open[0].from)
	}
	return l.next
}

func (f *flight) isOpen() bool { return slices.Contains(f.queue.open, f) }

func (f *flight) cutAt(i int) {
	f.cut, f.queue.rewind = min(f.cut, i), min(f.queue.rewind, i)
	for _, later := range f.queue.open {
		if later.from > f.from {
			later.cut = later.from
		}
	}
}

func (f *flight) settle() {
	l := f.queue
	l.open = slices.DeleteFunc(l.open, func(o *flight) bool { return o == f })
	if len(l.open) == 0 {
		l.next, l.rewind = min(l.next, l.rewind), none
	}
}

type machine struct {
	*Window[int, int]
	model   map[int]*modelQueue
	flights []*flight
	// What a waiter last saw, and the channel that it waits on.
	saw     [2]bool
	waiting <-chan struct{}
}

var keys = rapid.IntRange(0, 2)

func is(key int) func(int) bool { return func(k int) bool { return k == key } }

func (m *machine) sendable(l *modelQueue) bool {
	return l.next < len(l.log) && l.rewind == none && !l.resting && !l.draining &&
		(len(l.open) == 0 || !m.limits.OneAtATime)
}

func (m *machine) anySendable() bool {
	for _, l := range m.model {
		if m.sendable(l) {
			return true
		}
	}
	return false
}

func (m *machine) add(t *rapid.T) {
	key := keys.Draw(t, "key")
	if m.model[key] == nil {
		m.model[key] = &modelQueue{rewind: none}
	}
	l := m.model[key]
	first := len(l.log)
	// Compaction leaves gaps, and a log that lost its tail uses offsets again.
	for _, step := range rapid.SliceOfN(rapid.SampledFrom([]int64{1, 1, 1, 1, 3, 0, -2}), 0, 6).Draw(t, "steps") {
		offset := int64(1000)
		if len(l.log) > 0 {
			offset = l.log[len(l.log)-1].Offset + step
		}
		l.log = append(l.log, Entry[int]{Offset: offset, Cost: rapid.IntRange(1, 9).Draw(t, "cost"), Record: len(l.log)})
	}
	m.Add(key, l.log[first:])
}

func (m *machine) next(t *rapid.T) {
	d, records := m.Next()
	if d == nil {
		if m.anySendable() {
			t.Fatal("Next gave nothing, though a queue can send")
		}
		return
	}
	l := m.model[d.Key()]
	if !m.sendable(l) || len(records) == 0 || len(records) > m.limits.BatchCount {
		t.Fatalf("sent %v from queue %+v", records, l)
	}
	cost := 0
	for i, r := range records {
		if r != l.next+i || cost >= m.limits.BatchCost {
			t.Fatalf("sent %v; want a run from %d within the batch's cost", records, l.next)
		}
		cost += l.log[r].Cost
	}
	f := &flight{Delivery: d, queue: l, from: l.next, cut: none, to: l.next + len(records)}
	l.next, l.open, m.flights = f.to, append(l.open, f), append(m.flights, f)
}

// pick draws a record of a delivery, which may be settled or dropped.
func (m *machine) pick(t *rapid.T) (*flight, int) {
	from := m.flights
	if open := slices.DeleteFunc(slices.Clone(from), func(f *flight) bool { return !f.isOpen() }); len(open) > 0 && rapid.IntRange(0, 4).Draw(t, "open") < 4 {
		from = open
	}
	if len(from) == 0 {
		t.Skip("nothing was sent")
	}
	f := from[rapid.IntRange(0, len(from)-1).Draw(t, "delivery")]
	return f, rapid.IntRange(f.from, f.to-1).Draw(t, "record")
}

func (m *machine) ack(t *rapid.T) {
	f, _ := m.pick(t)
	f.Ack()
	f.settle()
}

func (m *machine) nack(t *rapid.T) {
	f, i := m.pick(t)
	want := f.isOpen() && i < f.cut
	if got := f.Nack(f.queue.log[i].Offset); got != want {
		t.Fatalf("Nack = %v", got)
	}
	if want {
		f.cutAt(i)
		f.queue.resting = true
	}
	f.settle()
}

func (m *machine) handBack(t *rapid.T) {
	f, i := m.pick(t)
	want := f.isOpen() && i > f.from
	if got := f.Rewind(f.queue.log[i].Offset); got != want {
		t.Fatalf("HandBack = %v", got)
	}
	if want {
		f.cutAt(i)
	}
}

func (m *machine) wake(key int) {
	m.Wake(key)
	if l := m.model[key]; l != nil {
		l.resting = false
	}
}

func (m *machine) drain(t *rapid.T) {
	key := keys.Draw(t, "key")
	l := m.model[key]
	if idle := m.Drain(is(key)); idle != (l == nil || len(l.open) == 0) {
		t.Fatalf("Drain = %v", idle)
	}
	if l != nil {
		l.draining = true
	}
	changed := m.Changed()
	if m.Drain(is(key)); closed(changed) {
		t.Fatal("a repeated Drain signals, so its caller would spin")
	}
}

func (m *machine) drop(key int) {
	m.Drop(is(key))
	if l := m.model[key]; l != nil {
		for _, f := range l.open {
			f.cut = f.from
		}
		l.open = nil
		delete(m.model, key)
	}
}

func (m *machine) flow(t *rapid.T) {
	pause, resume := m.Backpressure()
	for _, key := range pause {
		if l := m.model[key]; l.paused || m.sendable(l) {
			t.Fatalf("paused queue %+v", l)
		}
		m.model[key].paused = true
	}
	for _, key := range resume {
		if !m.model[key].paused {
			t.Fatalf("resumed queue %d, which was not paused", key)
		}
		m.model[key].paused = false
	}
	for key, l := range m.model {
		if l.paused && l.next == len(l.log) {
			t.Fatalf("queue %d stays paused with nothing to send", key)
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (m *machine) check(t *rapid.T) {
	cost := 0
	for key, l := range m.model {
		if l.reported != l.acked() || m.Holds(is(key)) != (l.acked() < len(l.log)) {
			t.Fatalf("queue %d: %d acknowledged, want %d of %d", key, l.reported, l.acked(), len(l.log))
		}
		for _, e := range l.log[l.acked():] {
			cost += e.Cost
		}
	}
	for _, f := range m.flights {
		for i := f.from; i < f.to; i++ {
			if got := f.Revoked(f.queue.log[i].Offset); got != (i >= f.cut) {
				t.Fatalf("record %d of [%d,%d), cut at %d: Withdrawn = %v", i, f.from, f.to, f.cut, got)
			}
		}
	}
	now := [2]bool{m.anySendable(), m.WantsMore()}
	if m.cost != cost || now[1] != (cost < m.limits.Budget && !now[0]) {
		t.Fatalf("cost %d, want %d; hungry %v", m.cost, cost, now[1])
	}
	if (now[0] && !m.saw[0] || now[1] && !m.saw[1]) && !closed(m.waiting) {
		t.Fatalf("[can send, hungry] went from %v to %v and nobody was woken", m.saw, now)
	}
	m.saw, m.waiting = now, m.Changed()
}

// finish shows that from any state a healthy output empties the window.
func (m *machine) finish(t *rapid.T) {
	for key := range 3 {
		if l := m.model[key]; l != nil && l.draining {
			m.drop(key)
		}
		m.wake(key)
	}
	for i := 0; i < len(m.flights) || m.anySendable(); i++ {
		m.next(t)
		m.flights[i].Ack()
		m.flights[i].settle()
	}
	m.check(t)
	m.flow(t)
	if m.cost != 0 || m.Holds(func(int) bool { return true }) || !m.WantsMore() {
		t.Fatalf("the window stalled at cost %d", m.cost)
	}
}

func TestWindowFollowsItsModel(t *testing.T) {
	for name, one := range map[string]bool{"pipelined": false, "one at a time": true} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			m := &machine{model: map[int]*modelQueue{}, saw: [2]bool{false, true}}
			m.Window = New(Limits{
				BatchCount: rapid.IntRange(1, 4).Draw(t, "count"),
				BatchCost:  rapid.IntRange(1, 30).Draw(t, "cost"),
				Budget:     rapid.IntRange(1, 100).Draw(t, "budget"),
				OneAtATime: one,
			}, func(key, last int) {
				if last < m.model[key].reported {
					t.Errorf("record %d was acknowledged twice", last)
				}
				m.model[key].reported = last + 1
			})
			m.waiting = m.Changed()
			for range 3 { // a longer run reaches the states with several deliveries open
				t.Repeat(map[string]func(*rapid.T){
					"": m.check, "add": m.add, "ack": m.ack, "nack": m.nack, "hand back": m.handBack, "flow": m.flow,
					"next": m.next,
					"burst": func(t *rapid.T) {
						m.add(t)
						for range 3 {
							m.next(t)
						}
					},
					"wake": func(t *rapid.T) { m.wake(keys.Draw(t, "key")) },
					"revoke": func(t *rapid.T) {
						if rapid.Bool().Draw(t, "drain") {
							m.drain(t)
						} else {
							m.drop(keys.Draw(t, "key"))
						}
					},
				})
			}
			m.finish(t)
		}))
	}
}

func TestQueuesTakeTurnsAndABlockedOneIsPaused(t *testing.T) {
	w := New(Limits{BatchCount: 1, BatchCost: 100, Budget: 80}, func(string, int) {})
	for _, key := range []string{"a", "b"} {
		w.Add(key, []Entry[int]{{Offset: 0, Cost: 10}, {Offset: 1, Cost: 10}})
	}
	a, _ := w.Next()
	b, _ := w.Next()
	if a.Key() != "a" || b.Key() != "b" {
		t.Fatalf("sent from %s, then %s", a.Key(), b.Key())
	}
	a.Nack(0)
	if pause, _ := w.Backpressure(); !slices.Equal(pause, []string{"a"}) {
		t.Fatalf("paused %v, want a", pause)
	}
}

func TestAHeldQueueLeavesItsRoomToTheOthers(t *testing.T) {
	acked := 0
	w := New(Limits{BatchCount: 1, BatchCost: 100, Budget: 80}, func(string, int) { acked++ })
	w.Add("a", []Entry[int]{{Offset: 0, Cost: 50}, {Offset: 1, Cost: 50}})
	d, _ := w.Next()
	held := d.Hold()
	d.Ack()
	next, _ := w.Next()
	if pause, _ := w.Backpressure(); !held || next != nil || acked > 0 || !d.InFlight() || !w.WantsMore() || len(pause) != 1 || d.Hold() {
		t.Fatalf("while held: %d acknowledged, hungry %v, paused %v", acked, w.WantsMore(), pause)
	}
	changed := w.Changed()
	d.Release()
	if next, _ = w.Next(); next == nil || acked != 1 || d.InFlight() || !closed(changed) {
		t.Fatalf("once released: %d acknowledged", acked)
	}
}

func TestAHeldQueueSendsWhatIsAdmittedWhileThereIsRoom(t *testing.T) {
	w := New(Limits{BatchCount: 1, BatchCost: 100, Budget: 80, OneAtATime: true}, func(string, int) { t.Error("acknowledged while held") })
	w.Add("a", []Entry[int]{{Offset: 0, Cost: 50}, {Offset: 1, Cost: 50}, {Offset: 2, Cost: 50}})
	sends := func() bool {
		next, _ := w.Next()
		if next != nil {
			next.Ack()
		}
		return next != nil
	}
	d, _ := w.Next()
	d.Hold()
	if d.Admit(); sends() {
		t.Fatal("a delivery could overtake one that is unanswered")
	}
	if d.Ack(); !sends() || sends() {
		t.Fatal("one delivery was admitted, and no more")
	}
	w.Add("a", []Entry[int]{{Offset: 3, Cost: 10}})
	if d.Admit(); sends() {
		t.Fatal("admitted past twice the budget")
	}
}
