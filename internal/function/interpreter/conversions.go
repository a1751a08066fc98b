package interpreter

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// conversion is a value on its way to a place of some type.
type conversion struct{ from, to types.Type }

// conversions has one item for each of n's values that has a destination.
func (s *scan) conversions(n ast.Node) (all []conversion) {
	e, ok := n.(ast.Expr)
	if !ok || is[*ast.ParenExpr](n) || !s.Info.Types[e].IsValue() || s.isNil(e) {
		return nil
	}
	values := []types.Type{s.Info.TypeOf(e)}
	if tuple, ok := values[0].(*types.Tuple); ok {
		values = nil
		for v := range tuple.Variables() {
			values = append(values, v.Type())
		}
	}
	for i, from := range values {
		if to := s.destination(s.withParens(e).(ast.Expr), i); to != nil {
			all = append(all, conversion{from, to})
		}
	}
	return all
}

// destination is the type that the nth value of e is assigned to or compared with, or nil.
func (s *scan) destination(e ast.Expr, nth int) types.Type {
	switch p := s.parents[e].(type) {
	case *ast.AssignStmt, *ast.ValueSpec:
		if left, right := sides(p); slices.Contains(right, e) && !isBlank(left[slices.Index(right, e)+nth]) {
			return s.Info.TypeOf(left[slices.Index(right, e)+nth])
		}
	case *ast.ReturnStmt:
		return s.signature(p).Results().At(slices.Index(p.Results, e) + nth).Type()
	case *ast.CallExpr:
		if i := slices.Index(p.Args, e); i >= 0 {
			return s.parameter(p, i+nth)
		}
	case *ast.CompositeLit:
		if fields, ok := s.literalType(p).(*types.Struct); ok {
			return fields.Field(slices.Index(p.Elts, e)).Type()
		}
		return elementOf(s.literalType(p))
	case *ast.KeyValueExpr:
		switch t := s.literalType(s.parents[p].(*ast.CompositeLit)); {
		case is[*types.Struct](t):
			return s.Info.TypeOf(p.Key)
		case e == p.Value:
			return elementOf(t)
		case is[*types.Map](t):
			return t.(*types.Map).Key()
		}
	case *ast.IndexExpr:
		if m, ok := s.underlying(p.X).(*types.Map); ok && e == p.Index {
			return m.Key()
		}
	case *ast.SendStmt:
		if e == p.Value {
			return elementOf(s.underlying(p.Chan))
		}
	case *ast.BinaryExpr:
		if e == p.X {
			return s.Info.TypeOf(p.Y)
		}
		return s.Info.TypeOf(p.X)
	}
	return nil
}

func (s *scan) parameter(call *ast.CallExpr, i int) types.Type {
	signature, ok := s.underlying(call.Fun).(*types.Signature)
	if !ok || s.Info.Types[call.Fun].IsType() {
		return s.Info.TypeOf(call)
	}
	last := signature.Params().Len() - 1
	if signature.Variadic() && i >= last && call.Ellipsis == token.NoPos {
		return elementOf(signature.Params().At(last).Type().Underlying())
	}
	return signature.Params().At(min(i, last)).Type()
}

// isVariadicArgument reports whether n is one element of a call's variadic parameter.
func (s *scan) isVariadicArgument(n ast.Node) bool {
	call, ok := s.parent(n).(*ast.CallExpr)
	if !ok {
		return false
	}
	signature, ok := s.underlying(call.Fun).(*types.Signature)
	return ok && signature.Variadic() && call.Ellipsis == token.NoPos &&
		slices.Index(call.Args, s.withParens(n).(ast.Expr)) >= signature.Params().Len()-1
}

// literalType skips the pointer of an elided &T.
func (s *scan) literalType(literal *ast.CompositeLit) types.Type {
	return pointee(s.Info.TypeOf(literal)).Underlying()
}

func pointee(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

func elementOf(t types.Type) types.Type {
	if container, ok := t.(interface{ Elem() types.Type }); ok {
		return container.Elem()
	}
	return nil
}

// isOwn reports whether the function declares t.
func (s *scan) isOwn(t any) bool {
	if alias, ok := t.(*types.Alias); ok {
		t = types.Unalias(alias)
	}
	named, ok := t.(*types.Named)
	return ok && named.Obj().Pkg() == s.Package
}

// hasPart reports whether t, or a type at any depth in it, passes the test. It
// doesn't look into the library's types, which are compiled.
func (s *scan) hasPart(t types.Type, test func(any) bool) bool {
	seen := map[types.Type]bool{}
	var visit func(types.Type) bool
	visit = func(t types.Type) bool {
		if t = types.Unalias(t); t == nil || seen[t] {
			return false
		}
		if seen[t] = true; test(t) {
			return true
		}
		switch t := t.(type) {
		case *types.Named:
			return s.isOwn(t) && visit(t.Underlying())
		case *types.Struct:
			return slices.ContainsFunc(slices.Collect(t.Fields()), func(field *types.Var) bool { return visit(field.Type()) })
		case *types.Map:
			return visit(t.Key()) || visit(t.Elem())
		}
		return visit(elementOf(t))
	}
	return visit(t)
}
