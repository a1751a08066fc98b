package filesystem

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func line(end int64, entry string) string { return string(lineOf(end, []byte(entry))) }

func read(text string, have int64) (size int64, index []string, err error) {
	size, _, err = readIndex(strings.NewReader(text), 0, have, func(_ int64, entry []byte) error {
		index = append(index, string(entry))
		return nil
	})
	return size, index, err
}

func TestNotesEndWhereTheDataDoes(t *testing.T) {
	if size, index, err := read(line(5, "a")+line(9, "b")+line(12, "c"), 10); size != 9 || !slices.Equal(index, []string{"a", "b"}) || err != nil {
		t.Fatal(size, index, err)
	}
}

func TestOnlyACrashLeavesATornTail(t *testing.T) {
	changed := strings.Replace(line(9, "b"), " 9", " 8", 1)
	for tail, want := range map[string]error{
		line(9, "b")[:11]:                  nil,
		"\x00\x00\x00" + line(9, "b")[3:]:  nil,
		changed:                            errBadLine,
		changed + line(12, "c"):            errBadLine,
		"\x00\x00\x00\x00" + line(12, "c"): errBadLine,
	} {
		if size, _, err := read(line(5, "a")+tail, 12); size != 5 || !errors.Is(err, want) {
			t.Errorf("%q gives %d, %v", tail, size, err)
		}
	}
}

// No tail takes away from the lines before it, nor goes past the data.
func FuzzNotes(f *testing.F) {
	for _, tail := range []string{"", line(12, "c"), line(12, "c")[:11], line(3, "back"), "\x00\x00\x00\n", "\n\n"} {
		f.Add(tail)
	}
	f.Fuzz(func(t *testing.T, tail string) {
		size, index, err := read(line(5, "a")+line(9, "b b")+tail, 20)
		if err != nil && !errors.Is(err, errBadLine) || size < 9 || size > 20 || !slices.Equal(index[:2], []string{"a", "b b"}) {
			t.Fatal(size, index, err)
		}
	})
}
