package exports

import (
	"go/token"
	"go/version"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
)

func TestArchiveIsCurrent(t *testing.T) {
	text, err := os.ReadFile("../../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	mod, err := modfile.Parse("go.mod", text, nil)
	if err != nil {
		t.Fatal(err)
	}
	current := []string{version.Lang("go" + mod.Go.Version)}
	for _, r := range mod.Require {
		current = append(current, r.Mod.Path+" "+r.Mod.Version)
	}
	for recorded := range strings.SplitSeq(packages().Comment, "\n") {
		if !slices.Contains(current, recorded) {
			t.Errorf("the archive is of %q, and go.mod isn't: run go generate", recorded)
		}
	}
}

func TestEveryPackageReads(t *testing.T) {
	importer := NewImporter(token.NewFileSet())
	for _, file := range packages().File {
		if _, err := importer.Import(strings.TrimSuffix(file.Name, ".x")); err != nil {
			t.Error(err)
		}
	}
	if got, want := importer.Offering("rand", "Int"), []string{"crypto/rand", "math/rand", "math/rand/v2"}; !slices.Equal(got, want) {
		t.Errorf("rand.Int is in %q; want %q", got, want)
	}
}
