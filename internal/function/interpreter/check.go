package interpreter

import (
	"fmt"
	"go/ast"
	"go/token"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/traefik/yaegi/interp"

	"github.com/foz-stream/foz/internal/function"
)

// Check reports the program's [Problems]. It runs none of the code.
func Check(program *function.Program) error { return program.Report(Problems(program.Check())...) }

// Problems gives a program's type errors, or else what the interpreter lacks for
// it, or else what it would get wrong.
func Problems(checked *function.Checked) []function.Problem {
	if len(checked.Problems) > 0 {
		return checked.Problems
	}
	// The rules need every type, so they wait until the imports are known.
	s := newScan(checked)
	for _, pass := range []func(){s.checkImports, s.checkSymbols, s.applyRules} {
		if pass(); len(s.problems) > 0 {
			break
		}
	}
	return s.problems
}

// WithNoToolchain rewords [Problems] for a user who can't simply choose the other engine.
func WithNoToolchain(problems []function.Problem) []function.Problem {
	for i, p := range problems {
		problems[i].Text = strings.Replace(p.Text, "use engine: compiled", "install Go to compile it", 1)
	}
	return problems
}

func (s *scan) refuse(at token.Pos, format string, args ...any) {
	problem := function.Problem{At: s.Fset.Position(at), Text: "the interpreter " + fmt.Sprintf(format, args...)}
	if !slices.ContainsFunc(s.problems, func(p function.Problem) bool {
		return p.Text == problem.Text && p.At.Filename == problem.At.Filename && p.At.Line == problem.At.Line
	}) {
		s.problems = append(s.problems, problem)
	}
}

func (s *scan) checkImports() {
	for _, file := range s.Files {
		for _, spec := range file.Imports {
			importPath, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
			known := slices.ContainsFunc(native, func(table interp.Exports) bool { return table[tableKey(importPath)] != nil })
			switch {
			case !known || importPath == "embed" || importPath == "syscall": // their tables are all but empty
				s.refuse(spec.Path.Pos(), "has no package %s; use engine: compiled", importPath)
			case slices.ContainsFunc(s.Unchecked, func(p function.Problem) bool { return p.At == s.Fset.Position(spec.Path.Pos()) }):
				s.refuse(spec.Path.Pos(), "has no package %s at the version that go.mod asks for; use engine: compiled", importPath)
			}
		}
	}
}

// tableKey is how yaegi's tables name a package.
func tableKey(importPath string) string {
	return importPath + "/" + path.Base(strings.TrimSuffix(importPath, "/v2"))
}

// supportedGenerics are the library's generic functions that yaegi can instantiate.
var supportedGenerics = []string{"slices.Contains", "slices.Index"}

func (s *scan) checkSymbols() {
	for _, node := range s.nodes {
		id, _ := node.(*ast.Ident)
		object := s.Info.Uses[id]
		if object == nil || object.Pkg() == nil || object.Pkg() == s.Package || object.Parent() != object.Pkg().Scope() {
			continue
		}
		name, key := object.Pkg().Path()+"."+object.Name(), tableKey(object.Pkg().Path())
		if _, generic := s.Info.Instances[id]; generic {
			if !slices.Contains(supportedGenerics, name) {
				s.refuse(id.Pos(), "has no %s, which is generic; write it out, or use engine: compiled", name)
			}
		} else if !slices.ContainsFunc(native, func(table interp.Exports) bool { return table[key][object.Name()].IsValid() }) {
			s.refuse(id.Pos(), "has no %s, as its library is Go 1.22's; use engine: compiled", name)
		}
	}
}

func (s *scan) applyRules() {
	for _, node := range s.nodes {
		for _, rule := range Rules {
			if rule.matches(s, node) {
				s.refuse(node.Pos(), "can't run %s: %s", rule.What, rule.Why)
			}
		}
	}
}
