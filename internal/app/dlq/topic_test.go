package dlq

import (
	"testing"

	"pgregory.net/rapid"
)

func TestACommitHasTheSettledOffsets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		settled, model := parseCommit(-1, ""), map[int64]bool{}
		for _, offset := range rapid.SliceOf(rapid.Int64Range(0, 60)).Draw(t, "offsets") {
			settled, model[offset] = parseCommit(settled.with(span{offset, offset + 1}).commit()), true
		}
		for offset := range int64(62) {
			if settled.has(offset) != model[offset] {
				t.Fatalf("%v is wrong about offset %d", settled, offset)
			}
		}
	})
}

func TestALongCommitForgetsAndInventsNothing(t *testing.T) {
	var everyOther []span
	for offset := int64(1); offset < 10_000; offset += 2 {
		everyOther = append(everyOther, span{offset, offset + 1})
	}
	offset, metadata := parseCommit(0, "").with(everyOther...).commit()
	if read := parseCommit(offset, metadata); len(metadata) > maxMetadata || !read.has(1001) || read.has(1000) || read.has(9999) {
		t.Errorf("the metadata has %d bytes, and %d spans", len(metadata), len(read))
	}
}

func FuzzParseCommit(f *testing.F) {
	f.Add(int64(5), "foz1 2 3 1 1")
	f.Add(int64(-1), "foz1 0 -3 x")
	f.Fuzz(func(t *testing.T, offset int64, metadata string) {
		if offset > 1<<62 {
			t.Skip()
		}
		if all := parseCommit(offset, metadata); len(all.with()) != len(all) || all.has(max(offset, 0)) {
			t.Errorf("it gives %v", all)
		}
	})
}
