// Package assistant asks a language model to write or review a function. What
// the model writes is checked, and is neither run nor saved.
package assistant

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/app/console/editor"
	"github.com/foz-stream/foz/internal/app/console/trial"
	"github.com/foz-stream/foz/internal/function"
)

// KeyVariable is the environment variable with the endpoint's key.
const KeyVariable = "FOZ_ASSISTANT_KEY"

// The tasks.
const (
	Write  = "write"
	Review = "review"
)

const (
	// maxCorrections is how often code with errors is sent back.
	maxCorrections = 3
	// What the model is sent, so that a small one has room to answer.
	maxProblems    = 20
	maxSampleBytes = 16 << 10
)

//go:embed contract.md
var contract string

// Question is what the user asks about a draft.
type Question struct {
	Task   string
	Prompt string
	Draft  editor.Draft
	// Samples are those that the user has agreed to send.
	Samples []trial.Message
}

// Answer is the model's text, and the code that it offers.
type Answer struct {
	Text string `json:"text"`
	// Code is "" if it offers none.
	Code string `json:"code"`
	// Problems are the errors that Code still has.
	Problems []editor.Problem `json:"problems"`
	// Corrections counts the times that it was sent back.
	Corrections int `json:"corrections"`
}

// Check says what a question lacks.
func (q Question) Check() error {
	if q.Task != Write && q.Task != Review {
		return fmt.Errorf("task must be %s or %s", Write, Review)
	} else if q.Task == Write && strings.TrimSpace(q.Prompt) == "" {
		return errors.New("say what the function should do")
	}
	return nil
}

// Ask puts a question, and has the model correct its code until that passes the checker.
func (e *Endpoint) Ask(ctx context.Context, q Question) (Answer, error) {
	if q.Draft.NoToolchain { // its code must be able to run here
		q.Draft.Definition.Engine = function.Interpreted
	}
	turns := []turn{{"system", contract}, {"user", q.text()}}
	answer := Answer{Problems: []editor.Problem{}}
	for ; ; answer.Corrections++ {
		reply, err := e.chat(ctx, turns)
		if err != nil && answer.Code == "" {
			return Answer{}, err
		} else if err != nil {
			return answer.uncorrected(err), nil
		}
		text, code := split(reply)
		if answer.Text == "" { // later ones speak only of their own mistakes
			answer.Text = text
		}
		if code != "" {
			answer.Code, answer.Problems = checked(q.Draft, code)
		}
		onlyRemarks := q.Task == Review && answer.Code == ""
		if onlyRemarks || code != "" && len(answer.Problems) == 0 || answer.Corrections == maxCorrections {
			return answer, nil
		}
		turns = append(turns[:2], correction(text, answer)...)
	}
}

// uncorrected keeps the code before a correction that failed: the user may have waited minutes for it.
func (a Answer) uncorrected(cause error) Answer {
	a.Text, a.Corrections = strings.TrimSpace(a.Text+"\n\nIt could not correct its code: "+cause.Error()), a.Corrections-1
	return a
}

// correction sends back only the latest code, as earlier tries would fill a small model's
// context. It is the code as it was checked, to which the errors' line numbers refer.
func correction(text string, answer Answer) []turn {
	complaint := "That has no whole file."
	if answer.Code != "" {
		text, complaint = "```go\n"+answer.Code+"```", "That code fails the checker:\n"+listed(answer.Problems)
	}
	return []turn{{"assistant", text}, {"user", complaint + "\nSend the whole file, corrected, in one ```go block."}}
}

// checked formats code if it parses, which also spares the model a turn for a missing import.
func checked(draft editor.Draft, code string) (string, []editor.Problem) {
	draft.Code = code
	if formatted, err := draft.Format(); err == nil {
		draft.Code = formatted
	}
	return draft.Code, errorsOf(draft)
}

func errorsOf(draft editor.Draft) []editor.Problem {
	return slices.DeleteFunc(draft.Check(), func(p editor.Problem) bool { return p.Warning })
}

func listed(problems []editor.Problem) string {
	var out strings.Builder
	for _, p := range problems[:min(len(problems), maxProblems)] {
		if out.WriteString("- "); p.Line > 0 {
			fmt.Fprintf(&out, "line %d: ", p.Line)
		}
		out.WriteString(p.Text + "\n")
	}
	return out.String()
}

func (q Question) text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "The function as it stands:\n```go\n%s\n```\n\n", strings.TrimSpace(q.Draft.Code))
	if problems := errorsOf(q.Draft); len(problems) > 0 {
		fmt.Fprintf(&out, "Its current errors:\n%s\n", listed(problems))
	}
	if q.Draft.Definition.Engine == function.Interpreted {
		out.WriteString("It runs on an interpreter, so keep to plain Go: no generics, and the library of Go 1.22.\n\n")
	}
	if q.Draft.NoDeadLetters {
		out.WriteString("Its pipeline has no place for dead letters, so it can't call sendDlq.\n\n")
	}
	if len(q.Samples) > 0 {
		out.WriteString("Sample messages, one to a line:\n")
		for _, sample := range q.Samples {
			line, _ := json.Marshal(sample) // it is only text
			if room := maxSampleBytes / len(q.Samples); len(line) > room {
				line = append(bytes.ToValidUTF8(line[:room], nil), " (the rest is left out)"...)
			}
			fmt.Fprintf(&out, "%s\n", line)
		}
		out.WriteString("\n")
	}
	if q.Task == Write {
		return out.String() + "Change the function to do this:\n" + q.Prompt
	}
	out.WriteString("Review the function. Look for lost messages, altered values, lost keys, mishandled deletes and errors that would block the pipeline. " +
		"Give the corrected file only if something should change.")
	if strings.TrimSpace(q.Prompt) != "" {
		out.WriteString(" The user adds:\n" + q.Prompt)
	}
	return out.String()
}
