package editor

import (
	"fmt"
	"go/format"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/function"
)

// A draft's text has a ‸ at its cursor.
const (
	head = `package main

import (
	"strings"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"
)

// 😀 is two units, and é two bytes.
type base struct{ ID, Name string }

func (b *base) Reset() {}

type order struct {
	base
	Name  int
	total float64
}

var _, _ = strings.Cut, gjson.Get

func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error) {
	var o order
	_ = o
`
	tail = `
	later := 1
	_ = later
	return nil, nil
}
`
)

func draftAt(text string) (d Draft, offset int) {
	before, after, _ := strings.Cut(text, "‸")
	return Draft{Code: before + after}, units(before)
}

func apply(code string, e *Edit) string {
	return code[:byteOffset(code, e.From)] + e.Insert + code[byteOffset(code, e.To):]
}

func TestComplete(t *testing.T) {
	for line, want := range map[string]struct{ has, lacks string }{
		"‸":                                     {"value string|o order|sendDlq (value string, key string, headers map[string]string) error|len (v T) int|for ", "later|main|fozzap|fozWord"},
		"x := Proc‸":                            {"ProcessResult struct{Value string; Key string; Headers map[string]string}", "x"},
		"o.‸":                                   {"ID string|Name int|total float64|Reset ()", "value"},
		"if o.‸":                                {"total float64", ""},
		"for _, r := range strings.Fi‸":         {"Fields (s string) []string", ""},
		"switch {\ncase o.‸\n}":                 {"total float64", ""},
		"log.‸":                                 {"Info (msg string, fields ...zap.Field)", "check|core"},
		"log.Info(\"é😀\", zap.St‸)":             {"String (key string, val string) zap.Field", ""},
		"gjson.Get(value, \"a\").‸":             {"Exists () bool|Raw string", ""},
		"gjson.Parse(value).\n\t\tAr‸":          {"Array () []gjson.Result", ""},
		"strings.To‸per(key)":                   {"ToLower (s string) string", ""},
		"time.‸":                                {`Now () time.Time +"time"`, ""},
		"time.Now().‸":                          {`Unix () int64 +"time"`, ""},
		"var b bytes.Buffer\nb.‸":               {`Len () int +"bytes"`, ""},
		"_ = time.Second\ntime.‸":               {`Now () time.Time +"time"`, ""},
		"_ = time.Second\n‸":                    {`time "time" +"time"|value string`, ""},
		"if key == {\n} else {\n}\np := o\np.‸": {"ID string", ""},
		"rand.‸":                                {`Text () string +"crypto/rand"|Int () int +"math/rand/v2"`, ""},
		"strc‸":                                 {`strconv "strconv" +"strconv"|strings "strings"`, ""},
		"time := 1\ntime.‸":                     {"", "Now"},
		"time := nowhere()\ntime.‸":             {"", "Now"},
		"key := 1\n{ key := o; key.‸ }":         {"ID string", ""},
		"_ = []ProcessResult{{‸}}":              {"Value string|value string", ""},
		"_ = ProcessResult{Key: key, ‸}":        {"Value string", "Key|value"},
		"_ = ProcessResult{\nKey: k‸\n}":        {"key string", "Value"},
		"_ = func(n int) { _ = ‸ }":             {"n int", ""},
		"go‸":                                   {"goto ", ""},
		"x := \ny y y\no.‸":                     {"", "value"},
		"_ = 1 +* 2 2\nlog.‸":                   {"Sync () error", ""},
		"// o.‸":                                {"", "ID|value"},
		"/* a */ ‸":                             {"value string", ""},
		"_ = \"o.‸\"":                           {"", "ID|value"},
		"_ = `\n‸`":                             {"", "value"},
		"_ = 1.‸":                               {"", "value"},
		"var val‸ int":                          {"", "value"},
		"_ = append([]int{}, []int{}...‸":       {"", "Now"},
	} {
		d, offset := draftAt(head + line + tail)
		got, err := d.Complete(offset)
		if err != nil {
			t.Fatal(err)
		}
		var items, labels []string
		for _, item := range got.Items {
			text := item.Label + " " + item.Detail
			if item.Import != nil {
				text += " +" + strings.TrimSpace(item.Import.Insert)
			}
			items, labels = append(items, text), append(labels, item.Label)
		}
		for text := range strings.SplitSeq(want.has, "|") {
			if text != "" && !slices.Contains(items, text) {
				t.Errorf("%q lacks %q among %.300s", line, text, fmt.Sprintf("%q", items))
			}
		}
		for label := range strings.SplitSeq(want.lacks, "|") {
			if slices.Contains(labels, label) {
				t.Errorf("%q offers %s", line, label)
			}
		}
		typed := d.Code[byteOffset(d.Code, got.From):byteOffset(d.Code, offset)]
		if strings.TrimFunc(typed, isWordPart) != "" || len(got.Items) > 0 && isWordPart(rune(d.Code[byteOffset(d.Code, got.From)-1])) {
			t.Errorf("%q would replace %q", line, typed)
		}
	}
}

func TestCompleteAnImportPath(t *testing.T) {
	d, offset := draftAt("package main\n\nimport (\n\t\"encoding/j‸\"\n)\n")
	got, err := d.Complete(offset)
	if err != nil || d.Code[got.From:offset] != "encoding/j" || !slices.ContainsFunc(got.Items, func(i Item) bool { return i.Label == "encoding/json" }) {
		t.Errorf("from %d, %d items, error %v", got.From, len(got.Items), err)
	}
}

func TestSignature(t *testing.T) {
	for line, want := range map[string]string{
		"sendDlq(‸)":                     "sendDlq(<value string>, key string, headers map[string]string) error",
		"sendDlq(value, ‸":               "sendDlq(value string, <key string>, headers map[string]string) error",
		"sendDlq(value‸, key)":           "sendDlq(<value string>, key string, headers map[string]string) error",
		`log.Info("a,b", x, y, ‸)`:       "Info(msg string, <fields ...zap.Field>)",
		"sendDlq(strings.ToLower(‸), 1)": "ToLower(<s string>) string",
		"_ = strings.Cut(key, ‸)":        "Cut(s string, <sep string>) (before string, after string, found bool)",
		"time.Parse(key, ‸)":             "Parse(layout string, <value string>) (time.Time, error)",
		"sendDlq(value)‸":                "<>",
		"sendDlq(func() { ‸ })":          "<>",
	} {
		d, offset := draftAt(head + line + tail)
		if s, err := d.Signature(offset); err != nil || s.Before+"<"+s.Active+">"+s.After != want {
			t.Errorf("%q gives %+v, %v; want %s", line, s, err, want)
		}
	}
}

func describe(d Draft) string {
	var found []string
	for _, p := range d.Check() {
		found = append(found, fmt.Sprintf("%d [%s] %s", p.Line, d.Code[byteOffset(d.Code, p.From):byteOffset(d.Code, p.To)], p.Text))
		if p.Warning {
			found[len(found)-1] += " (warning)"
		}
	}
	return strings.Join(found, "\n")
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		draft Draft
		want  string
	}{
		{Draft{Code: head + tail}, ""},
		{Draft{Code: head + `_, _ = "😀é", nowhere` + tail}, "26 [nowhere] undefined: nowhere"},
		{Draft{Code: head + "_ = time.Now()" + tail}, `26 [time.Now] undefined: time; add "time" to the imports`},
		{Draft{Code: head + "_ = (1" + tail}, "26 [] expected ')', found newline"},
		{Draft{Code: head + `_ = "${HOME}"` + tail}, "26 [${HOME}] ${HOME} is replaced from the environment"},
		{Draft{Code: head + `_ = "${{HOME}}"` + tail}, ""},
		{Draft{Code: head + "_ = sendDlq" + tail, NoDeadLetters: true}, "26 [sendDlq] dead letters have nowhere to go"},
		{Draft{Code: head + "for range strings.Lines(key) {}" + tail, Definition: function.Definition{Engine: function.Interpreted}}, "26 [Lines] the interpreter has no strings.Lines"},
		{Draft{Code: head + "for range strings.Lines(key) {}" + tail, NoToolchain: true},
			"26 [Lines] the interpreter has no strings.Lines, as its library is Go 1.22's; install Go to compile it (warning)"},
		{Draft{Code: ""}, "1 [] the function is empty"},
		{Draft{Code: "package main\nfunc process() {}"}, "2 [process] process must be declared as"},
	} {
		if got := describe(c.draft); !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAFileIsCheckedWithItsFolder(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"process.go": "what is on disk doesn't count",
		"helper.go":  "package main\n\nfunc helper(n int) string { return n }\n",
		"go.mod":     "module m\n\ngo 1.24\n\nrequire example.com/lib v1.0.0\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	d, offset := draftAt(strings.Replace(head, `"strings"`, `"strings"; "example.com/lib"`, 1) + "_ = ‸helper(lib.N)" + tail)
	d.Definition.File = filepath.Join(dir, "process.go")
	if got := describe(d); !strings.HasPrefix(got, "0 [] "+filepath.Join(dir, "helper.go")+":3:36: cannot use n") ||
		!strings.HasSuffix(got, `4 ["example.com/lib"] unchecked: only a Go toolchain can check the uses of example.com/lib (warning)`) {
		t.Errorf("got %s", got)
	}
	if got, err := d.Complete(offset); err != nil || !slices.ContainsFunc(got.Items, func(i Item) bool { return i.Label == "helper" }) {
		t.Errorf("helper is not offered: %v", err)
	}
}

func TestFormat(t *testing.T) {
	for code, want := range map[string]string{
		"package main\nimport \"os\"\nfunc  f( ){_=time.Now() // now\n}":   "package main\n\nimport (\n\t\"time\"\n)\n\nfunc f() {\n\t_ = time.Now() // now\n}\n",
		"package main\nvar _, _ = rand.Text, template.New":                 "package main\n\nimport \"crypto/rand\"\n\nvar _, _ = rand.Text, template.New\n",
		"package main\nfunc f(url x) { _ = url.Parse }":                    "package main\n\nfunc f(url x) { _ = url.Parse }\n",
		"package main\nimport (\n_ \"embed\"\no \"os\"\n)\nvar _ = o.Args": "package main\n\nimport (\n\t_ \"embed\"\n\to \"os\"\n)\n\nvar _ = o.Args\n",
		"package main\nimport \"example.com/go-x\"":                        "package main\n\nimport \"example.com/go-x\"\n",
		"package main\n\nfunc f( {":                                        "line 3 must be fixed",
	} {
		got, err := Draft{Code: code}.Format()
		if err != nil {
			got = err.Error()[:len("line 3 must be fixed")]
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", code, got, want)
		}
	}
}

func TestImportsEndUpInOrder(t *testing.T) {
	all := []string{"bytes", "encoding/json", "fmt", "time", "github.com/tidwall/gjson", "go.uber.org/zap"}
	want := "package main // é\n\nimport (\n\t\"" + strings.Join(all[:4], "\"\n\t\"") + "\"\n\n\t\"" + strings.Join(all[4:], "\"\n\t\"") + "\"\n)\n\nvar x int\n"
	rapid.Check(t, func(t *rapid.T) {
		code := "package main // é\n\nvar x int\n"
		for _, path := range rapid.Permutation(all).Draw(t, "order") {
			code = apply(code, importsOf(code).add(path))
		}
		if code != want {
			t.Fatalf("got\n%s", code)
		}
	})
}

func FuzzAnImportCanBeAddedToAnyFile(f *testing.F) {
	for _, seed := range []string{"", "import ()", "import (\n)", `import ("a"; "b")`, "import (\"a\"\n)", "import (\n\"a\")", "import x \"y.z\" // c",
		"// #include <a.h>\nimport \"C\"", "import (\n\"a\" /*\n*/\n)", `import "a"; var x int`, "import (\nx\n\"z\"\n)"} {
		f.Add("package main\n" + seed)
	}
	f.Fuzz(func(t *testing.T, code string) {
		_, before, err := parse(code)
		if err != nil {
			return
		}
		changed := apply(code, importsOf(code).add("time"))
		if _, after, err := parse(changed); err != nil || len(after.Imports) != len(before.Imports)+1 {
			t.Errorf("%q became %q: %v", code, changed, err)
		}
	})
}

func FuzzAnyDraftGetsAnswers(f *testing.F) {
	for _, line := range []string{"o.", "if x := (", "type T[P any] struct{ *T[P] }; var t T[int]; t.", "sendDlq(a, b", "//line other.go:900\nx x"} {
		f.Add(head+line+tail, units(head+line))
	}
	f.Add("", 5)
	f.Add("package", -1)
	f.Add("package main; import (\"", 23)
	f.Fuzz(func(t *testing.T, code string, offset int) {
		d := Draft{Code: strings.ToValidUTF8(code, "")}
		for _, p := range d.Check() {
			if p.From < 0 || p.From > p.To || p.To > units(d.Code) {
				t.Errorf("%+v is outside the text", p)
			}
		}
		found, err := d.Complete(offset)
		for _, item := range found.Items {
			if item.Import != nil && item.Import.To > found.From {
				t.Fatalf("the import of %s overlaps the word", item.Label)
			}
		}
		if _, signatureErr := d.Signature(offset); err != nil || signatureErr != nil {
			t.Error(err, signatureErr)
		}
		if formatted, err := d.Format(); err == nil {
			if _, err := format.Source([]byte(formatted)); err != nil {
				t.Errorf("formatting broke it: %v", err)
			}
		}
	})
}
