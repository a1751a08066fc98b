package function

import (
	"embed"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"github.com/foz-stream/foz/internal/function/exports"
)

const (
	// ownImports starts the imports by which the embedded packages know each other.
	ownImports = "github.com/foz-stream/foz/internal/function"
	// hostDir is the directory of the function's module in which they seem to be.
	hostDir = "fozhost"
	// buildTag is set for a function's files, so that !foz keeps a file out.
	buildTag = "foz"

	oldestGo = "go1.24"
)

//go:embed wire/*.go child/*.go child/boot/*.go child/prom/*.go
var hostSource embed.FS

// Requires and Sums pin the modules that need no go.mod.
var (
	//go:embed module/requires
	Requires string
	//go:embed module/sums
	Sums string
)

var bundled = sync.OnceValue(func() []*modfile.Require {
	file, _ := modfile.Parse("", []byte(Requires), nil) // a test reads it
	return file.Require
})

// readModule returns nil if the directory has no go.mod.
func readModule(dir string) (*modfile.File, error) {
	path := filepath.Join(dir, "go.mod")
	text, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	file, err := modfile.Parse(path, []byte(text), nil)
	if err == nil && file.Module == nil {
		err = fmt.Errorf("%s has no module line", path)
	}
	return file, err
}

func within(importPath, modulePath string) bool {
	return importPath == modulePath || strings.HasPrefix(importPath, modulePath+"/")
}

func providing(requires []*modfile.Require, importPath string) (found module.Version) {
	for _, r := range requires {
		if within(importPath, r.Mod.Path) && len(r.Mod.Path) > len(found.Path) {
			found = r.Mod
		}
	}
	return found
}

// newerGo reports whether go.mod asks for a later Go than the one that Foz knows.
func (p *Program) newerGo() bool {
	return p.module != nil && p.module.Go != nil && version.Compare(version.Lang("go"+p.module.Go.Version), exports.GoVersion()) > 0
}

// needsCompiler reports whether an import comes through the function's go.mod,
// and may hold more than Foz knows of it.
func (p *Program) needsCompiler(importPath string) bool {
	if p.module == nil {
		return false
	}
	theirs, ours := providing(p.module.Require, importPath), providing(bundled(), importPath)
	return p.newerGo() || within(importPath, p.module.Module.Mod.Path) || semver.Compare(theirs.Version, ours.Version) > 0 ||
		slices.ContainsFunc(p.module.Replace, func(r *modfile.Replace) bool { return within(importPath, r.Old.Path) })
}

// cannotImport says what to do about an import that nothing provides.
func (p *Program) cannotImport(importPath string) string {
	why := "beyond the standard library, zap, gjson and sjson, a function needs a file with a go.mod beside it (see foz fn new)"
	if first, _, _ := strings.Cut(importPath, "/"); !strings.Contains(first, ".") {
		why = "it is not in the standard library"
	} else if p.module != nil {
		why = fmt.Sprintf("go.mod requires no module that has it; run `go get %s` in %s", importPath, p.dir)
	}
	return fmt.Sprintf("can't import %s: %s", importPath, why)
}

// UsesDirectory reports whether the function has a go.mod or embeds files, which only a build can check.
func (p *Program) UsesDirectory() bool {
	return p.module != nil || p.dir != "" && slices.ContainsFunc(p.files, func(f source) bool { return embedLine.MatchString(f.code) })
}

func (p *Program) vendored() bool {
	_, err := os.Stat(filepath.Join(p.dir, "vendor", "modules.txt"))
	return p.module != nil && err == nil
}

// moduleFiles gives the go.mod and go.sum to build with: the function's own,
// with those of our modules that it leaves out.
func (p *Program) moduleFiles(toolchain string) (mod *modfile.File, sums string, err error) {
	// With no go.mod, the function may use all of the language that its toolchain has.
	text := fmt.Appendf(nil, "module function\n\ngo %s.0\n", strings.TrimPrefix(version.Lang(toolchain), "go"))
	if p.module != nil {
		text = modfile.Format(p.module.Syntax)
		sums, _ = readText(filepath.Join(p.dir, "go.sum")) // go then asks the checksum database
	}
	if mod, err = modfile.Parse("go.mod", text, nil); err != nil || p.vendored() {
		return mod, sums, err
	}
	for _, r := range bundled() {
		if providing(mod.Require, r.Mod.Path).Path != r.Mod.Path {
			mod.AddNewRequire(r.Mod.Path, r.Mod.Version, false)
		}
	}
	return mod, sums + "\n" + Sums, nil
}

// hostFiles gives our part of a function's process as packages of its module, by path.
func hostFiles(modulePath string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(hostSource, ".", func(path string, entry fs.DirEntry, _ error) error { // embedded files can't fail
		if text, _ := hostSource.ReadFile(path); isGoSource(entry) {
			code := strings.ReplaceAll(string(text), ownImports, modulePath+"/"+hostDir)
			if !strings.HasPrefix(code, "//go:build") { // the module may ask for an older language
				code = "//go:build " + oldestGo + "\n\n" + code
			}
			files[hostDir+"/"+path] = code
		}
		return nil
	})
	return files
}
