package editor

import (
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"strings"
)

// Edit replaces a range of the draft.
type Edit struct {
	From   int    `json:"from"`
	To     int    `json:"to"`
	Insert string `json:"insert"`
}

// imports is the head of a draft. Its offsets are in bytes.
type imports struct {
	code string
	fset *token.FileSet
	// last is the last import declaration but for cgo's, or nil.
	last *ast.GenDecl
	// end is that of the last import, or of the package clause.
	end int
}

func importsOf(code string) imports {
	im := imports{code: code, fset: token.NewFileSet()}
	file, _ := parser.ParseFile(im.fset, "", code, parser.ImportsOnly) // the checker reports it
	im.end = im.offset(file.Name.End())
	for _, decl := range file.Decls {
		im.end = im.offset(decl.End())
		if decl := decl.(*ast.GenDecl); len(decl.Specs) != 1 || pathOf(decl.Specs[0]) != "C" {
			im.last = decl
		}
	}
	return im
}

func (im imports) offset(pos token.Pos) int { return im.fset.PositionFor(pos, false).Offset }

func (im imports) within(offset int) bool { return offset < im.end }

func (im imports) lineStart(offset int) int { return strings.LastIndex(im.code[:offset], "\n") + 1 }

func (im imports) lineEnd(offset int) int {
	line, _, _ := strings.Cut(im.code[offset:], "\n")
	return offset + len(line)
}

func (im imports) edit(from, to int, text string) *Edit {
	return &Edit{units(im.code[:from]), units(im.code[:to]), text}
}

func pathOf(spec ast.Spec) string { return strings.Trim(spec.(*ast.ImportSpec).Path.Value, "\"`") }

func isStandard(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return !strings.Contains(first, ".")
}

// add imports a package where goimports would: in order, the standard library apart from the rest.
func (im imports) add(path string) *Edit {
	quoted := strconv.Quote(path)
	if im.last != nil && !im.last.Lparen.IsValid() {
		spec := im.last.Specs[0]
		from, to := im.offset(spec.Pos()), im.offset(spec.End())
		pair, gap := []string{quoted, im.code[from:to]}, "\n\t"
		after := pathOf(spec) < path
		if isStandard(path) != isStandard(pathOf(spec)) {
			after, gap = !isStandard(path), "\n\n\t"
		}
		if after {
			slices.Reverse(pair)
		}
		return im.edit(from, to, "(\n\t"+strings.Join(pair, gap)+"\n)")
	}
	if im.last == nil || !im.oneToALine() {
		if rest := strings.TrimSpace(im.code[im.end:im.lineEnd(im.end)]); strings.HasPrefix(rest, "//") {
			return im.edit(im.lineEnd(im.end), im.lineEnd(im.end), "\n\nimport "+quoted)
		}
		return im.edit(im.end, im.end, "\n\nimport "+quoted)
	}

	at, text := im.lineStart(im.offset(im.last.Rparen)), "\t"+quoted+"\n"
	kin := slices.DeleteFunc(slices.Clone(im.last.Specs), func(spec ast.Spec) bool { return isStandard(pathOf(spec)) != isStandard(path) })
	switch next := slices.IndexFunc(kin, func(spec ast.Spec) bool { return pathOf(spec) > path }); {
	case next >= 0:
		at = im.lineStart(im.offset(kin[next].Pos()))
	case len(kin) > 0:
		at = im.lineEnd(im.offset(kin[len(kin)-1].End())) + 1
	case len(im.last.Specs) > 0 && isStandard(path):
		at, text = im.lineEnd(im.offset(im.last.Lparen))+1, text+"\n"
	case len(im.last.Specs) > 0:
		text = "\n" + text
	}
	return im.edit(at, at, text)
}

// oneToALine reports whether a line can be put between any two of the last declaration's.
func (im imports) oneToALine() bool {
	open, end := im.offset(im.last.Lparen), im.offset(im.last.Rparen)
	if end <= open || strings.Contains(im.code[open:end], "/*") {
		return false
	}
	edges := []int{im.lineStart(open), im.lineStart(end)}
	return edges[0] != edges[1] && !slices.ContainsFunc(im.last.Specs, func(spec ast.Spec) bool {
		return slices.Contains(edges, im.lineStart(im.offset(spec.Pos()))) || slices.Contains(edges, im.lineStart(im.offset(spec.End())))
	})
}
