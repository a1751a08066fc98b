package editor

import (
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/astutil"

	"github.com/foz-stream/foz/internal/function/exports"
)

// Format lays the draft out as gofmt does. It also removes the imports that are
// not used, and adds those that are missing, where there is no doubt which.
func (d Draft) Format() (string, error) {
	if _, _, err := parse(d.Code); err != nil {
		return "", err
	}
	t, err := d.typed()
	if err != nil {
		return "", err
	}
	for _, path := range t.missingImports() {
		edit := importsOf(d.Code).add(path)
		d.Code = d.Code[:byteOffset(d.Code, edit.From)] + edit.Insert + d.Code[byteOffset(d.Code, edit.To):]
	}
	fset, file, err := parse(d.Code)
	if err != nil {
		return "", err
	}
	for _, spec := range t.unusedImports() {
		name := ""
		if spec.Name != nil {
			name = spec.Name.Name
		}
		astutil.DeleteNamedImport(fset, file, name, pathOf(spec))
	}
	var out strings.Builder
	err = format.Node(&out, fset, file)
	return out.String(), err
}

func parse(code string) (*token.FileSet, *ast.File, error) {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "", code, parser.ParseComments|parser.SkipObjectResolution)
	if list := (scanner.ErrorList{}); errors.As(err, &list) {
		err = fmt.Errorf("line %d must be fixed before the code can be formatted: %s", list[0].Pos.Line, list[0].Msg)
	}
	return fset, file, err
}

// qualifiers gives the members that the draft takes from each name that is, or may be meant as, a package.
// It goes by scopes, as the checker skips some code that has errors.
func (t typed) qualifiers() (imported, undefined map[string][]string) {
	imported, undefined = map[string][]string{}, map[string][]string{}
	for node := range ast.Preorder(t.file) {
		selector, _ := node.(*ast.SelectorExpr)
		if selector == nil {
			continue
		}
		id, _ := selector.X.(*ast.Ident)
		scope := t.Package.Scope().Innermost(selector.Pos())
		if id == nil || scope == nil {
			continue
		}
		_, object := scope.LookupParent(id.Name, id.Pos())
		if _, isPackage := object.(*types.PkgName); isPackage {
			imported[id.Name] = append(imported[id.Name], selector.Sel.Name)
		} else if object == nil {
			undefined[id.Name] = append(undefined[id.Name], selector.Sel.Name)
		}
	}
	return imported, undefined
}

func (t typed) missingImports() (paths []string) {
	if len(t.Unchecked) > 0 {
		return nil // an import that can't be seen may bring in any name
	}
	_, undefined := t.qualifiers()
	for name, members := range undefined {
		fitting := slices.DeleteFunc(t.Known.Named(name), func(pkg *types.Package) bool {
			return slices.ContainsFunc(members, func(member string) bool { return pkg.Scope().Lookup(member) == nil })
		})
		if len(fitting) == 1 {
			paths = append(paths, fitting[0].Path())
		}
	}
	slices.Sort(paths)
	return paths
}

func (t typed) unusedImports() (specs []*ast.ImportSpec) {
	imported, _ := t.qualifiers()
	for _, spec := range t.file.Imports {
		if !t.Known.Has(pathOf(spec)) {
			continue // its name is a guess
		}
		name := exports.Name(pathOf(spec))
		if spec.Name != nil {
			name = spec.Name.Name
		}
		if name != "_" && name != "." && imported[name] == nil {
			specs = append(specs, spec)
		}
	}
	return specs
}
