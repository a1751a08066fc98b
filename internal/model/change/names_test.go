package change

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMatch(t *testing.T) {
	const refused = -2
	naming := Naming{Fold: strings.ToLower, MaxBytes: 4}
	existing := []Named{{Name: "Ab"}, {Name: "aB"}, {Name: "id"}, {Name: "long", Full: "longer"}}
	for name, want := range map[string]int{"aB": 1, "ab": refused, "ID": 2, "x": -1, "LONGER": 3, "longest": refused, "long": refused} {
		if got, err := naming.Match(name, existing); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("%s: got %d, %v", name, got, err)
		}
	}
}

func FuzzNaming(f *testing.F) {
	for _, pair := range [][2]string{{"Id", "ID"}, {"abcdefgh", "abcdefgx"}, {"abcdefgh", "abcdef"}, {"abcdeé", "abcde"}, {"İİİİ", "iiii"}, {"", "a"}, {"a\x00", "a"}, {"\xff", "a"}, {"a", "aa\xbb\xbb\xbb\xbb\xbb"}, {"\ufffd", "\xff"}} {
		f.Add(pair[0], pair[1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, fold := range []func(string) string{strings.ToLower, strings.ToUpper} {
			naming := Naming{Fold: fold, MaxBytes: 6}
			made, err := naming.New(a)
			if (err == nil) != (a != "" && utf8.ValidString(a) && !strings.Contains(a, "\x00")) {
				t.Fatalf("New: %v", err)
			} else if err != nil {
				return
			}
			if made.Name == "" || len(made.Name) > 6 || !utf8.ValidString(made.Name) || !strings.HasPrefix(fold(a), made.Name) {
				t.Fatalf("made %+v", made)
			}
			// Two names share a column only if they differ by no more than case.
			for _, name := range []string{a, b} {
				at, err := naming.Match(name, []Named{made})
				if (at == 0) != (utf8.ValidString(name) && fold(name) == fold(a)) {
					t.Fatalf("Match(%q, %+v) = %d, %v", name, made, at, err)
				}
				if other, _ := naming.New(name); at < 0 && err == nil && other.Name == made.Name {
					t.Fatalf("%q would be created over %+v", name, made)
				}
			}
		}
	})
}
