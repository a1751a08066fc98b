package function

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// ErrNoToolchain means that there is no go command to compile with.
var ErrNoToolchain = errors.New("go_function needs the Go toolchain, and there is no `go` on PATH: install it from https://go.dev/dl, " +
	"or run `foz fn build` where there is one, or set engine: interpreted")

// HasToolchain reports whether there is a go command, whether or not it works.
func HasToolchain() bool {
	_, err := exec.LookPath("go")
	return !errors.Is(err, exec.ErrNotFound)
}

// toolchain is the go command on PATH.
type toolchain struct {
	env     []string
	version string
	// settings are those that change what it builds.
	settings string
}

func findToolchain(ctx context.Context, target Platform, env ...string) (toolchain, error) {
	t := toolchain{env: append(env, "GOTOOLCHAIN=local", "GOWORK=off", "GO111MODULE=on", "GOOS="+target.OS, "GOARCH="+target.Arch)}
	out, err := t.command(ctx, "", "env", "GOVERSION", "CGO_ENABLED", "GOEXPERIMENT", "GOFLAGS").CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return t, ErrNoToolchain
	} else if err != nil {
		return t, fmt.Errorf("the Go toolchain doesn't work: `go env`: %w: %s", err, out)
	}
	t.settings, t.version = string(out), regexp.MustCompile(`go1\S*`).FindString(string(out))
	if version.Compare(t.version, oldestGo) < 0 {
		return t, fmt.Errorf("go_function needs %s or later, and the `go` on PATH is %q", oldestGo, t.version)
	}
	return t, nil
}

// command leaves the compiler's flags as `go run` has them, to share its cache.
func (t toolchain) command(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), t.env...)
	return cmd
}

// compile builds in the function's directory if it needs its own packages, embeds or
// replacements found. What we add is laid over it: nothing is written there.
func (p *Program) compile(ctx context.Context, tools toolchain, scratch string) (exe string, err error) {
	mod, sums, err := p.moduleFiles(tools.version)
	if err != nil {
		return "", err
	}
	modulePath := mod.Module.Mod.Path
	files := hostFiles(modulePath)
	files["go.mod"], files["go.sum"] = string(modfile.Format(mod.Syntax)), sums
	boot := fmt.Sprintf("package main\n\nimport _ %q\n", modulePath+"/"+hostDir+"/child/boot")
	if p.HasMetrics() {
		boot += fmt.Sprintf("import _ %q\n", modulePath+"/"+hostDir+"/child/prom")
	}
	var names []string
	for i, text := range append(p.Sources(modulePath+"/"+hostDir+"/child"), boot) {
		names = append(names, fmt.Sprintf("foz.%03d.go", i))
		files[names[i]] = text
	}
	dir := scratch // not every directory can be a module: go refuses the temporary one
	if p.UsesDirectory() {
		dir = p.dir
	}
	overlay, err := writeOverlay(dir, files, filepath.Join(scratch, "files"))
	if err != nil {
		return "", err
	}

	// -mod=mod completes our copies of go.mod and go.sum.
	mode := "-mod=mod"
	if p.vendored() {
		mode = "-mod=vendor"
	}
	exe = filepath.Join(scratch, p.def.Platform.executable("function"))
	// Naming the files makes the compiler skip their build constraints.
	out, err := tools.command(ctx, dir, append([]string{"build", mode, "-modfile", filepath.Join(scratch, "files", "go.mod"), "-overlay", overlay,
		"-tags", buildTag, "-buildvcs=false", "-ldflags=-s -w", "-o", exe}, names...)...).CombinedOutput()
	if err != nil || unpinnedImport.Match(out) {
		return "", p.explain(strings.ReplaceAll(string(out), filepath.Join(scratch, "files"), dir), dir, err)
	}
	return exe, nil
}

// writeOverlay stores files, and returns the go command's overlay that shows them in dir.
func writeOverlay(dir string, files map[string]string, store string) (string, error) {
	replace := map[string]string{}
	for name, text := range files {
		path := filepath.Join(store, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return "", err
		}
		replace[filepath.Join(dir, name)] = path
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	path := filepath.Join(store, "overlay.json")
	return path, errors.Join(err, os.WriteFile(path, text, 0o600))
}

var (
	unpinnedImport = regexp.MustCompile(`go: finding module for package (\S+)`)
	noDownload     = regexp.MustCompile(`(?:module lookup disabled by GOPROXY|\S+@v\S+: (?:Get|reading)).*`)
	// gluePlace follows a place of the user's that a line directive stands for.
	gluePlace  = regexp.MustCompile(`\[[^\[\]]*foz\.\d+\.go:\d+(?::\d+)?\]`)
	localPlace = regexp.MustCompile(`(?m)^([^/\\\s][^:\n]*\.go)(:\d+)`)
	// startsMessage finds lines that don't go on from the one before.
	startsMessage = regexp.MustCompile(`(?m)^\S.*(\n\t.*)*`)
	fileAndLine   = regexp.MustCompile(`^.*?:\d+:`)
)

// explain gives what Check finds, which has hints, and what else the compiler said.
func (p *Program) explain(out, dir string, failure error) error {
	if out == "" {
		return fmt.Errorf("go build: %w", failure)
	}
	problems, _ := errors.AsType[Problems](p.Report(p.Check().Problems...))
	unpinned := unpinnedImport.FindStringSubmatch(out)
	switch failed := noDownload.FindString(out); {
	case len(problems) > 0 && (unpinned != nil || failed != ""):
		return problems
	case strings.Contains(out, "undefined: process\n"): // Load has seen it, so go has left its file out
		return errors.New("the function imports \"C\", and cgo is off: set CGO_ENABLED=1")
	case unpinned != nil:
		return errors.New(p.cannotImport(unpinned[1]))
	case failed != "":
		return fmt.Errorf("a build downloads zap and the modules in go.mod, and that failed (see GOPROXY): %s", failed)
	}

	out = localPlace.ReplaceAllStringFunc(p.Place(gluePlace.ReplaceAllString(out, "")), func(found string) string {
		return filepath.Join(dir, found)
	})
	known := problems
	for _, message := range startsMessage.FindAllString(out, -1) {
		line := fileAndLine.FindString(message)
		if !strings.HasPrefix(message, "# ") && !strings.HasPrefix(message, "go: downloading") &&
			!slices.ContainsFunc(known, func(problem string) bool { return line != "" && strings.HasPrefix(problem, line) }) {
			problems = append(problems, message)
		}
	}
	return problems
}
