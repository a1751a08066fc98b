// Package exports knows the types of the packages that a function may import with
// no go.mod: the standard library for linux/amd64, zap, gjson and sjson.
//
// Run go generate here when Go's release or one of those modules changes.
package exports

import (
	"archive/zip"
	_ "embed"
	"go/token"
	"go/types"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/tools/go/gcexportdata"
)

//go:generate go run ./generate

// archive has a file PATH.x for each package. Its comment lists Go's release, then the modules.
//
//go:embed exports.zip
var archive string

var packages = sync.OnceValue(func() *zip.Reader {
	r, _ := zip.NewReader(strings.NewReader(archive), int64(len(archive))) // a test reads it
	return r
})

// GoVersion is the release whose standard library is known, such as go1.26.
func GoVersion() string { return strings.Fields(packages().Comment)[0] }

// Importer reads packages for one type check.
type Importer struct {
	fset *token.FileSet
	read map[string]*types.Package
}

// NewImporter returns an importer that has read nothing yet.
func NewImporter(fset *token.FileSet) *Importer {
	return &Importer{fset: fset, read: map[string]*types.Package{"unsafe": types.Unsafe}}
}

// Has reports whether the package is known.
func (*Importer) Has(importPath string) bool {
	_, err := fs.Stat(packages(), importPath+".x")
	return err == nil || importPath == "unsafe"
}

// Import implements [types.Importer].
func (i *Importer) Import(importPath string) (*types.Package, error) {
	if pkg := i.read[importPath]; pkg != nil && pkg.Complete() {
		return pkg, nil
	}
	data, err := packages().Open(importPath + ".x")
	if err != nil {
		return nil, err
	}
	defer data.Close()
	return gcexportdata.Read(data, i.fset, i.read, importPath)
}

// Paths lists the known packages.
func Paths() (paths []string) {
	for _, file := range packages().File {
		paths = append(paths, strings.TrimSuffix(file.Name, ".x"))
	}
	return paths
}

var majorVersion = regexp.MustCompile(`/v\d+$`)

// Name is the name of a known package.
func Name(importPath string) string { return path.Base(majorVersion.ReplaceAllString(importPath, "")) }

// Named reads the packages that have a name.
func (i *Importer) Named(name string) (found []*types.Package) {
	for _, importPath := range Paths() {
		if Name(importPath) != name {
			continue
		}
		if pkg, err := i.Import(importPath); err == nil {
			found = append(found, pkg)
		}
	}
	return found
}

// Offering lists the packages with a name that export a member.
func (i *Importer) Offering(name, member string) (paths []string) {
	for _, pkg := range i.Named(name) {
		if pkg.Scope().Lookup(member) != nil {
			paths = append(paths, pkg.Path())
		}
	}
	return paths
}
