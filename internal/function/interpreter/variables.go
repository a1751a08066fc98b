package interpreter

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// staleCommaOK: a failed lookup or assertion leaves its variable as it was.
func (s *scan) staleCommaOK(n ast.Node) bool {
	left, right := sides(n)
	if !isCommaOK(n) || isUnary(ast.Unparen(right[0]), token.ARROW) || isBlank(left[0]) {
		return false
	}
	v, ok := s.variable(left[0]), s.variable(left[1])
	if v == nil || s.declaration(v) != n {
		return true
	}
	if !s.repeats(n) {
		return false
	}
	guard := s.guardOf(n, ok)
	return guard == nil || slices.ContainsFunc(s.uses[v], func(use *ast.Ident) bool { return !s.isGuarded(use, guard, ok) })
}

func isCommaOK(n ast.Node) bool {
	left, right := sides(n)
	return len(left) == 2 && len(right) == 1 && !is[*ast.CallExpr](ast.Unparen(right[0]))
}

// guardOf finds the if that is first to look at ok after the statement that sets it.
func (s *scan) guardOf(statement ast.Node, ok *types.Var) *ast.IfStmt {
	for _, use := range s.uses[ok] {
		if use.Pos() > statement.End() {
			guard, _ := s.enclosing(use, is[ast.Stmt]).(*ast.IfStmt)
			if guard != nil && (guard.Init == statement || s.parents[guard] == s.parents[statement]) {
				return guard
			}
			break
		}
	}
	return nil
}

// isGuarded reports whether use is reached only if ok was true, or after the variable was set anew.
func (s *scan) isGuarded(use *ast.Ident, guard *ast.IfStmt, ok *types.Var) bool {
	overwrites := func(statement ast.Stmt) bool {
		left, right := sides(statement)
		return isPlainAssignment(statement) && len(right) == 1 && len(left) == 1 && s.variable(left[0]) == s.variable(use) &&
			!s.mentions(right[0], s.variable(use))
	}
	if use.Pos() > guard.End() {
		return s.proves(guard.Cond, false, ok) && slices.ContainsFunc(guard.Body.List, func(statement ast.Stmt) bool {
			return is[*ast.ReturnStmt](statement) || is[*ast.BranchStmt](statement) || overwrites(statement)
		})
	}
	for child := ast.Node(use); child != guard && within(child, guard); child = s.parents[child] {
		switch p := s.parents[child].(type) {
		case *ast.BlockStmt:
			if slices.ContainsFunc(p.List, func(earlier ast.Stmt) bool { return earlier.Pos() <= child.Pos() && overwrites(earlier) }) {
				return true
			}
		case *ast.IfStmt:
			if child.Pos() > p.Cond.End() && s.proves(p.Cond, child == p.Body, ok) {
				return true
			}
		case *ast.BinaryExpr:
			if child == p.Y && isLogical(p) && s.proves(p.X, p.Op == token.LAND, ok) {
				return true
			}
		}
	}
	return false
}

// proves reports whether ok must be true if the condition has that outcome.
func (s *scan) proves(condition ast.Expr, outcome bool, ok *types.Var) bool {
	switch c := ast.Unparen(condition).(type) {
	case *ast.UnaryExpr:
		return c.Op == token.NOT && s.proves(c.X, !outcome, ok)
	case *ast.BinaryExpr:
		return isLogical(c) && outcome == (c.Op == token.LAND) && (s.proves(c.X, outcome, ok) || s.proves(c.Y, outcome, ok))
	}
	return outcome && s.variable(condition) == ok
}

func (s *scan) mentions(n ast.Node, v *types.Var) bool {
	return slices.ContainsFunc(s.uses[v], func(use *ast.Ident) bool { return within(use, n) })
}

func (s *scan) sharedByIterations(n ast.Node) bool {
	if pointer, ok := n.(*ast.UnaryExpr); ok {
		return pointer.Op == token.AND && s.isBuiltInPlace(pointer.X) && s.repeats(n)
	}
	id, _ := n.(*ast.Ident)
	v, ok := s.Info.Uses[id].(*types.Var)
	return ok && s.isReused(v) && s.escapes(id)
}

// isReused reports whether yaegi keeps one v where Go makes one for each iteration.
func (s *scan) isReused(v *types.Var) bool {
	declaration := s.declaration(v)
	_, right := sides(declaration)
	reused := isCommaOK(declaration) || slices.ContainsFunc(right, s.isBuiltInPlace)
	switch p := s.parents[declaration].(type) {
	case *ast.ForStmt:
		return true
	case *ast.TypeSwitchStmt:
		reused = reused || p.Assign == declaration
	case *ast.CommClause:
		reused = reused || p.Comm == declaration
	}
	return is[*ast.RangeStmt](declaration) || reused && s.repeats(declaration)
}

func (s *scan) isBuiltInPlace(e ast.Expr) bool {
	return is[*ast.CompositeLit](e) && !is[*types.Struct](s.underlying(e))
}

// escapes reports whether this use makes a pointer to the variable, or a closure
// over it, that may outlive the statement.
func (s *scan) escapes(use *ast.Ident) bool {
	if pointer := s.addressOf(use); pointer != nil && !s.isBorrowed(pointer) {
		return true
	}
	declared := s.Info.Uses[use].Pos()
	if s.Info.Uses[use].Parent() == s.Package.Scope() {
		return false
	}
	for fn := s.enclosing(use, is[*ast.FuncLit]); fn != nil && declared < fn.Pos(); fn = s.enclosing(fn, is[*ast.FuncLit]) {
		if !s.isBorrowed(fn) {
			return true
		}
	}
	return false
}

// storage widens a use of a variable to the field or array element that is selected from it.
func (s *scan) storage(use *ast.Ident) ast.Expr {
	for e := ast.Expr(use); ; e = s.parents[e].(ast.Expr) {
		switch p := s.parents[e].(type) {
		case *ast.ParenExpr:
			continue
		case *ast.SelectorExpr:
			if field := s.Info.Selections[p]; field != nil && field.Kind() == types.FieldVal && !field.Indirect() {
				continue
			}
		case *ast.IndexExpr:
			if p.X == e && is[*types.Array](s.underlying(e)) {
				continue
			}
		}
		return e
	}
}

// addressOf finds the &, slice or pointer method that points into the variable at this use, or nil.
func (s *scan) addressOf(use *ast.Ident) ast.Node {
	e := s.storage(use)
	switch p := s.parents[e].(type) {
	case *ast.UnaryExpr:
		if p.Op == token.AND {
			return p
		}
	case *ast.SliceExpr:
		if is[*types.Array](s.underlying(e)) {
			return p
		}
	case *ast.SelectorExpr:
		if method, ok := s.Info.Uses[p.Sel].(*types.Func); ok && !is[*types.Pointer](s.underlying(e)) && is[*types.Pointer](method.Signature().Recv().Type()) {
			return p
		}
	}
	return nil
}

// borrowers are the packages whose functions keep no argument once they return.
var borrowers = []string{"base64", "binary", "errors", "fmt", "gjson", "hex", "json", "regexp", "sort", "strings"}

// isBorrowed reports whether a pointer or closure is plainly done with when its statement is.
func (s *scan) isBorrowed(n ast.Node) bool {
	if left, _ := sides(s.parent(n)); len(left) == 1 && is[*ast.FuncLit](n) {
		v := s.variable(left[0])
		return v != nil && s.declaration(v) == s.parent(n) && !slices.ContainsFunc(s.uses[v], func(use *ast.Ident) bool {
			return !s.isBorrowed(use) || s.enclosing(use, isFunction) != s.enclosing(n, isFunction)
		})
	}
	call, ok := s.parent(n).(*ast.CallExpr)
	if !ok || is[*ast.GoStmt](s.parents[call]) || is[*ast.DeferStmt](s.parents[call]) {
		return false
	}
	return s.isCalled(n) && !is[*ast.SelectorExpr](n) || slices.Contains(borrowers, s.library(call))
}

// isWritten reports whether this use assigns to the variable or a part of it.
func (s *scan) isWritten(use *ast.Ident) bool {
	e := s.storage(use)
	left, _ := sides(s.parents[e])
	return slices.Contains(left, e) || is[*ast.IncDecStmt](s.parents[e])
}

func (s *scan) mayChange(v *types.Var) bool {
	return slices.ContainsFunc(s.uses[v], func(use *ast.Ident) bool { return s.isWritten(use) || s.addressOf(use) != nil })
}

// replacedVariable: `v = T{…}` gives v new storage instead of filling the old.
func (s *scan) replacedVariable(n ast.Node) bool {
	left, right := sides(n)
	if len(right) != 1 || !is[*ast.CompositeLit](right[0]) || !is[*types.Struct](s.underlying(right[0])) || s.variable(left[0]) == nil {
		return false
	}
	v := s.variable(left[0])
	if types.IsInterface(v.Type()) {
		return !s.isOwn(s.Info.TypeOf(right[0])) // the new storage has the literal's type
	}
	return isPlainAssignment(n) && (v.Kind() == types.ResultVar || slices.ContainsFunc(s.uses[v], func(use *ast.Ident) bool {
		return s.escapes(use) || v.Kind() != types.PackageVar && s.enclosing(use, isFunction) != s.enclosing(s.names[v.Pos()], isFunction)
	}))
}

// misorderedGlobal: yaegi orders package variables only by those that an initialiser names itself.
func (s *scan) misorderedGlobal(n ast.Node) bool {
	left, right := sides(n)
	if len(right) == 0 || s.enclosing(n, isFunction) != nil {
		return false
	}
	seen := map[types.Object]bool{}
	var reachesVariable func(code ast.Node) bool
	reachesVariable = func(code ast.Node) bool {
		return code != nil && contains(code, func(m ast.Node) bool {
			id, _ := m.(*ast.Ident)
			switch object := s.Info.Uses[id].(type) {
			case *types.Func:
				first := !seen[object]
				seen[object] = true
				return first && reachesVariable(s.declaration(object))
			case *types.Var:
				_, value := sides(s.declaration(object))
				return code != n && object.Kind() == types.PackageVar && value != nil
			}
			return false
		})
	}
	// A table of functions runs none of them yet.
	calls := contains(n, func(m ast.Node) bool {
		call, ok := m.(*ast.CallExpr)
		return ok && !s.Info.Types[call.Fun].IsType() && s.enclosing(m, isFunction) == nil
	})
	return len(left) > len(right) || calls && reachesVariable(n)
}
