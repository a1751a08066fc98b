package interpreter

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"unicode/utf8"
)

func (s *scan) miscountedLoop(n ast.Node) bool {
	switch loop := n.(type) {
	case *ast.ForStmt:
		return loop.Init != nil && loop.Cond == nil && loop.Post == nil
	case *ast.RangeStmt:
		counts := !is[*types.Map](s.underlying(loop.X)) && !is[*types.Chan](s.underlying(loop.X))
		return loop.Tok == token.ASSIGN || is[*types.Pointer](s.underlying(loop.X)) || counts && s.mayChange(s.variable(loop.Key))
	}
	return false
}

// stringOffset: the index counts runes if the range has no value, and else takes
// an invalid byte for three. Whether it is zero is right either way.
func (s *scan) stringOffset(n ast.Node) bool {
	loop, ok := n.(*ast.RangeStmt)
	if !ok || !s.hasKind(loop.X, types.IsString) {
		return false
	}
	if text := s.Info.Types[loop.X].Value; text != nil && loop.Value != nil && utf8.ValidString(constant.StringVal(text)) {
		return false
	}
	return slices.ContainsFunc(s.uses[s.variable(loop.Key)], func(use *ast.Ident) bool {
		test, ok := s.parent(use).(*ast.BinaryExpr)
		return !ok || !s.hasKind(test, types.IsBoolean) || !s.isConstant(test.Y) || constant.Sign(s.Info.Types[test.Y].Value) != 0
	})
}

func isLogical(e *ast.BinaryExpr) bool { return e.Op == token.LAND || e.Op == token.LOR }

// misreadCondition: an assertion or conversion never branches, and *p and <-ch
// don't leave a false for && and || to read.
func (s *scan) misreadCondition(n ast.Node) bool {
	e, ok := n.(ast.Expr)
	if !ok || !s.hasKind(e, types.IsBoolean) || s.isConstant(e) {
		return false
	}
	if test, ok := e.(*ast.BinaryExpr); ok {
		return test.Op == token.NEQ && s.isNil(test.X)
	}
	call, _ := e.(*ast.CallExpr)
	neverBranches := is[*ast.TypeAssertExpr](e) || call != nil && s.Info.Types[call.Fun].IsType()
	switch p := s.parent(n).(type) {
	case *ast.IfStmt, *ast.ForStmt, *ast.CaseClause:
		return neverBranches
	case *ast.BinaryExpr:
		return isLogical(p) && within(e, p.X) && (neverBranches || is[*ast.StarExpr](e) || isUnary(e, token.ARROW))
	}
	return false
}

// misreadSwitch: default changes places with the last case, only a case's first
// expression is computed, and the tag is not if there is an init.
func (s *scan) misreadSwitch(n ast.Node) bool {
	clause, ok := n.(*ast.CaseClause)
	if !ok {
		statement, ok := n.(*ast.SwitchStmt)
		return ok && statement.Init != nil && (statement.Body.List == nil || statement.Tag != nil && !s.isSimple(statement.Tag))
	}
	body := s.parents[n].(*ast.BlockStmt)
	if clause.List == nil {
		return body.List[len(body.List)-1] != n
	}
	statement, ok := s.parents[body].(*ast.SwitchStmt)
	if !ok { // for nil in a list, the variable keeps its last value
		return len(clause.List) > 1 && slices.ContainsFunc(clause.List, s.isNil) && is[*ast.AssignStmt](s.parents[body].(*ast.TypeSwitchStmt).Assign)
	}
	if statement.Tag == nil {
		return len(clause.List) > 1
	}
	return slices.ContainsFunc(clause.List, func(e ast.Expr) bool {
		return e != clause.List[0] && !s.isSimple(e) || !s.isNil(e) && s.isInterface(e) != s.isInterface(statement.Tag)
	})
}

func (s *scan) misreadChannel(n ast.Node) bool {
	switch n := n.(type) {
	case *ast.BranchStmt:
		return n.Tok == token.BREAK && n.Label == nil && is[*ast.CommClause](s.enclosing(n, func(m any) bool {
			return isLoop(m) || is[*ast.CaseClause](m) || is[*ast.CommClause](m)
		}))
	case *ast.CommClause:
		if send, ok := n.Comm.(*ast.SendStmt); ok {
			return !s.isSimple(send.Value)
		}
		left, right := sides(n.Comm)
		return left != nil && (isPlainAssignment(n.Comm) || n.Body == nil ||
			len(left) == 2 && !s.isSimple(ast.Unparen(right[0]).(*ast.UnaryExpr).X))
	case *ast.UnaryExpr:
		// A receive replaces its destination's slot with a value that can't be set.
		p := s.parent(n)
		left, _ := sides(p)
		return n.Op == token.ARROW && (is[*ast.ReturnStmt](p) || len(left) == 1 && !isBlank(left[0]) && (isPlainAssignment(p) || s.mayChange(s.variable(left[0]))))
	}
	return false
}

// lateCall: defer, and go for a method or the library, read their operands when the call runs.
func (s *scan) lateCall(n ast.Node) bool {
	switch n := n.(type) {
	case *ast.GoStmt:
		// A closure that ends resets its literal's slot, which the next iteration may be about to read.
		return s.repeats(n) && !is[*ast.Ident](n.Call.Fun) || is[*ast.SelectorExpr](n.Call.Fun) && s.operandChanges(n)
	case *ast.DeferStmt:
		// Deferred calls run under a lock that the function's other closures take,
		// and a panic in one skips the rest.
		return s.repeats(n) || n.Call.Ellipsis.IsValid() || s.operandChanges(n) || contains(n, func(m ast.Node) bool {
			v := s.variable(m)
			return s.everHolds(v, func(e ast.Expr) bool { return is[*ast.FuncLit](e) && !within(e, n) && v.Kind() != types.PackageVar }) ||
				s.builtin(m) == "panic" && contains(s.enclosing(n, isFunction), func(other ast.Node) bool { return other != n && is[*ast.DeferStmt](other) })
		})
	}
	return false
}

// operandChanges reports whether a variable that the statement reads may be assigned before the call.
func (s *scan) operandChanges(statement ast.Node) bool {
	fn := s.enclosing(statement, isFunction)
	return contains(statement, func(m ast.Node) bool {
		id, ok := m.(*ast.Ident)
		if !ok || s.variable(id) == nil || s.enclosing(id, isFunction) != fn || s.addressOf(id) != nil {
			return false
		}
		anyTime := s.variable(id).Kind() == types.PackageVar && !is[*ast.SelectorExpr](s.parent(id))
		return slices.ContainsFunc(s.uses[s.variable(id)], func(use *ast.Ident) bool {
			return s.isWritten(use) && (anyTime || use.Pos() > statement.End() && within(use, fn))
		})
	})
}
