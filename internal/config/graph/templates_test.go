package graph

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/configfile"
)

func testTemplates(t *testing.T) configfile.Templates {
	var paths []string
	for _, text := range []string{
		`{name: tagged, type: input, fields: [{name: tag, type: string}, {name: n, type: int, default: 2}],
		  mapping: 'root = {"generate": {"mapping": this.tag + @label, "count": this.n + 1}, "processors": [{"tagged": {}}]}'}`,
		`{name: tagged, type: processor, mapping: 'root.processors = [{"noop": {}}]'}`,
		`{name: tagged, type: output, mapping: 'root = {"drop": {}, "processors": [{"archive": {"format": "lines"}}]}'}`,
		`{name: endless, type: processor, mapping: 'root.endless = {}'}`,
		`{name: nesting, type: processor, mapping: 'root.try = [{"nesting": {}}, {"nesting": {}}]'}`,
		`{name: failing, type: processor, mapping: 'root = throw("no good")'}`,
	} {
		path := filepath.Join(t.TempDir(), "template.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := service.GlobalEnvironment().RegisterTemplateYAML(text); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	templates, err := configfile.ReadTemplates(paths)
	if err != nil {
		t.Fatal(err)
	}
	return templates
}

func TestTemplatesExpandToTheConfigInline(t *testing.T) {
	templates := testTemplates(t)
	for config, inline := range map[string]string{
		"input: {label: a, tagged: {tag: 1}, processors: [log: {}]}":                        "input: {label: a, generate: {mapping: 1a, count: 3}, processors: [processors: [noop: {}], log: {}]}",
		"output: {fallback: [{tagged: {}, processors: [log: {}]}]}":                         "output: {fallback: [{drop: {}, processors: [log: {}, archive: {format: lines}]}]}",
		"pipeline: {processors: [&a {type: tagged}, try: [*a]]}":                            "pipeline: {processors: [processors: [noop: {}], try: [processors: [noop: {}]]]}",
		"pipeline: {processors: [workflow: {branches: {a.b: {processors: [tagged: {}]}}}]}": "pipeline: {processors: [workflow: {branches: {a.b: {processors: [processors: [noop: {}]]}}}]}",
		"pipeline: {processors: [log: {fields: {tagged: untouched}}]}":                      "pipeline: {processors: [log: {fields: {tagged: untouched}}]}",
	} {
		got := parse(t, config)
		want := parse(t, inline)
		if err := ExpandTemplates(got, templates); err != nil {
			t.Fatal(err)
		}
		var gotValue, wantValue any
		if err := errors.Join(got.Decode(&gotValue), want.Decode(&wantValue)); err != nil || !reflect.DeepEqual(gotValue, wantValue) {
			t.Errorf("%s gives %v; want %v", config, gotValue, wantValue)
		}
	}
	for kind, want := range map[string]string{"endless": "it uses itself", "nesting": "it uses itself", "failing": "no good"} {
		config := parse(t, "pipeline: {processors: ["+kind+": {}]}")
		if err := ExpandTemplates(config, templates); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", kind, err)
		}
	}
}
