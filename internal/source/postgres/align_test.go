package postgres

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// Each state of a table between two known ones is numbered without a column twice, and rightly where only columns were added and renamed.
func TestAlign(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		columns, last := []cdc.Column{{ID: 1, Name: "a"}, {ID: 2, Name: "b"}}, 2
		states, dropped := []*cdc.Shape{storage{LastColumn: last}.in(&cdc.Shape{Columns: columns})}, false
		renamed := map[int]bool{}
		for range rapid.IntRange(1, 4).Draw(t, "steps") {
			columns = slices.Clone(columns)
			name := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"}).Draw(t, "name")
			i, taken := rapid.IntRange(0, len(columns)).Draw(t, "column"), idsOf(&cdc.Shape{Columns: columns}, []string{name}) != nil
			switch {
			case taken && i < len(columns) && !renamed[columns[i].ID]:
				columns, dropped = slices.Delete(columns, i, i+1), true
			case !taken && i < len(columns):
				columns[i].Name, renamed[columns[i].ID] = name, true
			case !taken:
				last++
				columns = append(columns, cdc.Column{ID: last, Name: name})
			}
			states = append(states, storage{LastColumn: last}.in(&cdc.Shape{Columns: columns}))
		}
		before, after := states[0], states[len(states)-1]
		want := rapid.SampledFrom(states).Draw(t, "state").Columns
		got := slices.Clone(want)
		proved, ids := align(got, before, after, hasPhantoms(before, after)), map[int]bool{}
		for _, c := range got {
			ids[c.ID] = true
		}
		// A new column that is taken for a dropped one is found out by [storage.Refilled].
		misplaced := slices.ContainsFunc(want, func(c cdc.Column) bool { return !slices.Contains(got, c) && (c.ID <= 2 || ids[c.ID]) })
		if len(ids) < len(got) || !dropped && (!proved || !slices.Equal(got, want)) || proved && misplaced {
			t.Fatalf("between %v and %v, %v is taken for %v (proved: %v)", before.Columns, after.Columns, want, got, proved)
		}
	})
}

func FuzzParseSnapshot(f *testing.F) {
	f.Add("4294967290:4294967300:4294967290,4294967297")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := parseSnapshot(text); err == nil && !s.sees(s.xmin-1) {
			t.Errorf("%q doesn't see what came before it", text)
		}
	})
}

func TestASnapshotSpansAWraparound(t *testing.T) {
	s, err := parseSnapshot("4294967290:4294967304:4294967290,4294967301")
	for xid, want := range map[uint32]bool{4294967289: true, 4294967290: false, 4: true, 5: false, 7: true, 8: false} {
		if s.sees(xid) != want || err != nil {
			t.Errorf("it sees %d: %v, %v", xid, !want, err)
		}
	}
}
