package change

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// toy is an event for a table of two columns; 0 is a column that it leaves out.
type toy struct {
	Op     Op
	Key    byte
	Values [2]int
}

func (e toy) applyTo(table map[byte][2]int) {
	row := table[e.Key]
	for i, v := range e.Values {
		if v != 0 {
			row[i] = v
		}
	}
	if table[e.Key] = row; e.Op == Delete {
		delete(table, e.Key)
	}
}

func (e toy) replaces(earlier toy) bool {
	if earlier.Op == Delete {
		earlier.Values = [2]int{1, 1}
	}
	return e.Op == Delete || (e.Values[0] != 0 || earlier.Values[0] == 0) && (e.Values[1] != 0 || earlier.Values[1] == 0)
}

func TestRoundsGiveWhatOneByOneGives(t *testing.T) {
	toys := rapid.SliceOf(rapid.Custom(func(t *rapid.T) toy {
		value := rapid.IntRange(0, 3)
		return toy{Op(rapid.IntRange(0, 2).Draw(t, "op")), rapid.ByteRange(0, 3).Draw(t, "key"), [2]int{value.Draw(t, "a"), value.Draw(t, "b")}}
	}))
	var f Folder
	rapid.Check(t, func(t *rapid.T) {
		events := toys.Draw(t, "events")
		want := map[byte][2]int{0: {9, 9}, 1: {8, 8}}
		got := maps.Clone(want)
		f.Reset()
		for i, e := range events {
			e.applyTo(want)
			f.Add(i, e.Op, []byte{e.Key}, func(earlier, later int) bool { return events[later].replaces(events[earlier]) })
		}
		for _, round := range f.Rounds() {
			var keys []byte
			for _, s := range rapid.Permutation(round).Draw(t, "order") {
				e := events[s.Event]
				if slices.Contains(keys, e.Key) {
					t.Fatalf("key %d comes twice in a round", e.Key)
				}
				keys = append(keys, e.Key)
				e.applyTo(got)
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestWholeRowsFoldToOneStepThatRemembersTheInsert(t *testing.T) {
	var f Folder
	for i, op := range []Op{Insert, Update, Delete, Update} {
		f.Add(i, op, []byte("key"), func(int, int) bool { return true })
	}
	if rounds := f.Rounds(); len(rounds) != 1 || !slices.Equal(rounds[0], []Step{{Event: 3, New: true}}) {
		t.Errorf("got %+v", rounds)
	}
}
