package cdc

import (
	"strings"
	"testing"
)

func TestPatterns(t *testing.T) {
	s, err := ParseSelection([]string{"Sales.*", "*.log_*", `odd."*"`}, []string{"sales.tmp*"}, nil)
	if err != nil || len(s.Listed) != 1 {
		t.Fatalf("the listed tables are %v: %v", s.Listed, err)
	}
	for name, want := range map[Name]bool{
		{"sales", "orders"}: true, {"SALES", "a.b"}: true, {"x", "log_1"}: true,
		{"sales", "TMP_1"}: false, {"sales", "_foz_positions"}: false, {"salesforce", "a"}: false, {"x.log_", "a"}: false, {"odd", "a"}: false,
	} {
		if s.Matches(name) != want {
			t.Errorf("%v matches: %v", name, !want)
		}
	}
}

func TestAnAllowListMustApplyToATable(t *testing.T) {
	for table, cause := range map[string]string{"s.typo": "not among tables", "s.*": "not patterns", "t": "schema.table"} {
		if _, err := ParseSelection([]string{"s.t"}, nil, map[string][]string{table: {"id"}}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v", table, err)
		}
	}
}

func FuzzParsePattern(f *testing.F) {
	f.Add(`sales.a*"`)
	f.Add(`"a.*".[b]]]`)
	f.Fuzz(func(t *testing.T, text string) {
		if name, pattern, _, err := parsePattern("tables", text); err == nil && !pattern.MatchString(subject(name)) {
			t.Errorf("%q doesn't match itself", text)
		}
	})
}
