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

var majorVersion = regexp.MustCompile(`/v\d+$`)

// Offering lists the packages with a name that export a member.
func (i *Importer) Offering(name, member string) (paths []string) {
	for _, file := range packages().File {
		importPath := strings.TrimSuffix(file.Name, ".x")
		if path.Base(majorVersion.ReplaceAllString(importPath, "")) != name {
			continue
		}
		if pkg, err := i.Import(importPath); err == nil && pkg.Scope().Lookup(member) != nil {
			paths = append(paths, importPath)
		}
	}
	return paths
}
