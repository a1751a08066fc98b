// Package function builds a user's Go function with the Go toolchain and runs
// it as a child process. It knows nothing of Benthos.
//
// [Parse] checks a [Source], [Program.Build] compiles it or finds it in the
// cache, and [Start] runs the result.
package function

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"strings"
)

const signature = "func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error)"

// Source is a function's text, and where its author sees it.
type Source struct {
	Code string
	// File and Line are where Code starts: its own file, or a config.
	File string
	Line int
	// Indented is set when the lines of Code are indented there.
	Indented bool
}

// Program is a function whose outline is right. Only the compiler checks its types.
type Program struct {
	// SendsDLQ is where the function first mentions sendDlq, or "".
	SendsDLQ string

	code       string // with a line directive, so that errors point at the user's file
	takesTopic bool
	process    token.Position
	initVars   token.Position
}

// Parse checks a function's syntax and what it declares.
func Parse(src Source) (*Program, error) {
	code := strings.TrimPrefix(src.Code, "\uFEFF")
	if strings.TrimSpace(code) == "" {
		return nil, fmt.Errorf("%s: the function is empty; declare package main and %s", src.File, signature)
	}
	if src.Indented {
		// Indenting would change raw strings, so errors have the line alone.
		code = fmt.Sprintf("//line %s:%d\n%s", src.File, src.Line, code)
	} else {
		code = fmt.Sprintf("//line %s:%d:1\n%s", src.File, src.Line, code)
	}
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "", code, parser.SkipObjectResolution)
	if list := (scanner.ErrorList{}); errors.As(err, &list) {
		return nil, list[0] // the rest mostly follow from it
	} else if err != nil {
		return nil, err
	}
	at := func(n ast.Node) token.Position { return fset.Position(n.Pos()) }
	if file.Name.Name != "main" {
		return nil, fmt.Errorf("%v: a function is in package main, not package %s", at(file.Name), file.Name.Name)
	}

	p := &Program{code: code}
	for _, decl := range file.Decls {
		for _, name := range declared(decl) {
			switch name.Name {
			case "main", "sendDlq", "ProcessResult":
				return nil, fmt.Errorf("%v: Foz supplies %s; remove this declaration", at(name), name.Name)
			case "initVars":
				p.initVars = at(name)
			case "process":
				p.process = at(name)
				fn, ok := decl.(*ast.FuncDecl)
				if !ok || fn.Type.Results.NumFields() != 2 || fn.Type.Params.NumFields() < 4 || fn.Type.Params.NumFields() > 5 {
					return nil, fmt.Errorf("%v: process must be declared as %s", p.process, signature)
				}
				p.takesTopic = fn.Type.Params.NumFields() == 5
			}
		}
	}
	if !p.process.IsValid() {
		return nil, fmt.Errorf("%v: the function has no process; declare %s", at(file), signature)
	}
	for node := range ast.Preorder(file) {
		if id, ok := node.(*ast.Ident); ok && id.Name == "sendDlq" {
			p.SendsDLQ = at(id).String()
			break
		}
	}
	return p, nil
}

// declared lists the package-level names that a declaration adds.
func declared(decl ast.Decl) (names []*ast.Ident) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		if decl.Recv == nil {
			names = append(names, decl.Name)
		}
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				names = append(names, spec.Name)
			case *ast.ValueSpec:
				names = append(names, spec.Names...)
			}
		}
	}
	return names
}

// glue is the file that makes the user's a program. A wrong signature fails to
// compile on a line that claims to be the user's declaration.
func (p *Program) glue() string {
	topicType, topicArg := "", ""
	if p.takesTopic {
		topicType, topicArg = "string, ", "topic, "
	}
	initVars := "var fozInitVars func(fozcontext.Context, *fozzap.Logger) error"
	if p.initVars.IsValid() {
		initVars = fmt.Sprintf("%s = /*line %v*/initVars", initVars, p.initVars)
	}
	return fmt.Sprintf(`package main

import (
	fozcontext "context"

	fozzap "go.uber.org/zap"

	fozchild "%s/child"
)

type ProcessResult struct {
	Value, Key string
	Headers    map[string]string
}

func sendDlq(value, key string, headers map[string]string) error {
	return fozchild.SendDLQ(value, key, headers)
}

func main() {
	fozchild.Serve(func(topic, value, key string, headers map[string]string, log *fozzap.Logger) ([]ProcessResult, error) {
		return fozProcess(%svalue, key, headers, log)
	}, fozInitVars)
}

var fozProcess func(%sstring, string, map[string]string, *fozzap.Logger) ([]ProcessResult, error) = /*line %v*/process

%s
`, modulePath, topicArg, topicType, p.process, initVars)
}
