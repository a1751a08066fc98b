package change

// Folder orders events for a target that applies many rows in one statement.
// It drops those that a later event of the same key makes pointless, and deals
// the rest into rounds in which no key comes twice. Applying round after round,
// each in any order, gives what applying the events one by one would.
//
// A truncate is not an event of one key: fold what is on each side of it apart.
type Folder struct {
	last  map[string]int // by key, into steps
	steps []foldStep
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
	op       Op
	previous int // the key's step of the round before, or -1
	dropped  bool
}

// Reset forgets all events.
func (f *Folder) Reset() {
	clear(f.last)
	f.steps = f.steps[:0]
}

// Add takes the next event. Keys are equal when their bytes are. replaces
// reports whether the event leaves no trace of an earlier one of its key.
func (f *Folder) Add(event int, op Op, key []byte, replaces func(earlier, later int) bool) {
	if f.last == nil {
		f.last = map[string]int{}
	}
	s := foldStep{Step: Step{Event: event, New: op == Insert}, op: op, previous: -1}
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
