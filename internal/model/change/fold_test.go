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

func toys(lastOp Op) *rapid.Generator[[]toy] {
	return rapid.SliceOf(rapid.Custom(func(t *rapid.T) toy {
		value := rapid.IntRange(0, 3)
		return toy{Op(rapid.IntRange(0, int(lastOp)).Draw(t, "op")), rapid.ByteRange(0, 3).Draw(t, "key"), [2]int{value.Draw(t, "a"), value.Draw(t, "b")}}
	}))
}

func TestRoundsGiveWhatOneByOneGives(t *testing.T) {
	var f Folder
	rapid.Check(t, func(t *rapid.T) {
		events := toys(Delete).Draw(t, "events")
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

func TestNetsGiveWhatOneByOneGives(t *testing.T) {
	type stored struct {
		Values  [2]int
		Deleted bool
	}
	apply := func(table map[byte]stored, e toy) { // with soft deletes, which show the most
		for key, row := range table {
			if e.Op == Truncate || e.Op == Delete && key == e.Key {
				table[key] = stored{row.Values, true}
			}
		}
		if e.Op.IsUpsert() {
			rows := map[byte][2]int{}
			if row := table[e.Key]; !row.Deleted {
				rows[e.Key] = row.Values
			}
			e.applyTo(rows)
			table[e.Key] = stored{Values: rows[e.Key]}
		}
	}
	var f Folder
	rapid.Check(t, func(t *rapid.T) {
		events := toys(Truncate).Draw(t, "events")
		want := map[byte]stored{0: {[2]int{9, 9}, false}, 1: {[2]int{8, 8}, true}, 4: {}}
		got, untouched := maps.Clone(want), maps.Clone(want)
		f.Reset()
		for i, e := range events {
			if apply(want, e); e.Op == Truncate {
				f.Truncate()
				apply(untouched, e)
			} else {
				f.Add(i, e.Op, []byte{e.Key}, func(int, int) bool { return false })
			}
		}
		for n := range f.Nets {
			remove := toy{Op: Delete, Key: events[n.Last].Key}
			if delete(untouched, remove.Key); n.Fresh {
				delete(got, remove.Key)
			}
			for _, i := range n.Upserts {
				apply(got, events[i])
			}
			if n.Deleted {
				apply(got, remove)
			}
		}
		if maps.Copy(got, untouched); !maps.Equal(got, want) {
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
