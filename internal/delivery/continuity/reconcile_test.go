package continuity

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

var orders = dedup.Key{Group: "group", Source: message.Source{Name: "orders", ID: "1"}}

// replica is a database that takes some of the records.
type replica struct {
	id    string
	rows  map[int64]bool
	marks map[string]dedup.StoredOffset // by the output's name
}

func (r replica) clone() replica { return replica{r.id, maps.Clone(r.rows), maps.Clone(r.marks)} }

func (r replica) contents(name string) Contents {
	c := Contents{Name: r.id, Target: Target{Database: r.id}, Output: name, Outputs: map[string]*Stored{}}
	for output, mark := range r.marks {
		c.Outputs[output] = &Stored{Held: map[dedup.Key]Held{orders: {Offset: &mark}}}
	}
	return c
}

// Whatever is restored, renamed or left out for a time, each replica that is fed has all its
// records once the source has gone back as it was told. With nothing of the kind it never goes back.
func TestEveryGapIsFoundAndNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		replicas := []replica{{"a", map[int64]bool{}, map[string]dedup.StoredOffset{}}, {"b", map[int64]bool{}, map[string]dedup.StoredOffset{}}}
		copies, names := []replica{replicas[0].clone(), replicas[1].clone()}, []string{"0", "0"}
		var wanted [2][]bool // a function drops the others
		cp, disturbed := Checkpoint{Key: orders}, false

		run := func(t *rapid.T, fed int) {
			var found Destinations
			for i := range fed {
				found.States = append(found.States, replicas[i].contents(names[i]))
			}
			v := Reconcile(cp, found)
			if v.Mismatch != nil || len(v.Gaps) > 0 && !disturbed {
				t.Fatalf("a false alarm: %+v", v)
			}
			for _, gap := range v.Gaps {
				cp.Offset = min(cp.Offset, gap.From.Offset)
			}
			cp.Outputs, disturbed = v.Outputs, fed < len(replicas)
			for i := range v.Outputs {
				cp.Outputs[i].From = min(cp.Outputs[i].From, cp.Offset)
			}

			for range rapid.IntRange(0, 4).Draw(t, "new records") {
				for i := range wanted {
					wanted[i] = append(wanted[i], rapid.Bool().Draw(t, "wanted"))
				}
			}
			end, stored := int64(len(wanted[0])), slices.Clone(cp.Outputs)
			for i := range fed {
				r := replicas[i]
				for offset := cp.Offset; offset < end; offset++ {
					if mark, ok := r.marks[names[i]]; wanted[i][offset] && (!ok || offset > mark.Offset) {
						r.rows[offset], r.marks[names[i]] = true, dedup.StoredOffset{Offset: offset, Count: 1}
						stored[i].Set(Held{Offset: new(r.marks[names[i]])})
					}
				}
				for offset, want := range wanted[i] {
					if want && !r.rows[int64(offset)] {
						t.Fatalf("replica %s lacks offset %d", r.id, offset)
					}
				}
			}
			if !rapid.Bool().Draw(t, "crash before the commit") {
				cp.Offset, cp.Outputs = end, stored
			}
		}
		which := rapid.IntRange(0, 1)
		run(t, 2)
		renames := 0
		t.Repeat(map[string]func(*rapid.T){
			"run":           func(t *rapid.T) { run(t, 2) },
			"run without b": func(t *rapid.T) { run(t, 1) },
			"back up":       func(t *rapid.T) { i := which.Draw(t, "replica"); copies[i] = replicas[i].clone() },
			"restore":       func(t *rapid.T) { i := which.Draw(t, "replica"); replicas[i], disturbed = copies[i].clone(), true },
			"rename": func(t *rapid.T) {
				if renames++; renames < maxRetired {
					names[which.Draw(t, "replica")] += "+"
				}
			},
		})
	})
}

func TestWhoseCheckpointItIs(t *testing.T) {
	at := func(database, tables string) Contents { return Contents{Target: Target{database, tables}} }
	routed := func(c Contents) Contents { c.Routed = true; return c }
	for name, c := range map[string]struct {
		before, now []Contents
		read        int64
		unchecked   bool
		foreign     bool
	}{
		"the same":                       {before: []Contents{at("a", "")}, now: []Contents{at("a", "")}, read: 1},
		"another database":               {before: []Contents{at("a", "")}, now: []Contents{at("b", "")}, read: 1, foreign: true},
		"another, but nothing was read":  {before: []Contents{at("a", "")}, now: []Contents{at("b", "")}},
		"other tables":                   {before: []Contents{at("a", "x")}, now: []Contents{at("a", "y")}, read: 1, foreign: true},
		"one output fewer":               {before: []Contents{at("a", ""), at("b", "")}, now: []Contents{at("a", "")}, read: 1},
		"one output more":                {before: []Contents{at("a", "")}, now: []Contents{at("a", ""), at("b", "")}, read: 1, foreign: true},
		"one case more":                  {before: []Contents{at("a", "")}, now: []Contents{at("a", ""), routed(at("b", ""))}, read: 1},
		"one case in place of another":   {before: []Contents{at("a", ""), at("b", "")}, now: []Contents{at("a", ""), routed(at("c", ""))}, read: 1, foreign: true},
		"files after a table":            {before: []Contents{at("a", "")}, now: []Contents{{}}, read: 1, foreign: true},
		"a table after files":            {before: []Contents{{}}, now: []Contents{at("a", "")}, read: 1, foreign: true},
		"files after files":              {before: []Contents{{}}, now: []Contents{{}}, read: 1},
		"a table that stores no offsets": {before: []Contents{at("a", "")}, unchecked: true, read: 1},
	} {
		first := Reconcile(Checkpoint{Key: orders}, Destinations{States: c.before})
		second := Reconcile(Checkpoint{Key: orders, Offset: c.read, Outputs: first.Outputs}, Destinations{c.now, c.unchecked})
		if first.Mismatch != nil || (second.Mismatch != nil) != c.foreign {
			t.Errorf("%s: %v, and then %v", name, first.Mismatch, second.Mismatch)
		}
	}
}
