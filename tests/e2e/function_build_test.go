package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

const (
	fnOnce = "input: { generate: { count: 1, mapping: 'root = \"in\"' } }\noutput: { stdout: {} }\n"

	fnSmall = `package main

import "go.uber.org/zap"

func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error) {
	return []ProcessResult{{Value: value + " out"}}, nil
}
`
)

func fnWithFile(path string) string {
	return fnOnce + "pipeline: { processors: [ go_function: { file: '" + path + "' } ] }\n"
}

// fnWithCode starts the code on line 7.
func fnWithCode(code string) string {
	const indent = "          "
	return fnOnce + "pipeline:\n  processors:\n    - go_function:\n        code: |\n" +
		indent + strings.ReplaceAll(strings.TrimSpace(code), "\n", "\n"+indent) + "\n"
}

func fnPrints(t *testing.T, p *rig.Process, want string) (compiled bool) {
	t.Helper()
	fnSucceeds(t, p.Wait())
	fnEqual(t, "standard output", []string{p.Stdout()}, []string{want})
	return strings.Contains(p.Log(), "Compiling the function")
}

func TestFunctionBuildIsCached(t *testing.T) {
	t.Parallel()
	fnProbe(t)
	dir, cache := t.TempDir(), "FOZ_CACHE_DIR="+t.TempDir()
	config := rig.WriteFile(t, dir, "configs/foz.yaml", fnWithFile("../functions/f.go"))
	rig.WriteFile(t, dir, "functions/f.go", fnSmall)
	if !fnPrints(t, rig.RunFile(t, config, cache), "in out\n") {
		t.Fatal("the first run didn't compile")
	}
	if fnPrints(t, rig.RunFile(t, config, cache), "in out\n") {
		t.Fatal("the second run compiled again")
	}
	// A build constraint keeps the file out of the user's own go build.
	rig.WriteFile(t, dir, "functions/f.go", "//go:build ignore\n\n"+strings.Replace(fnSmall, " out", " new", 1))
	fnPrints(t, rig.RunFile(t, config, cache), "in new\n")
}

func TestFunctionWrittenOnWindows(t *testing.T) {
	t.Parallel()
	fnProbe(t)
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	code := strings.Replace(fnSmall, `" out"`, "`\nout`", 1)
	dir := t.TempDir()
	rig.WriteFile(t, dir, "my functions/f.go", windows(code))
	config := rig.WriteFile(t, dir, "foz.yaml", windows(fnWithCode(code)+"    - go_function: { file: my functions/f.go }\n"))
	fnPrints(t, rig.RunFile(t, config, "FOZ_CACHE_DIR="+t.TempDir()), "in\nout\nout\n")

	config = rig.WriteFile(t, dir, "bad.yaml", windows(fnWithCode(strings.Replace(fnSmall, "value +", "valeu +", 1))))
	fnFails(t, rig.RunFile(t, config), config+":12:43: undefined: valeu")
}

func TestFunctionCompileErrors(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		old, new string
		line     int
		want     string
	}{
		"type":      {"value +", "valeu +", 6, "undefined: valeu"},
		"syntax":    {"}}, nil", "}, nil", 6, "missing ','"},
		"unused":    {`import "go.uber.org/zap"`, `import ("os"; "go.uber.org/zap")`, 3, `"os" imported and not used`},
		"import":    {`import "go.uber.org/zap"`, `import (_ "example.invalid/lib"; "go.uber.org/zap")`, 3, "can't import example.invalid/lib"},
		"not std":   {`import "go.uber.org/zap"`, `import (_ "encoding/jsno"; "go.uber.org/zap")`, 3, "can't import encoding/jsno"},
		"signature": {"map[string]string", "map[string]any", 5, "process must be declared as func process("},
		"initVars":  {"nil\n}", "nil\n}\nfunc initVars() {}", 8, "initVars must be declared as func initVars("},
		"twice":     {"nil\n}", "nil\n}\nvar a int\nvar a int", 8, "other declaration of a"},
		"no body":   {"nil\n}", "nil\n}\nfunc outside()", 8, "missing function body"},
		"package":   {"package main", "package orders", 1, "package main"},
		"supplied":  {"nil\n}", "nil\n}\ntype ProcessResult struct{}", 8, "Foz supplies ProcessResult"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fnProbe(t)
			dir := t.TempDir()
			code := strings.Replace(fnSmall, c.old, c.new, 1)
			file := rig.WriteFile(t, dir, "f.go", code)
			inline := rig.WriteFile(t, dir, "inline.yaml", fnWithCode(code))
			// Beside the function and behind a link, the compiler's relative paths mislead most.
			cache := filepath.Join(dir, "cache")
			rig.Check(t, os.Symlink(filepath.Dir(rig.WriteFile(t, dir, "a/b/keep", "")), cache))
			for config, place := range map[string]string{
				rig.WriteFile(t, dir, "file.yaml", fnWithFile("f.go")): fmt.Sprintf("%s:%d:", file, c.line),
				inline: fmt.Sprintf("%s:%d:", inline, c.line+6),
			} {
				p := rig.RunFile(t, config, "FOZ_CACHE_DIR="+cache, "GOPROXY=off")
				fnFails(t, p, c.want, place)
				if log := p.Log(); strings.Contains(log, "build-") || strings.Contains(log, "../") || strings.Contains(log, "foz.go") {
					t.Fatal("the error names the build folder")
				}
			}
		})
	}
}

func TestFunctionInTheTemporaryFolder(t *testing.T) {
	t.Parallel()
	fnProbe(t)
	dir := t.TempDir()
	fnPrints(t, rig.Run(t, fnWithFile(rig.WriteFile(t, dir, "f.go", fnSmall)), "TMPDIR="+dir, "FOZ_CACHE_DIR="+t.TempDir()), "in out\n")
}

func TestFunctionNeedsToolchain(t *testing.T) {
	t.Parallel()
	fnFails(t, rig.Run(t, fnWithCode(fnSmall), "PATH="+t.TempDir()), "needs the Go toolchain", "https://go.dev/dl")
}

func TestFunctionFileIsMissing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fnFails(t, rig.RunFile(t, rig.WriteFile(t, dir, "foz.yaml", fnWithFile("f.go"))), "no function file "+filepath.Join(dir, "f.go"))
}

func TestFunctionFileIsEmpty(t *testing.T) {
	t.Parallel()
	path := rig.WriteFile(t, t.TempDir(), "f.go", "\n")
	fnFails(t, rig.Run(t, fnWithFile(path)), path+":1:1: the function is empty")
}

func TestFunctionFirstBuildNeedsDownloads(t *testing.T) {
	t.Parallel()
	for _, proxy := range []string{"off", "http://" + rig.FreeAddress(t)} {
		fnFails(t, rig.Run(t, fnWithCode(fnSmall), "FOZ_CACHE_DIR="+t.TempDir(), "GOMODCACHE="+t.TempDir(), "GOPROXY="+proxy), "downloads zap", "and that failed")
	}
}
