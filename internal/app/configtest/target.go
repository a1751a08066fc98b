package configtest

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// labelPrefix starts the label of a processor that had none.
const labelPrefix = "processor_under_test_"

// target is what a case runs: processors, each as a resource, beside the config's own.
type target struct {
	// file has the processors.
	file      string
	labels    []string
	resources map[string][]configfile.Node
}

func (r Runner) target(c Case) (*target, error) {
	t := &target{file: r.Config, resources: map[string][]configfile.Node{}}
	if c.TargetMapping != "" {
		path, err := filepath.Abs(beside(r.Config, c.TargetMapping))
		mapping := configfile.Wrap(&yaml.Node{Kind: yaml.MappingNode})
		mapping.Set("bloblang", configfile.String(fmt.Sprintf("from %q", path)))
		t.add(mapping)
		return t, err
	}

	pointer := cmp.Or(c.TargetProcessors, "/pipeline/processors")
	if file, rest, found := strings.Cut(pointer, "#"); found {
		t.file, pointer = beside(r.Config, cmp.Or(file, filepath.Base(r.Config))), rest
	}
	var roots []configfile.Node
	for _, path := range append([]string{t.file}, r.Resources...) {
		root, err := configfile.Read(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		roots = append(roots, root.Copy())
	}
	if err := mock(roots, c.Mocks); err != nil {
		return nil, err
	}
	for _, root := range roots {
		// A test has no inputs or outputs.
		for _, section := range []string{"cache_resources", "rate_limit_resources", "processor_resources"} {
			t.resources[section] = append(t.resources[section], root.Get(section).Items()...)
		}
	}

	found := roots[0].Locate(pointer)
	if kind, _ := found.Component(); kind != "" {
		t.add(found)
	} else if !found.IsList() {
		return nil, fmt.Errorf("target_processors: %s has no processor at %s", t.file, pointer)
	}
	for _, processor := range found.Items() {
		t.add(processor)
	}
	return t, nil
}

// mock replaces components, which keep their labels, or adds one at a list's "-". Pointers sort first.
func mock(roots []configfile.Node, mocks map[string]yaml.Node) error {
	for _, name := range slices.Sorted(maps.Keys(mocks)) {
		standIn := configfile.Wrap(new(mocks[name])).Copy()
		if list, appends := strings.CutSuffix(name, "/-"); appends && roots[0].Locate(list).IsList() {
			roots[0].Locate(list).Append(standIn)
			continue
		}
		i := slices.IndexFunc(roots, func(root configfile.Node) bool { return root.Locate(name).Exists() })
		if i < 0 {
			return fmt.Errorf("mocks: the config has nothing at %s", name)
		}
		old := roots[i].Locate(name)
		if label := old.Get("label"); label.Exists() && !standIn.Get("label").Exists() {
			standIn.Set("label", label)
		}
		old.Replace(standIn)
	}
	return nil
}

func (t *target) add(processor configfile.Node) {
	if !slices.Contains(t.resources["processor_resources"], processor) {
		t.resources["processor_resources"] = append(t.resources["processor_resources"], processor)
	}
	if processor.Get("label").Text() == "" {
		processor.Set("label", configfile.String(fmt.Sprint(labelPrefix, len(t.labels))))
	}
	t.labels = append(t.labels, processor.Get("label").Text())
}
