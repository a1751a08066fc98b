package function

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	// modulePath makes the embedded packages import each other unchanged.
	modulePath = "github.com/foz-stream/foz/internal/function"

	oldestGo = "go1.24"
	// keepUnused is how long a build that nothing starts stays in the cache.
	keepUnused = 30 * 24 * time.Hour
)

//go:embed wire/*.go child/*.go module/*
var embedded embed.FS

// Build returns the path of the program's executable. It calls compiling first
// if that is not in the cache.
func (p *Program) Build(ctx context.Context, compiling func()) (string, error) {
	toolchain, err := goVersion(ctx)
	if err != nil {
		return "", err
	}
	files, err := p.files(toolchain)
	if err != nil {
		return "", err
	}
	cache, err := cacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder for built functions (set FOZ_CACHE_DIR to a writable one): %w", err)
	}
	exe := filepath.Join(cache, fingerprint(toolchain, files))
	if _, err := os.Stat(exe); err == nil {
		_ = os.Chtimes(exe, time.Time{}, time.Now()) // the cache may be read-only
		return exe, nil
	}

	compiling()
	prune(cache)
	dir, err := os.MkdirTemp(cache, "build-")
	if err != nil {
		return "", fmt.Errorf("can't build in %s (set FOZ_CACHE_DIR to a writable folder): %w", cache, err)
	}
	defer os.RemoveAll(dir)
	if err := compile(ctx, dir, files); err != nil {
		return "", err
	}
	return exe, os.Rename(filepath.Join(dir, "function"), exe)
}

// goCommand leaves the compiler's flags as `go run` has them, to share its cache.
func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOTOOLCHAIN=local", "GOWORK=off", "GO111MODULE=on", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	return cmd
}

func goVersion(ctx context.Context) (string, error) {
	out, err := goCommand(ctx, "", "env", "GOVERSION").CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("go_function needs the Go toolchain, and there is no `go` on PATH: install it from https://go.dev/dl")
	} else if err != nil {
		return "", fmt.Errorf("the Go toolchain doesn't work: `go env`: %w: %s", err, out)
	}
	name := regexp.MustCompile(`go1\S*`).FindString(string(out))
	if version.Compare(name, oldestGo) < 0 {
		return "", fmt.Errorf("go_function needs %s or later, and the `go` on PATH is %q", oldestGo, strings.TrimSpace(string(out)))
	}
	return name, nil
}

// files is the module to compile, by path.
func (p *Program) files(toolchain string) (map[string]string, error) {
	files := map[string]string{"function.go": p.code, "foz.go": p.glue()}
	err := fs.WalkDir(embedded, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := embedded.ReadFile(path)
		files[path] = string(text)
		return err
	})
	// The function may use all of the language that its toolchain has.
	language := strings.TrimPrefix(version.Lang(toolchain), "go")
	files["go.mod"] = fmt.Sprintf("module %s\n\ngo %s.0\n\n%s", modulePath, language, files["module/requires"])
	files["go.sum"] = files["module/sums"]
	return files, err
}

func fingerprint(toolchain string, files map[string]string) string {
	hash := sha256.New()
	fmt.Fprintln(hash, toolchain, runtime.GOOS, runtime.GOARCH)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintln(hash, path, len(files[path]), files[path])
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

func cacheDir() (string, error) {
	root := os.Getenv("FOZ_CACHE_DIR")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		root = filepath.Join(user, "foz")
	}
	dir, err := filepath.Abs(filepath.Join(root, "functions"))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir) // the compiler's relative paths start from the real one
}

var cacheEntry = regexp.MustCompile(`^([0-9a-f]{32}|build-\d+)$`)

// prune is housekeeping: a failure only leaves a file behind.
func prune(cache string) {
	entries, _ := os.ReadDir(cache)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && cacheEntry.MatchString(entry.Name()) && time.Since(info.ModTime()) > keepUnused {
			_ = os.RemoveAll(filepath.Join(cache, entry.Name()))
		}
	}
}

func compile(ctx context.Context, dir string, files map[string]string) error {
	for path, text := range files {
		path = filepath.Join(dir, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return err
		}
	}
	// Naming the files makes the compiler pass over the user's build constraints.
	out, err := goCommand(ctx, dir, "build", "-mod=readonly", "-buildvcs=false", "-ldflags=-s -w", "-o", "function", "function.go", "foz.go").CombinedOutput()
	if err == nil {
		return nil
	}
	if len(out) == 0 {
		return fmt.Errorf("go build: %w", err)
	}
	if failed := noDownload.FindString(string(out)); failed != "" {
		return fmt.Errorf("the first build on a machine downloads zap, and that failed (see GOPROXY): %s", failed)
	}
	return fmt.Errorf("the function doesn't compile:\n%s", tidyErrors(string(out), dir))
}

var (
	missingModule = regexp.MustCompile(`(?:(?:no required module provides|cannot find module providing) package ([^\s;:]+)|package (\S+) is not in std).*(\n\tgo get.*)?`)
	noDownload    = regexp.MustCompile(`(?:module lookup disabled by GOPROXY|\S+@v[\d.]+: (?:Get|reading|verifying)).*`)
	relativePath  = regexp.MustCompile(`(?m)^\t?\.\./[^:\n]*`)
	// gluePlace follows a place of the user's that a line directive stands for.
	gluePlace = regexp.MustCompile(`\[[^\[\]]*(?:foz|function)\.go:\d+(?::\d+)?\]`)
)

// tidyErrors takes our build folder out of the compiler's output.
func tidyErrors(out, dir string) string {
	out = missingModule.ReplaceAllString(out, "can't import $1$2: a function may use the standard library, zap, gjson and sjson")
	out = gluePlace.ReplaceAllString(out, "")
	out = relativePath.ReplaceAllStringFunc(out, func(found string) string {
		indent, path, _ := strings.Cut(found, "../")
		return indent + filepath.Join(dir, "..", path)
	})
	var lines []string
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, "# ") && !strings.HasPrefix(line, "go: downloading") {
			lines = append(lines, strings.NewReplacer("fozzap.", "zap.", "fozcontext.", "context.").Replace(line))
		}
	}
	return strings.TrimSpace(strings.Join(lines, ""))
}
