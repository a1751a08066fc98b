package cdc

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/foz-stream/foz/internal/delivery/continuity"
)

// milestone is progress that enters the checkpoint once the records up to a serial number are acknowledged.
type note struct {
	serial int64
	// Either the transaction log is read up to lsn, which was written at that time,
	lsn  LSN
	time time.Time
	// or a table's snapshot has got this far.
	table  string
	copied TableState
}

// tracker keeps the checkpoint of what has been acknowledged. It is safe for concurrent use.
type ledger struct {
	mu    sync.Mutex
	state State
	// edits counts the changes to anything but the LSN.
	edits int
	// upTo is the server's time at the state's LSN.
	upTo  time.Time
	acked int64
	notes []note
	// resumed is the checkpoint that was last resumed from, until the destinations have been compared with it.
	resumed *State
	track   *continuity.Track
}

// reset replaces the state, and drops the milestones that wait for the records up to serial.
func (l *ledger) reset(state State, serial int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.follow(nil)
	l.state, l.acked, l.notes, l.resumed = state, serial, nil, new(state.clone())
}

// unchecked returns the checkpoint that was resumed from, or nil after checked.
func (l *ledger) unchecked() *State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.resumed
}

// checked records that the destinations were compared. Their states now come from monitor.
func (l *ledger) checked(track *continuity.Track) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.follow(track)
	l.resumed = nil
}

func (l *ledger) follow(track *continuity.Track) {
	if l.track != nil {
		l.track.Close()
	}
	l.track = track
}

// edit makes a change that needs no acknowledgement.
func (l *ledger) edit(change func(*State)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.state)
	l.edits++
}

func (l *ledger) forget(match func(note) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notes = slices.DeleteFunc(l.notes, match)
}

func (l *ledger) expect(notes []note) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range notes {
		l.notes = addNote(l.notes, n)
	}
	l.settle()
}

// addMilestone keeps the milestones of an idle database from piling up behind a stuck record.
func addNote(notes []note, n note) []note {
	if last := len(notes) - 1; last >= 0 && notes[last].serial == n.serial && notes[last].table == n.table {
		notes = notes[:last]
	}
	return append(notes, n)
}

func (l *ledger) acknowledge(serial int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked = serial
	l.settle()
}

func (l *ledger) settle() {
	for ; len(l.notes) > 0 && l.notes[0].serial <= l.acked; l.notes = l.notes[1:] {
		if n := l.notes[0]; n.table == "" {
			if l.state.LSN = n.lsn; !n.time.IsZero() {
				l.upTo = n.time
			}
		} else {
			l.state.Tables[n.table] = n.copied
			l.edits++
		}
	}
}

func (l *ledger) checkpoint() (state State, edits int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.track != nil {
		if receipts := l.track.Receipts(); !reflect.DeepEqual(receipts, l.state.Destinations) {
			l.state.Destinations = receipts
			l.edits++
		}
	}
	return l.state.clone(), l.edits
}

func (l *ledger) reached() (lsn LSN, epoch int64, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.LSN, l.state.Epoch, l.upTo
}
