package function

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/foz-stream/foz/internal/function/exports"
)

// Checked is a program with its types.
type Checked struct {
	Fset *token.FileSet
	// Files are the user's.
	Files   []*ast.File
	Package *types.Package
	Info    *types.Info

	Problems []Problem
	// Unchecked are the imports whose types only the compiler can check.
	Unchecked []Problem
	// Known has read the imports, and can read the other packages that need no toolchain.
	Known *exports.Importer
}

// Check checks the program's types. It needs no toolchain and runs none of the code.
func (p *Program) Check() *Checked {
	c := checker{Program: p, Checked: &Checked{Fset: token.NewFileSet(), Info: &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		Selections: map[*ast.SelectorExpr]*types.Selection{}, Instances: map[*ast.Ident]types.Instance{},
	}}}
	c.Known = exports.NewImporter(c.Fset)
	var files []*ast.File
	for _, text := range p.Sources(ownImports + "/child") {
		file, _ := parser.ParseFile(c.Fset, "", text, parser.SkipObjectResolution|parser.AllErrors) // Open has reported them
		files = append(files, file)
	}
	c.Files = files[:len(p.files)]

	var found []types.Error
	config := types.Config{Importer: &c, FakeImportC: true, Error: func(err error) {
		if e := (types.Error{}); errors.As(err, &e) {
			found = append(found, e)
		}
	}}
	if p.module != nil && p.module.Go != nil && !p.newerGo() {
		config.GoVersion = "go" + p.module.Go.Version
	}
	c.Package, _ = config.Check("main", c.Fset, files, c.Info) // Error has them all
	c.checkImports()
	for _, e := range found {
		c.report(e)
	}
	slices.SortStableFunc(c.Problems, func(a, b Problem) int {
		return cmp.Or(strings.Compare(a.At.Filename, b.At.Filename), a.At.Line-b.At.Line, a.At.Column-b.At.Column)
	})
	return c.Checked
}

type checker struct {
	*Program
	*Checked
	// unnamed is set when an import that we can't see may bring in any name.
	unnamed bool
}

func (c *checker) sees(path string) bool { return c.Known.Has(path) && !c.needsCompiler(path) }

var usualName = regexp.MustCompile(`(?:go-)?(\w+)(?:[-.]go)?(?:[/.]v\d+)?$`)

// Import gives a package that we can't see with an error, which silences all about its uses.
func (c *checker) Import(path string) (*types.Package, error) {
	if c.sees(path) {
		return c.Known.Import(path)
	}
	name := "unknown"
	if match := usualName.FindStringSubmatch(path); match != nil {
		name = match[1]
	}
	return types.NewPackage(path, name), errors.New("unseen")
}

func (c *checker) checkImports() {
	for _, file := range c.Files {
		for _, spec := range file.Imports {
			path, at := importPath(spec), c.Fset.Position(spec.Path.Pos())
			if c.sees(path) {
				continue
			}
			c.unnamed = c.unnamed || spec.Name == nil
			if c.needsCompiler(path) || path == "C" {
				c.Unchecked = append(c.Unchecked, Problem{at, "unchecked: only a Go toolchain can check the uses of " + path})
			} else {
				c.Problems = append(c.Problems, Problem{at, c.cannotImport(path)})
			}
		}
	}
}

// report keeps an error in the user's code, reworded where that helps.
func (c *checker) report(e types.Error) {
	problem := Problem{c.Fset.Position(e.Pos), e.Msg}
	inGlue := !slices.ContainsFunc(c.Files, func(f *ast.File) bool { return f.FileStart <= e.Pos && e.Pos <= f.FileEnd })
	switch name, undefined := strings.CutPrefix(e.Msg, "undefined: "); {
	case strings.HasPrefix(e.Msg, "could not import") && strings.Contains(e.Msg, "unseen"):
		return
	case inGlue && problem.At.String() == c.process.String():
		problem.Text = "process must be declared as " + processSignature
	case inGlue && problem.At.String() == c.initVars.String():
		problem.Text = "initVars must be declared as " + initVarsSignature
	case strings.HasPrefix(e.Msg, "\t") && len(c.Problems) > 0: // it goes on from the one before
		c.Problems[len(c.Problems)-1].Text += fmt.Sprintf("\n\t%v: %s", problem.At, e.Msg[1:])
		return
	case undefined && c.leftOut[name] != "":
		problem.Text += "; " + c.leftOut[name]
	case undefined:
		member := c.selectedFrom(e.Pos)
		if member == "" {
			break
		}
		var paths []string
		for _, path := range c.Known.Offering(name, member) {
			paths = append(paths, strconv.Quote(path))
		}
		if len(paths) > 0 {
			problem.Text += "; add " + strings.Join(paths, " or ") + " to the imports"
		} else if c.unnamed {
			return
		}
	}
	c.Problems = append(c.Problems, problem)
}

// selectedFrom gives the name after the dot that follows the identifier at pos, or "".
func (c *checker) selectedFrom(pos token.Pos) string {
	for _, file := range c.Files {
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && selector.Pos() == pos {
				if _, direct := selector.X.(*ast.Ident); direct {
					return selector.Sel.Name
				}
			}
		}
	}
	return ""
}
