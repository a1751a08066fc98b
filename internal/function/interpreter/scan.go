package interpreter

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/foz-stream/foz/internal/function"
)

// scan is a checked program, indexed for the questions that rules ask.
type scan struct {
	*function.Checked
	nodes   []ast.Node // in the order of the source
	parents map[ast.Node]ast.Node
	uses    map[types.Object][]*ast.Ident
	// names finds a declaration by position, as a type switch's variable is not in Defs.
	names map[token.Pos]*ast.Ident
	// asserted lists the types in assertions and type switches.
	asserted []ast.Expr
	// readsTypeNames is set if some code would show a type's name or call its methods by name.
	readsTypeNames bool
	problems       []function.Problem
}

func newScan(checked *function.Checked) *scan {
	s := &scan{Checked: checked, parents: map[ast.Node]ast.Node{}, uses: map[types.Object][]*ast.Ident{}, names: map[token.Pos]*ast.Ident{}}
	for _, file := range s.Files {
		ast.PreorderStack(file, nil, func(n ast.Node, stack []ast.Node) bool {
			s.nodes = append(s.nodes, n)
			if len(stack) > 0 {
				s.parents[n] = stack[len(stack)-1]
			}
			if id, ok := n.(*ast.Ident); ok && s.Info.Uses[id] != nil {
				s.uses[s.Info.Uses[id]] = append(s.uses[s.Info.Uses[id]], id)
			} else if ok {
				s.names[id.Pos()] = id
			}
			if s.isAssertedType(n) {
				s.asserted = append(s.asserted, n.(ast.Expr))
			}
			s.readsTypeNames = s.readsTypeNames || asksForTypeName(n)
			return true
		})
	}
	return s
}

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func within(inner, outer ast.Node) bool {
	return outer != nil && outer.Pos() <= inner.Pos() && inner.End() <= outer.End()
}

// contains reports whether any node at or below root passes the test.
func contains(root ast.Node, test func(ast.Node) bool) bool {
	for n := range ast.Preorder(root) {
		if test(n) {
			return true
		}
	}
	return false
}

// parent skips parentheses.
func (s *scan) parent(n ast.Node) ast.Node { return s.parents[s.withParens(n)] }

func (s *scan) withParens(n ast.Node) ast.Node {
	for is[*ast.ParenExpr](s.parents[n]) {
		n = s.parents[n]
	}
	return n
}

// enclosing finds the nearest ancestor that passes the test, or nil.
func (s *scan) enclosing(n ast.Node, test func(any) bool) ast.Node {
	for n = s.parents[n]; n != nil && !test(n); {
		n = s.parents[n]
	}
	return n
}

func isFunction(n any) bool { return is[*ast.FuncDecl](n) || is[*ast.FuncLit](n) }
func isLoop(n any) bool     { return is[*ast.ForStmt](n) || is[*ast.RangeStmt](n) }

// signature is that of the function around n.
func (s *scan) signature(n ast.Node) *types.Signature {
	switch fn := s.enclosing(n, isFunction).(type) {
	case *ast.FuncDecl:
		return s.Info.Defs[fn.Name].Type().(*types.Signature)
	case *ast.FuncLit:
		return s.Info.TypeOf(fn).(*types.Signature)
	}
	return nil
}

// repeats reports whether n may run twice in one call of its function. yaegi
// gives each expression one slot for the whole call.
func (s *scan) repeats(n ast.Node) bool {
	fn := s.enclosing(n, isFunction)
	if fn == nil {
		return false
	}
	for loop := s.enclosing(n, isLoop); loop != nil && within(loop, fn); loop = s.enclosing(loop, isLoop) {
		if over, ok := loop.(*ast.RangeStmt); !ok || !within(n, over.X) {
			return true
		}
	}
	return contains(fn, func(m ast.Node) bool {
		jump, ok := m.(*ast.BranchStmt)
		return ok && jump.Tok == token.GOTO && s.Info.Uses[jump.Label].Pos() < n.Pos() && n.Pos() < jump.Pos()
	})
}

// variable is the variable that n names, or nil.
func (s *scan) variable(n ast.Node) *types.Var {
	e, _ := n.(ast.Expr)
	id, _ := ast.Unparen(e).(*ast.Ident)
	if v, ok := s.Info.ObjectOf(id).(*types.Var); ok && !v.IsField() {
		return v
	}
	return nil
}

// declaration is the statement, spec or parameter that declares an object of the user's.
func (s *scan) declaration(object types.Object) ast.Node {
	if id := s.names[object.Pos()]; id != nil {
		return s.parents[id]
	}
	return nil
}

// sides takes apart an assignment or a var.
func sides(n ast.Node) (left, right []ast.Expr) {
	switch n := n.(type) {
	case *ast.AssignStmt:
		return n.Lhs, n.Rhs
	case *ast.ValueSpec:
		for _, name := range n.Names {
			left = append(left, name)
		}
		return left, n.Values
	}
	return nil, nil
}

// isPlainAssignment tells = from := and +=.
func isPlainAssignment(n ast.Node) bool {
	assign, ok := n.(*ast.AssignStmt)
	return ok && assign.Tok == token.ASSIGN
}

// everHolds reports whether some expression that is assigned to v passes the test.
func (s *scan) everHolds(v *types.Var, test func(ast.Expr) bool) bool {
	return v != nil && slices.ContainsFunc(append([]*ast.Ident{s.names[v.Pos()]}, s.uses[v]...), func(id *ast.Ident) bool {
		left, right := sides(s.parents[id])
		i := slices.Index(left, ast.Expr(id))
		return i >= 0 && len(left) == len(right) && test(ast.Unparen(right[i]))
	})
}

func (s *scan) underlying(e ast.Expr) types.Type {
	if t := s.Info.TypeOf(e); t != nil {
		return t.Underlying()
	}
	return nil
}

func (s *scan) hasKind(e ast.Expr, kind types.BasicInfo) bool {
	basic, ok := s.underlying(e).(*types.Basic)
	return ok && basic.Info()&kind != 0
}

func (s *scan) isInterface(e ast.Expr) bool { return is[*types.Interface](s.underlying(e)) }
func (s *scan) isConstant(e ast.Expr) bool  { return s.Info.Types[e].Value != nil }
func (s *scan) isNil(e ast.Expr) bool       { return s.Info.Types[e].IsNil() }

// isSimple reports whether e needs no code to be run for its value.
func (s *scan) isSimple(e ast.Expr) bool {
	selector, _ := e.(*ast.SelectorExpr)
	return s.isConstant(e) || is[*ast.Ident](e) || selector != nil && s.Info.Selections[selector] == nil
}

func (s *scan) isMapEntry(e ast.Expr) bool {
	index, ok := ast.Unparen(e).(*ast.IndexExpr)
	return ok && is[*types.Map](s.underlying(index.X))
}

func isBlank(e ast.Expr) bool {
	id, ok := e.(*ast.Ident)
	return ok && id.Name == "_"
}

func isUnary(n ast.Node, op token.Token) bool {
	unary, ok := n.(*ast.UnaryExpr)
	return ok && unary.Op == op
}

// builtin is the name of the built-in function that n calls, or "".
func (s *scan) builtin(n ast.Node) string {
	if call, ok := n.(*ast.CallExpr); ok {
		if builtin, ok := typeutil.Callee(s.Info, call).(*types.Builtin); ok {
			return builtin.Name()
		}
	}
	return ""
}

// callee is the function or method that n calls by name, or nil.
func (s *scan) callee(n ast.Node) *types.Func {
	call, ok := n.(*ast.CallExpr)
	if !ok {
		return nil
	}
	fn, _ := typeutil.Callee(s.Info, call).(*types.Func)
	return fn
}

// library is the name of the imported package that n calls into, or "".
func (s *scan) library(n ast.Node) string {
	if fn := s.callee(n); fn != nil && fn.Pkg() != nil && fn.Pkg() != s.Package {
		return fn.Pkg().Name()
	}
	return ""
}

// isCalled reports whether n is the function of a call.
func (s *scan) isCalled(n ast.Node) bool {
	call, ok := s.parent(n).(*ast.CallExpr)
	return ok && within(n, call.Fun)
}
