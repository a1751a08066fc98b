package editor

import (
	"go/token"
	"regexp"
	"strings"

	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/function/interpreter"
)

// Problem is an error or a warning in a draft.
type Problem struct {
	// Line is 0 for a problem in another file, which Text then names.
	Line int    `json:"line"`
	From int    `json:"from"`
	To   int    `json:"to"`
	Text string `json:"text"`
	// Warning is set for what doesn't fail foz lint.
	Warning bool `json:"warning"`
}

// Check finds what foz lint does, short of compiling.
func (d Draft) Check() []Problem {
	problems := []Problem{}
	if d.Definition.File == "" {
		for _, v := range configfile.Variables(d.Code) {
			problems = append(problems, d.problemAt(token.Position{Line: v.Line, Column: v.Column}, v.Advice()))
		}
		if len(problems) > 0 {
			return problems
		}
	}
	program, found, err := d.open()
	if err != nil {
		return []Problem{{Text: err.Error()}}
	}
	var warnings []function.Problem
	if len(found) == 0 {
		found, warnings = d.judge(program.Check())
	}
	if len(found) == 0 && d.NoDeadLetters && program.SendsDLQ.IsValid() {
		found = append(found, function.Problem{At: program.SendsDLQ, Text: failure.ErrNowhere.Error()})
	}
	for i, p := range append(found, warnings...) {
		problem := Problem{Text: program.Report(p).Error()}
		if p.InOwnFile() {
			problem = d.problemAt(p.At, program.Place(p.Text))
		}
		problem.Warning = i >= len(found)
		problems = append(problems, problem)
	}
	return problems
}

func (d Draft) judge(checked *function.Checked) (found, warnings []function.Problem) {
	switch interpreted := d.Definition.Engine == function.Interpreted; {
	case interpreted && d.NoToolchain:
		return interpreter.WithNoToolchain(interpreter.Problems(checked)), nil
	case interpreted:
		return interpreter.Problems(checked), nil
	case d.NoToolchain && len(checked.Problems) == 0: // it can't be run here, but may be elsewhere
		return nil, interpreter.WithNoToolchain(interpreter.Problems(checked))
	}
	return checked.Problems, checked.Unchecked
}

// culprit is as much as is underlined: a name with its selectors, a string, a variable, or one character.
var culprit = regexp.MustCompile(`^(?:[\pL\pN_]+(?:\.[\pL\pN_]+)*|"(?:\\.|[^"\\\n])*"?|\$\{.*?\}|.)?`)

func (d Draft) problemAt(at token.Position, text string) Problem {
	lines := strings.SplitAfter(d.Code, "\n")
	n := min(max(at.Line, 1), len(lines))
	before, line := strings.Join(lines[:n-1], ""), lines[n-1]
	column := min(max(at.Column-1, 0), len(line))
	from := units(before) + units(line[:column])
	return Problem{Line: n, From: from, To: from + units(culprit.FindString(line[column:])), Text: text}
}
