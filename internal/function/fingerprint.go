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
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/modfile"
)

// fingerprint is a digest of all that goes into the executable but the
// toolchain. It needs none, and is the same wherever the function's directory is.
func (p *Program) fingerprint() (string, error) {
	d := digest{Program: p, hash: sha256.New(), seen: map[string]bool{}}
	fmt.Fprintf(d.hash, "%v %q %q %q", p.def.Platform, p.Sources(""), hostFiles(""), Sums)
	if p.dir != "" {
		for _, file := range p.files {
			d.follow(p.dir, ".", file.code)
		}
	}
	if p.module != nil {
		d.localModules()
	}
	return fmt.Sprintf("%x", d.hash.Sum(nil)[:16]), d.err
}

// digest reads the files on this disk that a function is made of. A file is
// named by a root and its path there, and only the latter is hashed.
type digest struct {
	*Program
	hash hash.Hash
	seen map[string]bool // the module's own packages
	err  error
}

var (
	embedLine    = regexp.MustCompile(`(?m)^\s*//go:embed\s(.*)`)
	embedPattern = regexp.MustCompile(`"(?:\\.|[^"\\])*"|` + "`[^`]*`" + `|\S+`)
	compiledToo  = []string{".c", ".cc", ".cpp", ".h", ".hpp", ".s", ".S", ".syso"}
)

// localModules takes whole the modules that are on this disk, as a downloaded one may import any part of them.
func (d *digest) localModules() {
	d.file(d.dir, "go.sum")
	d.addDir(d.dir, ".", false)
	var roots []string
	for _, r := range d.module.Replace {
		if modfile.IsDirectoryPath(r.New.Path) {
			roots = append(roots, r.New.Path)
		}
	}
	if d.vendored() { // it has the replacements too
		roots = []string{"vendor"}
	}
	for _, root := range roots {
		if !filepath.IsAbs(root) {
			root = filepath.Join(d.dir, root)
		}
		d.walk(root, ".", func(name string, entry fs.DirEntry) error {
			if name != "." && entry.IsDir() && (entry.Name()[0] == '.' || entry.Name() == "testdata") {
				return fs.SkipDir
			} else if entry.IsDir() || entry.Type() == fs.ModeSymlink && isDir(root, name) {
				d.addDir(root, name, true)
			}
			return nil
		})
	}
}

func isDir(root, name string) bool {
	info, err := os.Stat(filepath.Join(root, name))
	return err == nil && info.IsDir()
}

func (d *digest) addDir(root, dir string, withGo bool) {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	d.note(err)
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if withGo && isGoSource(entry) {
			d.file(root, name)
			code, _ := readText(filepath.Join(root, name)) // file has noted it
			d.follow(root, dir, code)
		} else if !entry.IsDir() && (entry.Name() == "go.mod" || slices.Contains(compiledToo, path.Ext(name))) {
			d.file(root, name)
		}
	}
}

// follow takes in what a file embeds, and what it imports of the function's own module.
func (d *digest) follow(root, dir, code string) {
	file, _ := parser.ParseFile(token.NewFileSet(), "", code, parser.ImportsOnly) // the compiler reports it
	for _, spec := range file.Imports {
		if imported := importPath(spec); d.module != nil && within(imported, d.module.Module.Mod.Path) && !d.seen[imported] {
			d.seen[imported] = true
			d.addDir(d.dir, "."+strings.TrimPrefix(imported, d.module.Module.Mod.Path), true)
		}
	}
	for _, line := range embedLine.FindAllStringSubmatch(code, -1) {
		for _, pattern := range embedPattern.FindAllString(line[1], -1) {
			if unquoted, err := strconv.Unquote(pattern); err == nil {
				pattern = unquoted
			}
			matches, _ := fs.Glob(os.DirFS(filepath.Join(root, dir)), strings.TrimPrefix(pattern, "all:")) // as above
			for _, match := range matches {
				d.walk(root, path.Join(dir, match), func(name string, entry fs.DirEntry) error {
					if !entry.IsDir() {
						d.file(root, name)
					}
					return nil
				})
			}
		}
	}
}

func (d *digest) walk(root, start string, visit func(name string, entry fs.DirEntry) error) {
	d.note(fs.WalkDir(os.DirFS(root), start, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() && entry.Name() == BuiltDir {
			return fs.SkipDir
		}
		return visit(name, entry)
	}))
}

func (d *digest) file(root, name string) {
	f, err := os.Open(filepath.Join(root, name))
	if d.note(err); err != nil {
		return
	}
	defer f.Close()
	size, err := io.Copy(d.hash, f)
	d.note(err)
	fmt.Fprintf(d.hash, "%q %d\n", name, size)
}

// note skips what is missing: that changes the digest, and the compiler reports it.
func (d *digest) note(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		d.err = errors.Join(d.err, err)
	}
}
