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
func (o Outputs) Monitor(key dedup.Key, destinations Destinations, states []OutputState, recheck func()) *Track {
	m := &Track{Key: key, recheck: recheck, states: slices.Clone(states), index: map[Destination]int{}}
	for _, c := range destinations.States {
		if i := slices.IndexFunc(states, c.owns); i >= 0 && c.IsTable() {
			m.index[c.destination] = i
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tracks[key] = m
	return m
}

// OutputStates returns the states for the next checkpoint. Call it after reading that checkpoint's offset.
func (m *Track) OutputStates() []OutputState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.states)
}

// Acknowledge records the last record up to which all are acknowledged.
func (m *Track) Acknowledge(p message.Position) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.read = &p
}

// Read returns what was last given to Acknowledge.
func (m *Track) Read() (p message.Position, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.read == nil {
		return p, false
	}
	return *m.read, true
}

// Close records that the source is no longer read. Writes that are still in flight are still checked.
func (m *Track) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
}

// Observe takes a destination's current stored position. Calls for one destination must be in the order of its reads and writes.
func (m *Track) Observe(d Destination, database string, position Held) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, ok := m.index[d]
	if !ok {
		return nil
	}
	state := &m.states[i]
	if state.Database != database || state.exceeds(position) {
		if !m.closed {
			m.recheck()
		}
		return ErrWentBack
	}
	state.Set(position)
	return nil
}

// Tracks is an output's view of the sources that are being read.
type Tracks struct{ *monitors }

// TracksOf returns the view for the output that owns res.
func TracksOf(res *service.Resources) Tracks { return Tracks{monitorsOf(res)} }

// Of returns a key's monitor, or nil.
func (r Tracks) Of(key dedup.Key) *Track {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tracks[key]
}

// Open lists the monitors of the sources that are being read into a destination.
func (r Tracks) Open(d Destination) (open []*Track) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.tracks {
		m.mu.Lock()
		if _, ok := m.index[d]; ok && !m.closed {
			open = append(open, m)
		}
		m.mu.Unlock()
	}
	return open
}
