package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/dest"
)

// filesQuick lets a restart take the lease soon, and names files in their order.
const filesQuick = `lease: 2s, name_template: 'day=1/{{ now.UnixMicro }}.data'`

func filesJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func filesOutput(d *dest.Destination, fields ...string) string {
	return "output: " + d.YAML(slices.DeleteFunc(fields, func(field string) bool { return field == "" })...) + "\n"
}

// filesLines is an input of these values, with these types headers if there are any.
func filesLines(lines, types []string) string {
	mapping := fmt.Sprintf("let i = counter() - 1\nmeta types = %s.index($i).catch(deleted())\nroot = %s.index($i)", filesJSON(types), filesJSON(lines))
	return fmt.Sprintf("input: {generate: {count: %d, interval: '', mapping: %s}}\n", len(lines), filesJSON(mapping))
}

func filesRunToEnd(t *testing.T, input string, d *dest.Destination, fields ...string) *rig.Process {
	t.Helper()
	p := rig.Run(t, input+"\n"+filesOutput(d, fields...))
	fnSucceeds(t, p.Wait())
	return p
}

func filesInOrder(files map[string]string) (contents []string) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		contents = append(contents, files[name])
	}
	return contents
}

// filesWhenClean gives the published files, and fails if anything is left in _foz.
func filesWhenClean(t *testing.T, d *dest.Destination) []string {
	t.Helper()
	published, work := d.Published()
	if len(work) > 0 {
		t.Fatalf("left %q", work)
	}
	return filesInOrder(published)
}

func filesOnly(t *testing.T, d *dest.Destination) string {
	t.Helper()
	all := filesWhenClean(t, d)
	if len(all) != 1 {
		t.Fatalf("there are %d files", len(all))
	}
	return all[0]
}

func filesValues(contents []string) []string { return strings.Fields(strings.Join(contents, "")) }

// filesWait waits until the published files have all the values.
func filesWait(t *testing.T, d *dest.Destination, values ...string) {
	t.Helper()
	rig.Eventually(t, func() error {
		published, work := d.Published()
		have := map[string]bool{}
		for _, value := range filesValues(filesInOrder(published)) {
			have[value] = true
		}
		if i := slices.IndexFunc(values, func(value string) bool { return !have[value] }); i >= 0 {
			return fmt.Errorf("%s is not published; _foz has %q", values[i], work)
		}
		return nil
	})
}
