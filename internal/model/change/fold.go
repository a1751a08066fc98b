package change

import (
	"maps"
	"slices"
)

// Folder orders events for a target that applies many rows in one statement.
// It drops those that a later event of the same key makes pointless, and sorts
// the rest into rounds in which no key comes twice. Applying round after round,
// each in any order, gives what applying the events one by one would.
//
// A truncate is not an event of one key: fold what is on each side of it apart.
//
// For a target that can take a key only once, [Folder.Nets] folds further, column by column.
type Folder struct {
	last      map[string]int // by key, into steps
	steps     []foldStep
	truncates int
}

// Step is an event that is left.
type Step struct {
	// Event is the number that was given to Add.
	Event int
	Round int
	// New hints that the key has no row: an insert or a delete came first.
	New bool
}

type foldStep struct {
	Step
	op        Op
	previous  int // the key's step of the round before, or -1
	truncates int // before it
	dropped   bool
}

// Reset forgets all events.
func (f *Folder) Reset() {
	clear(f.last)
	f.steps, f.truncates = f.steps[:0], 0
}

// Add takes the next event. Keys are equal when their bytes are. replaces
// reports whether the event leaves no trace of an earlier one of its key.
func (f *Folder) Add(event int, op Op, key []byte, replaces func(earlier, later int) bool) {
	if f.last == nil {
		f.last = map[string]int{}
	}
	s := foldStep{Step: Step{Event: event, New: op == Insert}, op: op, previous: -1, truncates: f.truncates}
	if i, seen := f.last[string(key)]; seen {
		s.previous = i
	}
	for s.previous >= 0 && replaces(f.steps[s.previous].Event, event) {
		earlier := &f.steps[s.previous]
		earlier.dropped, s.New, s.previous = true, earlier.New, earlier.previous
	}
	if s.previous >= 0 {
		earlier := f.steps[s.previous]
		s.Round, s.New = earlier.Round+1, earlier.op == Delete
	}
	f.last[string(key)] = len(f.steps)
	f.steps = append(f.steps, s)
}

// Rounds gives the steps of each round, in the order of their events.
func (f *Folder) Rounds() (rounds [][]Step) {
	for _, s := range f.steps {
		if s.dropped {
			continue
		}
		if s.Round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[s.Round] = append(rounds[s.Round], s.Step)
	}
	return rounds
}

// Net is what all the events of one key come to.
type Net struct {
	// Last is the key's last event.
	Last int
	// Upserts are the events that make up the row, in order: each overwrites the columns that it has.
	Upserts []int
	// Fresh is set when a delete came before them, so nothing is left of a stored row.
	Fresh bool
	// Deleted is set when a delete came after them. They then matter only if it is soft.
	Deleted bool
}

// Truncate makes [Folder.Nets] take every key as deleted at this point.
func (f *Folder) Truncate() { f.truncates++ }

// Nets gives each key once. A Net's Upserts hold until the next.
func (f *Folder) Nets(yield func(Net) bool) {
	var upserts []int
	for _, last := range slices.Sorted(maps.Values(f.last)) {
		n := Net{Last: f.steps[last].Event}
		upserts = upserts[:0]
		// Back from the last event, to the first delete that has an upsert after it.
		truncates := f.truncates
		for i := last; i >= 0 && !n.Fresh; i = f.steps[i].previous {
			s := f.steps[i]
			if s.op == Delete || s.truncates < truncates {
				n.Fresh, n.Deleted = len(upserts) > 0, n.Deleted || len(upserts) == 0
			}
			if truncates = s.truncates; s.op != Delete && !n.Fresh {
				upserts = append(upserts, s.Event)
			}
		}
		n.Fresh = n.Fresh || truncates > 0 && len(upserts) > 0
		slices.Reverse(upserts)
		if n.Upserts = upserts; !yield(n) {
			return
		}
	}
}
