package files

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func line(end int, note string) string {
	entry := fmt.Sprint(end, " ", note)
	return fmt.Sprintf("%s %s\n", checksum([]byte(entry)), entry)
}

func read(text string, have int64) (size int64, notes []string, err error) {
	size, _, err = readNotes(bufio.NewReader(strings.NewReader(text)), have, func(note []byte) error {
		notes = append(notes, string(note))
		return nil
	})
	return size, notes, err
}

func TestNotesEndWhereTheDataDoes(t *testing.T) {
	if size, notes, err := read(line(5, "a")+line(9, "b")+line(12, "c"), 10); size != 9 || !slices.Equal(notes, []string{"a", "b"}) || err != nil {
		t.Fatal(size, notes, err)
	}
}

func TestDamageInTheMiddleIsNoTornTail(t *testing.T) {
	if _, _, err := read(line(5, "a")+strings.Replace(line(9, "b"), " 9", " 8", 1)+line(12, "c"), 12); err == nil {
		t.Fatal("acknowledged data would be cut off")
	}
}

// No tail takes away from the lines before it, nor goes past the data.
func FuzzNotes(f *testing.F) {
	for _, tail := range []string{"", line(12, "c"), line(12, "c")[:11], line(3, "back"), "\x00\x00\x00\n", "\n\n"} {
		f.Add(tail)
	}
	f.Fuzz(func(t *testing.T, tail string) {
		size, notes, err := read(line(5, "a")+line(9, "b b")+tail, 20)
		if err != nil && strings.Count(tail, "\n") < 2 || err == nil && (size < 9 || size > 20 || !slices.Equal(notes[:2], []string{"a", "b b"})) {
			t.Fatal(size, notes, err)
		}
	})
}
