// Package health is the one record of what is stuck, and why. The log, the /ready endpoint and the exit status all come from it.
package health

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/model/redact"
)

// repeatInterval is how often an unchanged cause is logged again.
const repeatInterval = 30 * time.Second

// Record is one thing that is stuck.
type Record struct {
	Component string    `json:"component"`
	Position  string    `json:"position,omitempty"`
	Cause     string    `json:"cause"`
	Since     time.Time `json:"since"`
	// Command is the one that would help, if the cause doesn't name it.
	Command string `json:"command,omitempty"`
}

type advisedError struct {
	error
	command string
}

func (e advisedError) Unwrap() error { return e.error }

// Advise adds the command that gets past a cause, if it can't be fixed.
func Advise(cause error, command string) error { return advisedError{cause, command} }

// Registry holds the records of one engine.
type Registry struct {
	mu        sync.Mutex
	records   map[*Slot]Record
	abandoned bool
}

type registryKey struct{}

// RegistryOf returns the registry that all of an engine's components share.
func RegistryOf(res *service.Resources) *Registry {
	registry, _ := res.GetOrSetGeneric(registryKey{}, &Registry{records: map[*Slot]Record{}})
	return registry.(*Registry)
}

// Records lists what is stuck now, oldest first.
func (reg *Registry) Records() []Record {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	records := slices.AppendSeq([]Record{}, maps.Values(reg.records))
	slices.SortFunc(records, func(a, b Record) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Component, b.Component))
	})
	return records
}

// Unfinished reports whether something is stuck, or was when it was closed.
func (reg *Registry) Unfinished() bool {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	return reg.abandoned || len(reg.records) > 0
}

// Slot holds the health of one activity of a component. It costs nothing while it is clear, and is safe for concurrent use.
type Slot struct {
	registry  *Registry
	component string
	res       *service.Resources
	log       *service.Logger
	logged    Record
	loggedAt  time.Time
}

// NewSlot returns a clear slot for the component that owns res.
func NewSlot(res *service.Resources) *Slot {
	return &Slot{registry: RegistryOf(res), component: engine.Name(res), res: res, log: res.Logger()}
}

// Set records and logs that the activity is stuck. position may be empty.
func (s *Slot) Set(position string, cause error) {
	now := time.Now()
	r := Record{Component: s.component, Position: position, Cause: redact.Error(cause), Since: now}
	advised, _ := errors.AsType[advisedError](cause)
	r.Command = advised.command

	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	old, was := s.registry.records[s]
	if was {
		r.Since = old.Since
	}
	if s.registry.records[s] = r; !was {
		s.setGauge()
	}
	// Causes that differ only by a port or a counter must not flood the log.
	if quiet := now.Sub(s.loggedAt); was && (quiet < time.Second || r == s.logged && quiet < repeatInterval) {
		return
	}
	s.logged, s.loggedAt = r, now
	if position != "" {
		position = " at " + position
	}
	if r.Command != "" {
		r.Cause += ". Fix that, or set the message aside with `" + r.Command + "`"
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
	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	r, was := s.registry.records[s]
	if delete(s.registry.records, s); was {
		s.setGauge()
	}
	if was && abandon {
		s.registry.abandoned = true
	}
	return r, was
}

// setGauge counts the component's records. The registry must be locked.
func (s *Slot) setGauge() {
	var n int64
	for other := range s.registry.records {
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
