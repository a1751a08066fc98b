package inflight

import (
	"math"
	"slices"
	"sync/atomic"
)

const uncut = math.MaxInt64

// Delivery is a run of one lane's records in flight.
type Delivery[K comparable, R any] struct {
	window *Window[K, R]
	lane   *lane[K, R]
	first  int64
	count  int
	// cut is the offset from which the records are withdrawn. It never changes
	// once the delivery is settled: a buffer acknowledges early, and what it
	// holds is then the only copy. Deliveries are cut last first, so whoever
	// sees a record withdrawn sees all later ones withdrawn too.
	cut atomic.Int64
	// It is settled once the stream has answered it and nothing holds it.
	answered, settled bool
	holds             int
	again             bool // an earlier delivery was cut, so this one counts for nothing
}

// Key is the key of the delivery's lane.
func (d *Delivery[K, R]) Key() K { return d.lane.key }

// Revoked reports whether the record will be sent again, or by someone else.
func (d *Delivery[K, R]) Revoked(offset int64) bool { return offset >= d.cut.Load() }

// Rewind withdraws the lane's records from offset on, to be sent again at
// once. It refuses the first record, which would only come straight back.
func (d *Delivery[K, R]) Rewind(offset int64) bool {
	d.window.mu.Lock()
	defer d.window.unlockAndSignal() // the lane stops sending, so the window may turn hungry
	if d.answered || offset <= d.first {
		return false
	}
	d.cutAt(offset)
	return true
}

// InFlight reports that the delivery is not settled yet.
func (d *Delivery[K, R]) InFlight() bool {
	d.window.mu.Lock()
	defer d.window.mu.Unlock()
	return !d.settled
}

// Urgent reports that the input can't go on until the delivery is answered: it is
// full, it is giving the lane up, or the lane has another whole delivery waiting.
func (d *Delivery[K, R]) Urgent() bool {
	d.window.mu.Lock()
	defer d.window.mu.Unlock()
	w, l := d.window, d.lane
	return w.cost >= w.limits.Budget || l.draining || l.rewound || l.paused || w.limits.OneAtATime && len(l.entries)-l.sent >= l.limit
}

// Hold keeps an open delivery from settling, and its lane from sending, until Release.
func (d *Delivery[K, R]) Hold() bool {
	d.window.mu.Lock()
	defer d.window.mu.Unlock()
	if d.answered {
		return false
	}
	d.holds++
	if d.lane.holds++; d.lane.holds == 1 {
		d.lane.admitted = false
		d.window.signal()
	}
	return true
}

// Release undoes one Hold.
func (d *Delivery[K, R]) Release() {
	d.window.mu.Lock()
	defer d.window.mu.Unlock()
	d.lane.holds--
	if d.holds--; d.holds == 0 {
		if d.answered && !d.settled {
			d.settle()
		}
		d.window.signal()
	}
}

// Admit lets the lane send once more in spite of its holds, up to twice the budget.
func (d *Delivery[K, R]) Admit() {
	d.window.mu.Lock()
	defer d.window.mu.Unlock()
	if !d.lane.admitted && d.window.cost < 2*d.window.limits.Budget {
		d.lane.admitted = true
		d.window.signal()
	}
}

// Ack answers the delivery: all that was not withdrawn is durable, or held.
func (d *Delivery[K, R]) Ack() {
	d.window.mu.Lock()
	defer d.window.unlockAndSignal()
	if !d.answered {
		if !d.again {
			d.lane.limit = min(2*d.lane.limit, d.window.limits.BatchCount)
		}
		d.settle()
	}
}

// Nack answers the delivery as failed from offset on. If it reports true, the
// lane rests until Wake, and then sends from that record again.
func (d *Delivery[K, R]) Nack(offset int64) (resting bool) {
	d.window.mu.Lock()
	defer d.window.unlockAndSignal()
	if d.answered {
		return false
	}
	if offset = max(offset, d.first); !d.Revoked(offset) {
		d.cutAt(offset)
		d.lane.resting, resting = true, true
		d.lane.limit = max(d.count/2, 1)
	}
	d.settle()
	return resting
}

func (d *Delivery[K, R]) cutAt(offset int64) {
	l := d.lane
	l.rewound = true
	for _, later := range slices.Backward(l.flights[slices.Index(l.flights, d)+1:]) {
		later.again = true
		if !later.settled {
			later.cut.Store(later.first)
		}
	}
	d.cut.Store(min(offset, d.cut.Load()))
}

// settle releases the records that are acknowledged with nothing open before them.
func (d *Delivery[K, R]) settle() {
	if d.answered = true; d.holds > 0 {
		return
	}
	d.settled = true
	w, l := d.window, d.lane
	for len(l.flights) > 0 && l.flights[0].settled {
		head := l.flights[0]
		l.flights = slices.Delete(l.flights, 0, 1)
		done := 0
		for !head.again && done < head.count && !head.Revoked(l.entries[done].Offset) {
			l.cost -= l.entries[done].Cost
			w.cost -= l.entries[done].Cost
			done++
		}
		if done > 0 {
			w.acked(l.key, l.entries[done-1].Record)
			clear(l.entries[:done])
			l.entries, l.sent = l.entries[done:], l.sent-done
		}
	}
	if l.rewound && len(l.flights) == 0 {
		l.rewound, l.sent = false, 0
	}
}
