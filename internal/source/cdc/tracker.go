package cdc

import (
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/foz-stream/foz/internal/delivery/continuity"
)

// milestone is progress that enters the checkpoint once the records up to a serial number are acknowledged.
type milestone struct {
	serial int64
	// Either the transaction log is read up to lsn, which was written at that time,
	lsn  LSN
	time time.Time
	// or a table has this state.
	table    string
	snapshot TableState
}

// tracker keeps the checkpoint of what has been acknowledged. It is safe for concurrent use.
type tracker struct {
	mu    sync.Mutex
	state State
	// edits counts the changes to anything but the LSN.
	edits int
	// upTo is the server's time at the state's LSN.
	upTo       time.Time
	acked      int64
	milestones []milestone
	// resumed is the checkpoint that was last resumed from, until the destinations have been compared with it.
	resumed *State
	monitor *continuity.Track
}

// reset replaces the state, and drops the milestones that wait for the records up to serial.
func (t *tracker) reset(state State, serial int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setMonitor(nil)
	t.state, t.acked, t.milestones, t.resumed = state, serial, nil, new(state.clone())
}

// unchecked returns the checkpoint that was resumed from, or nil after checked.
func (t *tracker) unchecked() *State {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.resumed
}

// checked records that the destinations were compared. Their states now come from monitor.
func (t *tracker) checked(monitor *continuity.Track) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.setMonitor(monitor)
	t.resumed = nil
}

func (t *tracker) setMonitor(monitor *continuity.Track) {
	if t.monitor != nil {
		t.monitor.Close()
	}
	t.monitor = monitor
}

// edit makes a change that needs no acknowledgement.
func (t *tracker) edit(change func(*State)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.state)
	t.edits++
}

func (t *tracker) table(id string) TableState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state.Tables[id]
}

// Note implements [message.Notes].
func (t *tracker) Note(name string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state.Notes[name]
}

// SetNote implements [message.Notes].
func (t *tracker) SetNote(name, value string) {
	t.edit(func(s *State) {
		notes := map[string]string{}
		maps.Copy(notes, s.Notes)
		notes[name], s.Notes = value, notes
	})
}

func (t *tracker) addMilestones(milestones []milestone) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range milestones {
		t.milestones = addMilestone(t.milestones, m)
	}
	t.advance()
}

// addMilestone keeps the milestones of an idle database from piling up behind a stuck record.
func addMilestone(milestones []milestone, m milestone) []milestone {
	if last := len(milestones) - 1; last >= 0 && milestones[last].serial == m.serial && milestones[last].table == m.table {
		milestones = milestones[:last]
	}
	return append(milestones, m)
}

func (t *tracker) acknowledge(serial int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.acked = serial
	t.advance()
}

func (t *tracker) hasAcknowledged(serial int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.acked >= serial
}

func (t *tracker) advance() {
	for ; len(t.milestones) > 0 && t.milestones[0].serial <= t.acked; t.milestones = t.milestones[1:] {
		if m := t.milestones[0]; m.table == "" {
			if t.state.LSN = m.lsn; !m.time.IsZero() {
				t.upTo = m.time
			}
			for len(t.state.Observed) > 0 && t.state.Observed[0].LSN.Compare(m.lsn) <= 0 {
				t.state.Observed = t.state.Observed[1:]
				t.edits++
			}
		} else {
			t.state.Tables[m.table] = m.snapshot
			t.edits++
		}
	}
}

func (t *tracker) checkpoint() (state State, edits int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.monitor != nil {
		if outputStates := t.monitor.OutputStates(); !reflect.DeepEqual(outputStates, t.state.Destinations) {
			t.state.Destinations = outputStates
			t.edits++
		}
	}
	return t.state.clone(), t.edits
}

func (t *tracker) reached() (lsn LSN, epoch int64, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state.LSN, t.state.Epoch, t.upTo
}
