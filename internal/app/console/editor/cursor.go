package editor

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"regexp"
	"strings"
	"unicode"
)

// cursor is a place in a draft that has been patched so that it parses there.
type cursor struct {
	typed
	pos token.Pos
	// path has the nodes around the word at the cursor, innermost first.
	path []ast.Node
	// assumed are the imports that the draft lacks, and was given to find its types.
	assumed []string
}

// placeholder stands for the word that is being typed, which may be empty or spell a keyword.
const placeholder = "fozWord"

// endings finish a line that is half typed.
var endings = []string{"", " {}", ",", ":", ")", ") {}", "]", "}", "()", "{}}", "))"}

func isWordPart(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// wordAround gives the bytes of the word that touches a byte offset.
func wordAround(code string, at int) (from, to int) {
	return len(strings.TrimRightFunc(code[:at], isWordPart)), len(code) - len(strings.TrimLeftFunc(code[at:], isWordPart))
}

// firstError is the offset at which code stops parsing, and is past its end if it doesn't.
func firstError(code string) int {
	_, err := parser.ParseFile(token.NewFileSet(), "", code, parser.SkipObjectResolution)
	if list := (scanner.ErrorList{}); errors.As(err, &list) {
		return list[0].Pos.Offset
	}
	return len(code) + 1
}

var opensBlock = regexp.MustCompile(`^\s*(if|for) ..`)

// withoutBrokenLines blanks out a few, as after an error the parser skips statements.
// It leaves the last line, and each block's braces.
func withoutBrokenLines(code string) string {
	for range 5 {
		at := min(firstError(code), len(code))
		from := strings.LastIndex(code[:at], "\n") + 1
		line, _, whole := strings.Cut(code[from:], "\n")
		opens, kept := strings.Count(line, "{")-strings.Count(line, "}"), ""
		if opens == 1 && opensBlock.MatchString(line) {
			kept = "if _{"
		} else if opens != 0 {
			break
		}
		if !whole {
			break
		}
		code = code[:from] + kept + strings.Repeat(" ", len(line)-len(kept)) + code[from+len(line):]
	}
	return code
}

// cursorAt puts word in place of the bytes from and to.
func (d Draft) cursorAt(from, to int, word string) (cursor, error) {
	line, _, _ := strings.Cut(d.Code[to:], "\n")
	head, tail := withoutBrokenLines(d.Code[:from])+word+line, d.Code[to+len(line):]
	furthest := -1
	for _, ending := range endings {
		code := head + ending + tail
		if reach := firstError(code); reach-len(ending) > furthest {
			if d.Code, furthest = code, reach-len(ending); reach > len(code) {
				break
			}
		}
	}
	t, err := d.typed()
	if err != nil {
		return cursor{}, err
	}
	c := cursor{typed: t, pos: t.start + token.Pos(from)}
	if end := importsOf(d.Code).end; 0 < end && end < from {
		c.assumed = t.missingImports()
		if added := `;import("` + strings.Join(c.assumed, `";"`) + `")`; len(c.assumed) > 0 {
			d.Code = d.Code[:end] + added + d.Code[end:]
			if c.typed, err = d.typed(); err != nil {
				return cursor{}, err
			}
			c.pos = c.start + token.Pos(from+len(added))
		}
	}
	// Around a syntax error a node's range can't be trusted, so none is skipped.
	ast.PreorderStack(c.file, nil, func(node ast.Node, stack []ast.Node) bool {
		if node.Pos() <= c.pos && c.pos < node.End() {
			c.path = []ast.Node{node}
			for i := range stack {
				c.path = append(c.path, stack[len(stack)-1-i])
			}
		}
		return true
	})
	return c, nil
}

// around is the nth node of the path, or nil.
func (c cursor) around(n int) ast.Node {
	if n >= len(c.path) {
		return nil
	}
	return c.path[n]
}

// literalAround finds the comment or literal that a byte offset is inside, and where that starts.
func literalAround(code string, at int) (kind token.Token, from int) {
	file := token.NewFileSet().AddFile("", -1, at+1)
	var s scanner.Scanner
	s.Init(file, []byte(code[:at]+"0"), nil, scanner.ScanComments) // the digit joins a token that is still open
	for pos, tok, _ := s.Scan(); tok != token.EOF; pos, tok, _ = s.Scan() {
		if tok != token.SEMICOLON {
			kind, from = tok, file.Offset(pos)
		}
	}
	if kind == token.IDENT || from == at || code[from:at] == "." {
		return token.ILLEGAL, at
	}
	return kind, from
}
