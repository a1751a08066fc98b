package function

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// fingerprint is a digest of all that goes into the executable but the
// toolchain. It needs none, and is the same wherever the function's folder is.
func (p *Program) fingerprint() (string, error) {
	d := digest{Program: p, hash: sha256.New(), seen: map[string]bool{}}
	fmt.Fprintf(d.hash, "%v %q %q %q", p.site.Platform, p.Sources(""), hostFiles(""), Sums)
	if p.dir != "" {
		for _, file := range p.files {
			d.follow(p.dir, file.code)
		}
	}
	if p.module != nil {
		d.file(filepath.Join(p.dir, "go.mod"))
		d.file(filepath.Join(p.dir, "go.sum"))
	}
	return fmt.Sprintf("%x", d.hash.Sum(nil)[:16]), d.err
}

// digest follows a function's imports and embeds through the files on this disk.
// Other modules are pinned by go.mod.
type digest struct {
	*Program
	hash hash.Hash
	seen map[string]bool
	err  error
}

var (
	embedLine    = regexp.MustCompile(`(?m)^\s*//go:embed\s(.*)`)
	embedPattern = regexp.MustCompile("\"[^\"]*\"|`[^`]*`|\\S+")
	compiledToo  = []string{".c", ".cc", ".cpp", ".h", ".hpp", ".s", ".S", ".syso"}
)

func (d *digest) follow(dir, code string) {
	file, _ := parser.ParseFile(token.NewFileSet(), "", code, parser.ImportsOnly) // the compiler reports it
	for _, spec := range file.Imports {
		d.imported(importPath(spec))
	}
	for _, line := range embedLine.FindAllStringSubmatch(code, -1) {
		for _, pattern := range embedPattern.FindAllString(line[1], -1) {
			matches, _ := fs.Glob(os.DirFS(dir), strings.TrimPrefix(strings.Trim(pattern, "\"`"), "all:"))
			for _, match := range matches {
				d.tree(filepath.Join(dir, match))
			}
		}
	}
}

func (d *digest) imported(path string) {
	if d.module == nil || d.seen[path] {
		return
	}
	d.seen[path] = true
	roots := map[string]string{d.module.Module.Mod.Path: d.dir}
	for _, r := range d.module.Replace {
		if filepath.IsAbs(r.New.Path) {
			roots[r.Old.Path] = r.New.Path
		} else if modfile.IsDirectoryPath(r.New.Path) {
			roots[r.Old.Path] = filepath.Join(d.dir, r.New.Path)
		}
	}
	if d.vendored() {
		roots = map[string]string{d.module.Module.Mod.Path: d.dir, path: filepath.Join(d.dir, "vendor", path)}
	}
	for _, modulePath := range slices.Sorted(maps.Keys(roots)) {
		if within(path, modulePath) {
			d.file(filepath.Join(roots[modulePath], "go.mod"))
			d.folder(filepath.Join(roots[modulePath], strings.TrimPrefix(path, modulePath)))
		}
	}
}

func (d *digest) folder(dir string) {
	entries, err := os.ReadDir(dir)
	d.note(err)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if isGoSource(entry) {
			d.file(path)
			code, _ := readText(path) // file has noted it
			d.follow(dir, code)
		} else if slices.Contains(compiledToo, filepath.Ext(path)) {
			d.tree(path)
		}
	}
}

func (d *digest) tree(root string) {
	d.note(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == BuiltDir {
			return fs.SkipDir
		} else if err == nil && !entry.IsDir() {
			d.file(path)
		}
		return err
	}))
}

func (d *digest) file(path string) {
	f, err := os.Open(path)
	if d.note(err); err != nil {
		return
	}
	defer f.Close()
	size, err := io.Copy(d.hash, f)
	d.note(err)
	name, _ := filepath.Rel(d.dir, path) // both are absolute
	fmt.Fprintf(d.hash, "%q %d\n", name, size)
}

// note passes over what is missing: that changes the digest, and the compiler reports it.
func (d *digest) note(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		d.err = errors.Join(d.err, err)
	}
}
