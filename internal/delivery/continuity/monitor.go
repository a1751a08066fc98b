package continuity

import (
	"errors"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

// ErrWentBack keeps an output from storing a later position, which would hide the gap permanently.
var ErrWentBack = errors.New("the destination is behind the position that Foz had stored there, as after a restore or a failover: nothing is written until the input has checked for a gap")

// Track keeps the output states of one source up to date while it is read, and
// detects a destination that falls behind them. It is safe for concurrent use.
type Track struct {
	Key dedup.Key
	// recheck asks the input to compare the destinations again. It must not block.
	recheck func()

	mu     sync.Mutex
	states []OutputState
	index  map[Destination]int
	read   *message.Position
	closed bool
}

// Monitor starts from the output states in a [Result], and replaces the key's last monitor. Before
// the input inspected the destinations, it must have revoked any messages that a gap makes invalid.
func (o Outputs) Monitor(key dedup.Key, all Destinations, states []OutputState, recheck func()) *Track {
	t := &Track{Key: key, recheck: recheck, states: slices.Clone(states), index: map[Destination]int{}}
	for _, c := range all.States {
		if i := slices.IndexFunc(states, c.owns); i >= 0 && c.IsTable() {
			t.index[c.destination] = i
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.monitors[key] = t
	return t
}

// OutputStates returns the states for the next checkpoint. Call it after reading that checkpoint's offset.
func (t *Track) OutputStates() []OutputState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.states)
}

// Acknowledge records the last record up to which all are acknowledged.
func (t *Track) Acknowledge(p message.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.read = &p
}

// Read returns what was last given to Acknowledge.
func (t *Track) Read() (p message.Position, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.read == nil {
		return p, false
	}
	return *t.read, true
}

// Close records that the source is no longer read. Writes that are still in flight are still checked.
func (t *Track) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
}

// Observe takes a destination's current stored position. Calls for one destination must be in the order of its reads and writes.
func (t *Track) Observe(d Destination, database string, held Held) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	i, ok := t.index[d]
	if !ok {
		return nil
	}
	r := &t.states[i]
	if r.Database != database || r.exceeds(held) {
		if !t.closed {
			t.recheck()
		}
		return ErrWentBack
	}
	r.Set(held)
	return nil
}

// Tracks is an output's view of the sources that are being read.
type Tracks struct{ *registry }

// TracksOf returns the view for the output that owns res.
func TracksOf(res *service.Resources) Tracks { return Tracks{registryOf(res)} }

// Of returns a key's monitor, or nil.
func (r Tracks) Of(key dedup.Key) *Track {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.monitors[key]
}

// Open lists the monitors of the sources that are being read into a destination.
func (r Tracks) Open(d Destination) (open []*Track) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.monitors {
		t.mu.Lock()
		if _, ok := t.index[d]; ok && !t.closed {
			open = append(open, t)
		}
		t.mu.Unlock()
	}
	return open
}
