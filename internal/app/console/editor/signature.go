package editor

import (
	"go/ast"
	"go/types"
	"strings"
)

// builtIns have no signature in the type checker.
var builtIns = map[string]string{
	"append": "(slice []T, elements ...T) []T",
	"cap":    "(v T) int",
	"clear":  "(v T)",
	"close":  "(c chan T)",
	"copy":   "(dst []T, src []T) int",
	"delete": "(m map[K]V, key K)",
	"len":    "(v T) int",
	"make":   "(t Type, size ...int) Type",
	"max":    "(x T, more ...T) T",
	"min":    "(x T, more ...T) T",
	"new":    "(t Type) *Type",
	"panic":  "(v any)",
}

// Signature is that of a call, cut around the parameter that is being given. It is empty outside a call.
type Signature struct {
	Before string `json:"before"`
	Active string `json:"active"`
	After  string `json:"after"`
}

// Signature describes the innermost call around an offset.
func (d Draft) Signature(offset int) (Signature, error) {
	at := byteOffset(d.Code, offset)
	c, err := d.cursorAt(at, at, "")
	if err != nil {
		return Signature{}, err
	}
	for _, node := range c.path {
		switch node := node.(type) {
		case *ast.FuncLit:
			return Signature{}, nil
		case *ast.CallExpr:
			if signature, ok := c.Info.TypeOf(node.Fun).(*types.Signature); ok && node.Lparen < c.pos {
				return c.describeCall(node, signature), nil
			}
		}
	}
	return Signature{}, nil
}

func (c cursor) describeCall(call *ast.CallExpr, signature *types.Signature) Signature {
	var params []string
	for param := range signature.Params().Variables() {
		text := types.TypeString(param.Type(), c.qualify)
		if signature.Variadic() && len(params) == signature.Params().Len()-1 {
			text = "..." + strings.TrimPrefix(text, "[]")
		}
		params = append(params, strings.TrimSpace(param.Name()+" "+text))
	}
	if len(params) == 0 {
		return Signature{}
	}
	active := 0
	for _, arg := range call.Args {
		if arg.End() < c.pos && strings.Contains(c.code[arg.End()-c.start:c.pos-c.start], ",") {
			active = min(active+1, len(params)-1)
		}
	}
	name := types.ExprString(call.Fun)
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		name = selector.Sel.Name
	}
	results := types.TypeString(types.NewSignatureType(nil, nil, nil, nil, signature.Results(), false), c.qualify)
	return Signature{
		Before: name + "(" + strings.Join(append(params[:active:active], ""), ", "),
		Active: params[active],
		After:  strings.Join(append([]string{""}, params[active+1:]...), ", ") + strings.TrimPrefix(results, "func("),
	}
}
