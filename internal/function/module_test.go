package function

import (
	"os"
	"strings"
	"testing"
)

// Building Foz then fetches all that a function needs, so the quickstart works offline.
func TestFunctionsUseOurOwnModuleVersions(t *testing.T) {
	for pinned, ours := range map[string]string{Requires: "../../go.mod", Sums: "../../go.sum"} {
		have, err := os.ReadFile(ours)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(pinned) {
			if line = strings.TrimSpace(strings.Split(line, "//")[0]); strings.Contains(line, " v") && !strings.Contains(string(have), line) {
				t.Errorf("functions get %q, and %s doesn't have it", line, ours)
			}
		}
	}
}
