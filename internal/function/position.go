package function

import (
	"fmt"
	"go/token"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// neutralPlace finds a position in wire.SourceDir. The compiler may make the path relative.
// Windows takes it for relative, and may put backslashes in it and a directory before it.
var neutralPlace = regexp.MustCompile(`(?:(?:\.\.[/\\])+|(?:\bfunction)?\\|/)?foz-function[/\\](\d+)\.go:(\d+)(?::(\d+))?`)

// origin is where a file's text stands.
type origin struct {
	path string
	// lines come before the text, and indent before each line of it.
	lines, indent int
	// within is the place of a YAML string whose lines are not those of the file.
	within string
}

// at names a place in the text. A column of 0 is unknown.
func (o origin) at(line, column int) string {
	place := strconv.Itoa(o.lines + line)
	if column > 0 {
		place += ":" + strconv.Itoa(o.indent+column)
	}
	if o.within != "" {
		return fmt.Sprintf("%s:%s: in its code at %s", o.path, o.within, place)
	}
	return o.path + ":" + place
}

// Place rewrites the positions in a message about the program to its author's.
func (p *Program) Place(text string) string {
	return neutralPlace.ReplaceAllStringFunc(text, func(found string) string {
		var numbers [3]int
		for i, digits := range neutralPlace.FindStringSubmatch(found)[1:] {
			numbers[i], _ = strconv.Atoi(digits) // the column may be missing
		}
		if numbers[0] >= len(p.files) {
			return found
		}
		return p.files[numbers[0]].origin.at(numbers[1], numbers[2])
	})
}

// Problem is an error at a position in [Program.Sources].
type Problem struct {
	At   token.Position
	Text string
}

// InOwnFile reports whether the problem is in the function's file or code, and not in a file beside it.
func (p Problem) InOwnFile() bool { return strings.HasSuffix(filepath.ToSlash(p.At.Filename), ownFile) }

// Problems is an error of which each item starts with its file, line and column.
type Problems []string

func (p Problems) Error() string { return strings.Join(p, "\n") }

// Report gives the problems as their author should see them, and nil for none.
func (p *Program) Report(problems ...Problem) error {
	if len(problems) == 0 {
		return nil
	}
	report := make(Problems, len(problems))
	for i, problem := range problems {
		report[i] = p.Place(problem.At.String() + ": " + problem.Text)
	}
	return report
}
