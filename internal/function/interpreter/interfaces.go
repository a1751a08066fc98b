package interpreter

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// yaegi can't make a type with a name, methods or unexported fields. Compiled code
// sees the function's own types as their bare shape, or as a wrapper around it.

// The methods that compiled code looks for at run time.
var (
	encodingMethod = regexp.MustCompile(`^((Un)?[mM]arshal[A-Z]\w*|Gob(En|De)code|Append(Text|Binary)|IsZero)$`)
	printingMethod = regexp.MustCompile(`^(String|GoString|Error|Format|LogValue|Scan|Value)$`)
	errorMethod    = regexp.MustCompile(`^(Unwrap|Is|As|Format|Timeout|Temporary)$`)
)

var (
	typeNameReader = regexp.MustCompile(`^"(reflect|encoding/(xml|gob)|(text|html)/template)"$|%[-+ 0-9\[\]]*(T|#v)`)
	formatVerb     = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z]`)
)

func asksForTypeName(n ast.Node) bool {
	literal, ok := n.(*ast.BasicLit)
	return ok && typeNameReader.MatchString(literal.Value)
}

// hasMethod reports whether t is the function's own, and it or its pointer has a method of such a name.
func (s *scan) hasMethod(t any, name func(string) bool) bool {
	if !s.isOwn(t) {
		return false
	}
	named := types.Unalias(t.(types.Type)).(*types.Named)
	return slices.ContainsFunc(slices.Collect(named.Methods()), func(method *types.Func) bool { return name(method.Name()) })
}

func hasMethods(t types.Type) bool {
	i, ok := t.Underlying().(*types.Interface)
	return ok && i.NumMethods() > 0
}

// isOwnInterface reports whether yaegi keeps values of type t in a box of its own.
func (s *scan) isOwnInterface(t types.Type) bool {
	return hasMethods(t) && (s.isOwn(t) || !is[*types.Named](types.Unalias(t)))
}

// disguisedValue refuses where a value becomes an any, as from there it may reach anything.
func (s *scan) disguisedValue(n ast.Node) bool {
	return slices.ContainsFunc(s.conversions(n), func(c conversion) bool {
		if !types.IsInterface(c.to) || hasMethods(c.to) {
			return false
		}
		library := s.library(s.parent(n))
		switch {
		case library == "sort" || s.isWrappedForCall(n.(ast.Expr)):
			return false
		case library == "" && (s.hasMethod(pointee(c.from), token.IsIdentifier) || s.passesForAsserted(c.from)):
			return true
		}
		return s.hasPart(c.from, func(part any) bool { return s.looksDifferent(part.(types.Type), library) })
	})
}

// looksDifferent reports whether a library, or any if it is "", would see t itself otherwise than it is.
func (s *scan) looksDifferent(t types.Type, library string) bool {
	if fields, ok := t.(*types.Struct); ok {
		return slices.ContainsFunc(slices.Collect(fields.Fields()), func(field *types.Var) bool { return field.Embedded() || !field.Exported() })
	}
	if !s.isOwn(t) {
		return s.isOwnInterface(t) || s.mayBeOwnError(t) && library != "fmt" && library != "zap"
	}
	// A type defined from one of the library's keeps that one's methods.
	if spec, ok := s.declaration(t.(*types.Named).Obj()).(*ast.TypeSpec); ok && is[*ast.SelectorExpr](spec.Type) {
		return true
	}
	// A context and a sync.Map tell keys apart by their types.
	return s.readsTypeNames && library != "json" || library == "context" || library == "sync" || s.hasMethod(t, func(name string) bool {
		return library != "fmt" && encodingMethod.MatchString(name) || library != "json" && printingMethod.MatchString(name)
	})
}

// passesForAsserted reports whether some assertion would take t for another type.
func (s *scan) passesForAsserted(t types.Type) bool {
	return !types.IsInterface(t) && slices.ContainsFunc(s.asserted, func(e ast.Expr) bool {
		asserted := s.Info.TypeOf(e)
		return s.isOwn(t) && types.Identical(t.Underlying(), asserted) ||
			is[*ast.TypeAssertExpr](s.parents[e]) && types.AssignableTo(t, asserted) && !types.Identical(t, asserted)
	})
}

// mayBeOwnError reports whether t is error, in a function that has an error type of its own.
func (s *scan) mayBeOwnError(t types.Type) bool {
	scope := s.Package.Scope()
	return isError(t) && slices.ContainsFunc(scope.Names(), func(name string) bool {
		return s.hasMethod(scope.Lookup(name).Type(), func(method string) bool { return method == "Error" })
	})
}

func isError(t types.Type) bool { return t == types.Universe.Lookup("error").Type() }

// isWrappedForCall reports whether yaegi passes on the method that the call
// needs, which it does for the very arguments of json.Marshal and of fmt.
func (s *scan) isWrappedForCall(e ast.Expr) bool {
	call, _ := s.parents[e].(*ast.CallExpr)
	if inner, ok := e.(*ast.CallExpr); call == nil || s.callee(call) == nil || ok && !s.Info.Types[inner.Fun].IsType() {
		return false
	}
	t := s.Info.TypeOf(e)
	has := func(name string) bool {
		return types.NewMethodSet(t).Lookup(nil, name) != nil && s.hasMethod(t, func(own string) bool { return own == name })
	}
	switch name := s.callee(call).FullName(); name {
	case "encoding/json.Marshal":
		return has("MarshalJSON")
	case "fmt.Sprintf", "fmt.Errorf", "fmt.Printf":
		format := s.Info.Types[call.Args[0]].Value
		if format == nil || !has("String") || has("Error") || has("Format") {
			return false
		}
		verbs, i := formatVerb.FindAllString(strings.ReplaceAll(constant.StringVal(format), "%%", ""), -1), slices.Index(call.Args, e)
		return len(verbs) == len(call.Args)-1 && slices.Contains([]string{"%v", "%s", "%q"}, verbs[i-1])
	}
	return false
}

// wrappedValue: an interface with methods refers to the slot that the value came
// from, and two of them are never equal.
func (s *scan) wrappedValue(n ast.Node) bool {
	p := s.parent(n)
	return slices.ContainsFunc(s.conversions(n), func(c conversion) bool {
		e := n.(ast.Expr)
		if !hasMethods(c.to) {
			return false
		}
		if s.isOwnInterface(c.to) {
			if test, ok := p.(*ast.BinaryExpr); ok {
				return !s.isNil(test.X) && !s.isNil(test.Y)
			}
			return is[*ast.IndexExpr](p) || !types.Identical(c.from, c.to) && !s.staysPut(e)
		}
		if own := pointee(c.from); !s.isOwn(own) && !is[*types.Struct](types.Unalias(own)) {
			return s.mayBeOwnError(c.from) && s.enclosing(n, isFunction) == nil && s.callee(n) != nil && s.library(n) == ""
		}
		if isError(c.to) && is[*types.Pointer](c.from) && !isUnary(n, token.AND) {
			return true // a nil pointer would make a nil error
		}
		if s.hasMethod(pointee(c.from), errorMethod.MatchString) || !s.staysPut(e) {
			return true
		}
		if v := s.variable(e); is[*ast.ReturnStmt](p) {
			return s.isConstant(e) || v != nil && v.Kind() == types.PackageVar // a sentinel, to be compared
		}
		return !is[*ast.CallExpr](p) || s.isVariadicArgument(n) || s.library(p) == "errors"
	})
}

// staysPut reports whether the slot that holds e's value is never written again.
func (s *scan) staysPut(e ast.Expr) bool {
	returned := is[*ast.ReturnStmt](s.parent(e))
	switch e.(type) {
	case *ast.Ident:
		v := s.variable(e)
		return v == nil || returned && v.Kind() != types.PackageVar || !s.mayChange(v) && !s.isReused(v)
	case *ast.SelectorExpr, *ast.IndexExpr, *ast.StarExpr:
		return s.isSimple(e)
	}
	return returned || !s.repeats(e)
}

func (s *scan) isAssertedType(n ast.Node) bool {
	switch p := s.parents[n].(type) {
	case *ast.TypeAssertExpr:
		return p.Type == n
	case *ast.CaseClause:
		return is[ast.Expr](n) && is[*ast.TypeSwitchStmt](s.parents[s.parents[p]]) && !s.isNil(n.(ast.Expr))
	}
	return false
}

// misreadType: a switch that binds no variable compares types by their names,
// and recover gives the reflect.Value of what panic was given.
func (s *scan) misreadType(n ast.Node) bool {
	if assertion, ok := n.(*ast.TypeAssertExpr); ok {
		recovers := func(e ast.Expr) bool { return s.builtin(e) == "recover" }
		return recovers(assertion.X) || s.everHolds(s.variable(assertion.X), recovers)
	}
	if !s.isAssertedType(n) {
		return false
	}
	t := s.Info.TypeOf(n.(ast.Expr))
	statement, _ := s.parents[s.parents[s.parents[n]]].(*ast.TypeSwitchStmt)
	unbound := is[*ast.CaseClause](s.parents[n]) && is[*ast.ExprStmt](statement.Assign)
	return types.IsInterface(t) || s.hasPart(t, s.isOwn) || unbound && contains(n, func(m ast.Node) bool {
		id, ok := m.(*ast.Ident)
		return ok && id.Name == "any"
	})
}
