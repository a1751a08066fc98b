package configfile

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
)

func testTemplates(t *testing.T) Templates {
	var paths []string
	for _, text := range []string{
		`{name: tagged, type: input, fields: [{name: tag, type: string}, {name: n, type: int, default: 2}],
		  mapping: 'root = {"generate": {"mapping": this.tag + @label, "count": this.n + 1}, "processors": [{"tagged": {}}]}'}`,
		`{name: tagged, type: processor, mapping: 'root.processors = [{"noop": {}}]'}`,
		`{name: tagged, type: output, mapping: 'root = {"drop": {}, "processors": [{"archive": {"format": "lines"}}]}'}`,
		`{name: endless, type: processor, mapping: 'root.endless = {}'}`,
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
	templates, err := ReadTemplates(paths)
	if err != nil {
		t.Fatal(err)
	}
	return templates
}

func TestTemplatesExpandToTheConfigInline(t *testing.T) {
	templates := testTemplates(t)
	for config, inline := range map[string]string{
		"input: {label: a, tagged: {tag: 1}, processors: [log: {}]}":   "input: {label: a, generate: {mapping: 1a, count: 3}, processors: [processors: [noop: {}], log: {}]}",
		"output: {fallback: [{tagged: {}, processors: [log: {}]}]}":    "output: {fallback: [{drop: {}, processors: [log: {}, archive: {format: lines}]}]}",
		"pipeline: {processors: [&a {type: tagged}, try: [*a]]}":       "pipeline: {processors: [processors: [noop: {}], try: [processors: [noop: {}]]]}",
		"pipeline: {processors: [log: {fields: {tagged: untouched}}]}": "pipeline: {processors: [log: {fields: {tagged: untouched}}]}",
	} {
		got, _ := Parse(config)
		want, _ := Parse(inline)
		if err := templates.Expand(got); err != nil {
			t.Fatal(err)
		}
		gotValue, _ := got.value(false)
		if wantValue, _ := want.value(false); wantValue == nil || !reflect.DeepEqual(gotValue, wantValue) {
			t.Errorf("%s gives %v; want %v", config, gotValue, wantValue)
		}
	}
	for kind, want := range map[string]string{"endless": "it uses itself", "failing": "no good"} {
		config, _ := Parse("pipeline: {processors: [" + kind + ": {}]}")
		if err := templates.Expand(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", kind, err)
		}
	}
}
