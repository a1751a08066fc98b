package configfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func write(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "foz.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, text string) Node {
	t.Helper()
	n, err := Read(write(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestVariablesReadAsInBenthos(t *testing.T) {
	t.Setenv("SET", "a\nb")
	t.Setenv("CODED", "aGk=")
	t.Setenv("EMPTY", "")
	for text, want := range map[string]string{
		"${SET}": `a\nb`, "${SET:x}": `a\nb`, "${EMPTY:x:y}": "x:y", "${EMPTY}": "", "${{SET}}": "${SET}", "${! @a }": "${! @a }",
		"${SET:${! @a }}": `a\nb`, "${EMPTY:${! @a }-x}": "${! @a }-x", "${CODED|base64decode}": "hi", "${EMPTY:aGk=|base64decode}": "hi",
	} {
		if got := read(t, "v: '"+text+"'").Get("v").Text(); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func FuzzVariablesAreWhereTheySay(f *testing.F) {
	f.Add("a ${1} ${{2}}\r\n     ${B:${C}}")
	f.Add("\uE0000\uE001 ${A}")
	f.Fuzz(func(t *testing.T, code string) {
		text := "x: ${OUTSIDE}\nf:\n  code: |\n    " + code
		for _, v := range VariablesWithin(write(t, text), "f", "code") {
			if rest := strings.SplitAfterN(text, "\n", v.Line)[v.Line-1]; !strings.HasPrefix(rest[v.Column-1:], v.Text) {
				t.Errorf("%+v is not in %q", v, text)
			}
		}
	})
}

func TestNode(t *testing.T) {
	root := read(t, `resources:
  - &f
    label: one
    go_function:
      code: |
        package main
  - {label: two, type: drop}
again: [*f, *f]
`)
	kind, settings := root.Get("resources").Labelled("one").Component()
	if code := settings.Get("code"); kind != "go_function" || code.Line() != 5 || code.Column() != 13 {
		t.Errorf("kind %q, code on line %d", kind, code.Line())
	}
	if kind, _ := root.Get("resources").Labelled("two").Component(); kind != "drop" {
		t.Errorf("kind %q", kind)
	}
	if found := root.Find("go_function"); len(found) != 1 || root.Get("again").Items()[1] != found[0] {
		t.Errorf("found %d, want the one that the aliases name", len(found))
	}
	if n := root.Get("no", "such").Labelled("x"); n.Exists() || n.Text() != "" || n.Line() != 0 || n.Column() != 0 || n.Find("x") != nil {
		t.Error("a missing node has content")
	}
}

func TestFromParsed(t *testing.T) {
	conf, err := service.NewConfigSpec().Fields(service.NewOutputField("output"), service.NewObjectField("pipeline", service.NewIntField("threads"))).
		ParseYAML("{output: {resource: out}, pipeline: {threads: 2}}", nil)
	if err != nil {
		t.Fatal(err)
	}
	n, err := FromParsed(conf, "output", "pipeline", "buffer")
	if err != nil || n.Get("output", "resource").Text() != "out" || n.Get("pipeline", "threads").Text() != "2" || n.Get("buffer").Exists() {
		t.Errorf("output %q, threads %q, error %v", n.Get("output", "resource").Text(), n.Get("pipeline", "threads").Text(), err)
	}
}
