package docs

import (
	"flag"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	// These must be the sets that cmd/foz imports: all else in the binary is ours.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure/extended"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/catalog"
	"github.com/foz-stream/foz/tests/rig"
)

var update = flag.Bool("update", false, "write docs/reference")

const (
	referenceDir = "docs/reference"
	regenerate   = "go test ./tests/docs -run Reference -update"
	// topLevel is the kind of a field that Foz adds to the config itself.
	topLevel = "top-level field"
)

type component struct {
	catalog.Component
	kind    string
	aliases []string
}

// ours is what the binary has and Benthos hasn't.
func ours(t *testing.T) (found []component) {
	stock, err := catalog.Of(service.GlobalEnvironment().FullConfigSchema("", ""))
	rig.Check(t, err)
	all, err := catalog.Parse(foz(t, "list", "--format", "json-full"))
	rig.Check(t, err)
	for _, kind := range slices.Sorted(maps.Keys(all.Components)) {
		for _, c := range all.Components[kind] {
			if slices.ContainsFunc(stock.Components[kind], func(s catalog.Component) bool { return s.Name == c.Name }) {
				continue
			}
			same := func(o component) bool {
				return o.kind == kind && o.Summary == c.Summary && reflect.DeepEqual(o.Config, c.Config)
			}
			if i := slices.IndexFunc(found, same); i >= 0 {
				found[i].aliases = append(found[i].aliases, c.Name)
			} else {
				found = append(found, component{Component: c, kind: kind})
			}
		}
	}
	for _, f := range all.Config {
		if !slices.ContainsFunc(stock.Config, func(s catalog.Field) bool { return s.Name == f.Name }) {
			found = append(found, component{Component: catalog.Component{Name: f.Name, Summary: f.Description, Config: f}, kind: topLevel})
		}
	}
	return found
}

// It isn't parallel, so that other tests don't read pages while -update writes them.
func TestReference(t *testing.T) {
	components, topics := ours(t), pages(t)
	want := map[string]string{path.Join(referenceDir, "README.md"): renderIndex(components)}
	for _, c := range components {
		if c.Summary == "" {
			t.Errorf("%s %s has no summary: add one to its spec, and run %s", c.kind, c.Name, regenerate)
		}
		for _, r := range rowsOf("", c.Config.Children) {
			if r.Description == "" {
				t.Errorf("%s %s: %s has no description: add one to its spec, and run %s", c.kind, c.Name, r.path, regenerate)
			}
		}
		file := path.Join(referenceDir, c.file())
		want[file] = renderPage(c, introducing(file, topics))
	}
	if *update {
		rig.Check(t, os.RemoveAll(filepath.Join(rig.Root(), referenceDir)))
		for file, text := range want {
			rig.WriteFile(t, rig.Root(), file, text)
		}
	}
	for _, file := range filesIn(t, referenceDir, ".md") {
		if text, wanted := want[file]; !wanted {
			t.Errorf("%s is left over: run %s", file, regenerate)
		} else if text != read(t, file) {
			t.Errorf("%s is stale: run %s", file, regenerate)
		}
		delete(want, file)
	}
	for file := range want {
		t.Errorf("%s is missing: run %s", file, regenerate)
	}
}

// introducing finds the pages that link to a reference page before their first section.
func introducing(file string, all []page) (topics []page) {
	for _, p := range all {
		intro, _, _ := strings.Cut(strings.Join(p.prose, "\n"), "\n## ")
		if path.Dir(p.path) == "docs" && slices.Contains(linksIn(intro), strings.TrimPrefix(file, "docs/")) {
			topics = append(topics, p)
		}
	}
	return topics
}

func TestEachComponentSaysWhatItWasTestedAgainst(t *testing.T) {
	t.Parallel()
	_, section, _ := strings.Cut(read(t, "docs/guarantees.md"), "\n## Tested against\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, c := range ours(t) {
		if c.kind != topLevel && !strings.Contains(section, "`"+c.Name+"`") {
			t.Errorf("docs/guarantees.md doesn't say what %s was tested against", c.Name)
		}
	}
}
