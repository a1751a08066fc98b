package verify

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Whatever the order and however little memory, an id has as many pairs as its rarer side has entries, and the rest are single.
func TestAJoinPairsAllThatItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pairs, singles := map[string]int{}, map[string]int{}
		j := join{
			budget: rapid.SampledFrom([]int{300, 5000, 1 << 20}).Draw(t, "budget"),
			counts: func(string) bool { return true },
			pair: func(id, source, target string) error {
				if pairs[id]++; source != "s"+id || target != "t"+id {
					t.Fatalf("id %q has the pair %q, %q", id, source, target)
				}
				return nil
			},
			single: func(e entry, count int) error {
				singles[e.data] += count
				return nil
			},
		}
		defer j.close()
		added := map[string]int{}
		for range rapid.IntRange(200, 600).Draw(t, "entries") {
			id := strconv.Itoa(rapid.IntRange(0, 300).Draw(t, "id"))
			if id == "7" { // it takes a spool to its file
				id = strings.Repeat(id, spoolBuffer)
			}
			data := rapid.SampledFrom([]string{"s", "t"}).Draw(t, "side") + id
			added[data]++
			if err := j.add(entry{id, data}); err != nil {
				t.Fatal(err)
			}
		}
		if err := j.finish(); err != nil {
			t.Fatal(err)
		}
		for data, n := range maps.All(added) {
			id := data[1:]
			if want := min(added["s"+id], added["t"+id]); pairs[id] != want || singles[data] != n-want {
				t.Fatalf("%.10q has %d pairs and %d singles; want %d and %d", data, pairs[id], singles[data], want, n-want)
			}
		}
	})
}
