package interpreter

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
)

func (s *scan) newerLanguage(n ast.Node) bool {
	if loop, ok := n.(*ast.RangeStmt); ok {
		return s.hasKind(loop.X, types.IsInteger) || is[*types.Signature](s.underlying(loop.X))
	}
	name := s.builtin(n)
	return name == "min" || name == "max" || name == "clear" || name == "new" && !s.Info.Types[n.(*ast.CallExpr).Args[0]].IsType()
}

// generic lets through a call of one of supportedGenerics on plain elements.
func (s *scan) generic(n ast.Node) bool {
	switch n := n.(type) {
	case *ast.FuncType:
		return n.TypeParams != nil
	case *ast.TypeSpec:
		return n.TypeParams != nil
	case *ast.SelectorExpr:
		instance, ok := s.Info.Instances[n.Sel]
		return ok && (!s.isCalled(n) || s.hasPart(instance.TypeArgs.At(0), is[*types.Named]))
	}
	return false
}

// parallelAssignment: a call, literal or receive writes straight to its
// destination, and the rest of the statement is then skipped.
func (s *scan) parallelAssignment(n ast.Node) bool {
	left, right := sides(n)
	if len(left) < 2 || len(right) == 0 || s.isConstantDeclaration(n) {
		return false
	}
	if len(right) == 1 {
		return slices.ContainsFunc(left, s.isMapEntry)
	}
	for i, value := range right {
		value = ast.Unparen(value)
		v := s.variable(left[i])
		inPlace := is[*ast.CompositeLit](value) || isUnary(value, token.ARROW)
		if !isPlainAssignment(n) {
			if inPlace || v != nil && s.declaration(v) != n {
				return true
			}
			continue
		}
		if (inPlace || is[*ast.CallExpr](value)) && !s.isMapEntry(left[i]) || s.isNil(value) || s.isInterface(value) || s.isInterface(left[i]) {
			return true
		}
		if v != nil && slices.ContainsFunc(left, func(e ast.Expr) bool { return s.isMapEntry(e) && s.mentions(e, v) }) {
			return true
		}
	}
	return false
}

func (s *scan) isConstantDeclaration(n ast.Node) bool {
	declaration, ok := s.parents[n].(*ast.GenDecl)
	return ok && declaration.Tok == token.CONST
}

// namedResults: a return fills the results one by one, and a function's results
// are the caller's slots, which hold whatever they did before.
func (s *scan) namedResults(n ast.Node) bool {
	if ret, ok := n.(*ast.ReturnStmt); ok && len(ret.Results) > 1 {
		for i, result := range slices.Collect(s.signature(n).Results().Variables()) {
			if s.variable(ret.Results[i]) != result && slices.ContainsFunc(ret.Results, func(other ast.Expr) bool {
				return other != ret.Results[i] && s.mentions(other, result)
			}) {
				return true
			}
		}
	}
	fn := s.callee(n)
	if fn == nil || fn.Signature().Recv() != nil || s.declaration(fn) == nil {
		return false
	}
	results := slices.Collect(fn.Signature().Results().Variables())
	reads := slices.ContainsFunc(results, func(v *types.Var) bool { return len(s.uses[v]) > 0 }) ||
		len(results) > 0 && contains(s.declaration(fn), func(m ast.Node) bool {
			if deferred, ok := m.(*ast.DeferStmt); ok {
				return s.library(deferred.Call) == "" && s.builtin(deferred.Call) == "" // it may recover, and return the slots as they are
			}
			ret, ok := m.(*ast.ReturnStmt)
			return ok && ret.Results == nil && s.signature(m) == fn.Signature()
		})
	return reads && (s.repeats(n) || is[*ast.ReturnStmt](s.parent(n)) || len(results) == 1 && isPlainAssignment(s.parent(n)))
}

// unnamedParameter: it gets no slot, so its argument lands in another's.
func (s *scan) unnamedParameter(n ast.Node) bool {
	signature, ok := n.(*ast.FuncType)
	return ok && isFunction(s.parents[n]) && signature.Params.NumFields() > 0 && signature.Params.List[0].Names == nil
}

func (s *scan) builtinResult(n ast.Node) bool {
	ret, ok := s.parents[n].(*ast.ReturnStmt)
	return ok && ret.Results[0] != n && s.builtin(n) != ""
}

// operatorIntoInterface: only some operators know how to write to an interface.
func (s *scan) operatorIntoInterface(n ast.Node) bool {
	returned := is[*ast.ReturnStmt](s.parent(n))
	if !returned && !isPlainAssignment(s.parent(n)) {
		return false
	}
	switch e := n.(type) {
	case *ast.UnaryExpr:
		if e.Op == token.AND {
			return false
		}
	case *ast.BinaryExpr:
		if slices.Contains([]token.Token{token.ADD, token.SUB, token.MUL, token.QUO}, e.Op) || !returned && s.hasKind(e, types.IsBoolean) {
			return false
		}
	default:
		return false
	}
	return !s.isConstant(n.(ast.Expr)) && slices.ContainsFunc(s.conversions(n), func(c conversion) bool { return types.IsInterface(c.to) })
}

// spreadSlice: yaegi tells f(x) from f(x...) by the type of x.
func (s *scan) spreadSlice(n ast.Node) bool {
	call, ok := s.parent(n).(*ast.CallExpr)
	if !ok || !s.isVariadicArgument(n) || s.library(call) != "" {
		return false
	}
	var element types.Type
	switch t := s.underlying(n.(ast.Expr)).(type) {
	case *types.Slice:
		element = t.Elem()
	case *types.Array:
		element = t.Elem()
	}
	return element != nil && slices.ContainsFunc(s.conversions(n), func(c conversion) bool { return types.Identical(c.to, element) })
}

// nilVariadic: only a plain function is given nil for no arguments.
func (s *scan) nilVariadic(n ast.Node) bool {
	test, ok := n.(*ast.BinaryExpr)
	if !ok || !s.isNil(test.Y) || s.variable(test.X) == nil {
		return false
	}
	parameter, ok := s.declaration(s.variable(test.X)).(*ast.Field)
	return ok && is[*ast.Ellipsis](parameter.Type) && (is[*ast.FuncLit](s.enclosing(parameter, isFunction)) || s.signature(parameter).Recv() != nil)
}

// constantDivision: yaegi gives the operands the type of the expression around them.
func (s *scan) constantDivision(n ast.Node) bool {
	e, ok := n.(*ast.BinaryExpr)
	if !ok || e.Op != token.QUO || !s.isConstant(e) {
		return false
	}
	x, y := s.Info.Types[e.X].Value, s.Info.Types[e.Y].Value
	return x.Kind() == constant.Int && y.Kind() == constant.Int && constant.Sign(constant.BinaryOp(x, token.REM, y)) != 0
}

// misreadConstant: in a few places an untyped constant keeps its default type,
// and a constant declared by a comparison is always false.
func (s *scan) misreadConstant(n ast.Node) bool {
	e, ok := n.(ast.Expr)
	if !ok || !s.isConstant(e) {
		return false
	}
	switch p := s.parent(n).(type) {
	case *ast.BinaryExpr:
		conversion, _ := s.parent(p).(*ast.CallExpr)
		ok = p.X == e && (p.Op == token.SHL || p.Op == token.SHR) && !s.isConstant(p) && (conversion == nil || !s.Info.Types[conversion.Fun].IsType())
	case *ast.ValueSpec:
		return s.isConstantDeclaration(p) && is[*ast.BinaryExpr](e) && s.hasKind(e, types.IsBoolean)
	case *ast.CaseClause:
		literal, _ := e.(*ast.BasicLit)
		wide := slices.Contains([]string{"int", "int64", "uint", "uint64"}, s.underlying(e).String())
		return s.hasKind(e, types.IsFloat) || wide && literal != nil && literal.Kind == token.CHAR
	case *ast.SendStmt:
		ok = is[*ast.CommClause](s.parents[p])
	case *ast.CallExpr:
		ok = s.builtin(p) == "delete" || s.library(p) == "slices"
	default:
		return false
	}
	typed := contains(e, func(m ast.Node) bool {
		id, _ := m.(*ast.Ident)
		object := s.Info.Uses[id]
		return object != nil && object.Type() == s.Info.TypeOf(e)
	})
	return ok && !typed && !slices.Contains([]string{"int", "string", "bool"}, s.Info.TypeOf(e).String())
}

// functionValue lets through a method that is handed straight to a borrower.
func (s *scan) functionValue(n ast.Node) bool {
	if id, ok := n.(*ast.Ident); ok {
		fn, ok := s.Info.Uses[id].(*types.Func)
		p := s.parent(n)
		return ok && fn.Pkg() == s.Package && (s.builtin(p) == "append" || is[*ast.ReturnStmt](p))
	}
	selector, _ := n.(*ast.SelectorExpr)
	method := s.Info.Selections[selector]
	if method == nil || method.Kind() == types.FieldVal {
		return false
	}
	return method.Kind() == types.MethodExpr || !s.isCalled(n) && !s.isBorrowed(n)
}
