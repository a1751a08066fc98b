package function

import (
	"os"
	"strings"
	"testing"
)

// Building Foz then fetches all that a function needs, so the quickstart works offline.
func TestFunctionsUseOurOwnModuleVersions(t *testing.T) {
	for theirs, ours := range map[string]string{"module/requires": "../../go.mod", "module/sums": "../../go.sum"} {
		pinned, err := embedded.ReadFile(theirs)
		if err != nil {
			t.Fatal(err)
		}
		have, err := os.ReadFile(ours)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(pinned)) {
			if line = strings.TrimSpace(line); strings.Contains(line, " v") && !strings.Contains(string(have), line) {
				t.Errorf("%s has %q, and %s doesn't", theirs, line, ours)
			}
		}
	}
}
