package postgres

import (
	"testing"

	"github.com/jackc/pglogrepl"
)

const twoFailovers = "1\t0/3000148\tno recovery target specified\n\n# a note\n2\t1/A0\tbefore 2031-01-02 03:04:05+00\n"

func TestWhereHistoriesFork(t *testing.T) {
	now, err := parseHistory(twoFailovers, 4)
	if err != nil {
		t.Fatal(err)
	}
	const first, second = 0x3000148, 0x1000000a0
	for name, c := range map[string]struct {
		earlier history
		want    pglogrepl.LSN
	}{
		"the same":                      {now, never},
		"the parent":                    {history{{1, first}, {2, never}}, second},
		"the grandparent":               {history{{1, never}}, first},
		"a child":                       {history{{1, first}, {2, second}, {4, second + 8}, {5, never}}, second + 8},
		"a sibling":                     {history{{1, first}, {2, second}, {3, never}}, second},
		"a cousin with the same number": {history{{1, first - 8}, {2, second}, {4, never}}, first - 8},
		"a stranger":                    {history{{7, never}}, 0},
	} {
		if got, back := now.fork(c.earlier), c.earlier.fork(now); got != c.want || back != c.want {
			t.Errorf("%s forks at %v, or the other way at %v; want %v", name, got, back, c.want)
		}
	}
	for era, want := range map[string]pglogrepl.LSN{"1": first, "2": second, "3": 0, "4": never} {
		if got := now.endOf(era); got != want {
			t.Errorf("timeline %s ends at %v; want %v", era, got, want)
		}
	}
}

func FuzzParseHistory(f *testing.F) {
	for _, seed := range []string{twoFailovers, "", "1", "1 x", "-1 0/0", "1 0/0/0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		if h, err := parseHistory(file, 9); err == nil && (h.current() != "9" || h.fork(h) != never) {
			t.Errorf("it is read as %v", h)
		}
	})
}
