// Package editor answers an editor's questions about a function that is being
// written: what is wrong with it, what may come next, and how it is laid out.
// It needs no toolchain and runs none of the code.
//
// Offsets count UTF-16 code units, as a browser's do.
package editor

import (
	"go/ast"
	"go/token"
	"go/types"
	"unicode/utf16"

	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/function"
)

// Draft is a function's text as it stands in the editor.
type Draft struct {
	Definition function.Definition
	Code       string
	// NoDeadLetters is set when the config has nowhere to send one.
	NoDeadLetters bool
	// NoToolchain is set when the interpreter would have to stand in for the compiler.
	NoToolchain bool
}

func (d Draft) open() (*function.Program, []function.Problem, error) {
	d.Definition.Code, d.Definition.Draft = d.Code, &d.Code
	d.Definition.Settings = configfile.Node{} // so that lines are the editor's, not the config's
	return d.Definition.Open()
}

// typed is a draft with the types of as much of it as parses.
type typed struct {
	*function.Checked
	file *ast.File
	// code is the text, and start is where it starts.
	code  string
	start token.Pos
}

func (d Draft) typed() (typed, error) {
	program, _, err := d.open()
	if err != nil {
		return typed{}, err
	}
	checked := program.Check()
	file := checked.Files[0]
	return typed{checked, file, d.Code, file.FileEnd - token.Pos(len(d.Code))}, nil
}

// qualify names a package as code does.
func (t typed) qualify(pkg *types.Package) string {
	if pkg == t.Package {
		return ""
	}
	return pkg.Name()
}

// units is the length of text in a browser.
func units(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}

// byteOffset is the inverse of units.
func byteOffset(text string, offset int) int {
	for i, r := range text {
		if offset <= 0 {
			return i
		}
		offset -= utf16.RuneLen(r)
	}
	return len(text)
}
