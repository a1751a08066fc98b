package function

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
)

// BuiltDir is the directory beside a config that holds its functions' executables.
// Each is named CONFIG.OS-ARCH.FINGERPRINT, with .exe for Windows, and is found by its fingerprint alone.
const BuiltDir = "foz-built"

// Platform is a GOOS and a GOARCH.
type Platform struct{ OS, Arch string }

var here = Platform{runtime.GOOS, runtime.GOARCH}

// executable adds the extension without which Windows won't start a file.
func (p Platform) executable(name string) string {
	if p.OS == "windows" {
		return name + ".exe"
	}
	return name
}

func (s Definition) builtDir() string {
	dir, _ := filepath.Abs(filepath.Join(filepath.Dir(s.Config), BuiltDir)) // with no working directory, none is found
	return dir
}

// prebuilt finds the program's executable in BuiltDir, or says why those of its config are stale.
func (p *Program) prebuilt(fingerprint string) (exe string, stale error) {
	dir := p.def.builtDir()
	entries, _ := os.ReadDir(dir) // most configs have none
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), here.executable("."+fingerprint)) {
			exe := filepath.Join(dir, entry.Name())
			if _, err := exec.LookPath(exe); err != nil { // archives often drop the permission
				return "", fmt.Errorf("the build made ahead is not used, as it can't be run (try chmod +x): %w", err)
			}
			return exe, nil
		}
		if strings.HasPrefix(entry.Name(), filepath.Base(p.def.Config)+".") {
			stale = fmt.Errorf("the build in %s is stale and is not used: it is of other source, by another Foz, or not for %s/%s. Run `foz fn build %s` again",
				dir, here.OS, here.Arch, p.def.Config)
		}
	}
	return "", stale
}

// Prebuild compiles the functions of one config into its BuiltDir, in place of
// its earlier builds for that platform, and returns their paths.
func Prebuild(ctx context.Context, programs []*Program, say func(string)) (paths []string, err error) {
	def := programs[0].def
	// Without cgo, the executable needs no C library on the host.
	tools, err := findToolchain(ctx, def.Platform, "CGO_ENABLED="+cmp.Or(os.Getenv("CGO_ENABLED"), "0"))
	if err != nil {
		return nil, err
	}
	dir, prefix := def.builtDir(), fmt.Sprintf("%s.%s-%s.", filepath.Base(def.Config), def.Platform.OS, def.Platform.Arch)
	for _, p := range programs {
		fingerprint, err := p.fingerprint()
		if err != nil {
			return nil, err
		}
		exe, err := p.cached(ctx, tools, fingerprint, say)
		if err != nil {
			return nil, err
		}
		path := filepath.Join(dir, def.Platform.executable(prefix+fingerprint))
		if err := install(exe, path); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); strings.HasPrefix(entry.Name(), prefix) && !slices.Contains(paths, path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return paths, err
}

func install(exe, path string) error {
	content, err := os.ReadFile(exe)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return maybe.WriteFile(path, content, 0o755)
}
