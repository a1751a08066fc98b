// Package health is the one record of what is stuck, and why. The log, the /ready endpoint and the exit status all come from it.
package health

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/model/redact"
)

// repeatEvery is how often an unchanged cause is logged again.
const repeatEvery = 30 * time.Second

// Record is one thing that is stuck.
type Record struct {
	Component string    `json:"component"`
	Position  string    `json:"position,omitempty"`
	Cause     string    `json:"cause"`
	Since     time.Time `json:"since"`
}

// Registry holds the records of one engine.
type Registry struct {
	mu        sync.Mutex
	records   map[*Slot]Record
	abandoned bool
}

type boardKey struct{}

// RegistryOf returns the registry that all of an engine's components share.
func RegistryOf(res *service.Resources) *Registry {
	board, _ := res.GetOrSetGeneric(boardKey{}, &Registry{records: map[*Slot]Record{}})
	return board.(*Registry)
}

// Records lists what is stuck now, oldest first.
func (b *Registry) Records() []Record {
	b.mu.Lock()
	defer b.mu.Unlock()
	records := make([]Record, 0, len(b.records))
	for _, r := range b.records {
		records = append(records, r)
	}
	slices.SortFunc(records, func(a, b Record) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Component, b.Component))
	})
	return records
}

// Unfinished reports whether something is stuck, or was when it was closed.
func (b *Registry) Unfinished() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.abandoned || len(b.records) > 0
}

// Slot holds the health of one activity of a component. It costs nothing while it is clear, and is safe for concurrent use.
type Slot struct {
	board     *Registry
	component string
	res       *service.Resources
	log       *service.Logger
	logged    Record
	loggedAt  time.Time
}

// NewSlot returns a clear slot for the component that owns res.
func NewSlot(res *service.Resources) *Slot {
	return &Slot{board: RegistryOf(res), component: engine.Name(res), res: res, log: res.Logger()}
}

// Set records and logs that the activity is stuck. position may be empty.
func (s *Slot) Set(position string, cause error) {
	now := time.Now()
	r := Record{Component: s.component, Position: position, Cause: redact.Error(cause), Since: now}

	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	old, was := s.board.records[s]
	if was {
		r.Since = old.Since
	}
	if s.board.records[s] = r; !was {
		s.count()
	}
	// Causes that differ only by a port or a counter must not flood the log.
	if quiet := now.Sub(s.loggedAt); was && (quiet < time.Second || r == s.logged && quiet < repeatEvery) {
		return
	}
	s.logged, s.loggedAt = r, now
	if position != "" {
		position = " at " + position
	}
	s.log.Errorf("Stuck%s: %s", position, r.Cause)
}

// Clear records that the activity is no longer stuck.
func (s *Slot) Clear() {
	if r, was := s.remove(false); was {
		s.log.Infof("Moving again after %v", time.Since(r.Since).Round(time.Millisecond))
	}
}

// Abandon ends the activity. If it was stuck, the process's exit status says so.
func (s *Slot) Abandon() { s.remove(true) }

func (s *Slot) remove(abandon bool) (Record, bool) {
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	r, was := s.board.records[s]
	if delete(s.board.records, s); was {
		s.count()
	}
	if was && abandon {
		s.board.abandoned = true
	}
	return r, was
}

// setGauge counts the component's records. The registry must be locked.
func (s *Slot) count() {
	var n int64
	for other := range s.board.records {
		if other.component == s.component {
			n++
		}
	}
	s.res.Metrics().NewGauge("foz_stuck").Set(n)
}

type stopKey struct{ component string }

// NewStop returns the slot for why an input has stopped permanently. Never abandon it: the
// cause stays while other inputs or streams continue, until the component is built again.
func NewStop(res *service.Resources) *Slot {
	found, _ := res.GetOrSetGeneric(stopKey{engine.Name(res)}, NewSlot(res))
	slot := found.(*Slot)
	slot.Clear()
	return slot
}
