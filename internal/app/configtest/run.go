package configtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/model/message"
)

// Runner runs the cases of one config, one at a time: a case sets the environment.
type Runner struct {
	Config    string
	Resources []string
	Log       *slog.Logger
	// CompareEngines runs each case on both engines, whichever the config names.
	CompareEngines bool
}

// outcome is all that a case's processors gave.
type outcome struct {
	batches []service.MessageBatch

	mu      sync.Mutex // functions may run in parallel, and their goroutines may send letters
	letters service.MessageBatch
	blocked []error
}

func (o *outcome) capture(letter *service.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.letters = append(o.letters, letter)
}

func (o *outcome) block(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.blocked = append(o.blocked, cause)
}

// Run returns why the case fails, and nothing if it passes.
func (r Runner) Run(ctx context.Context, c Case) (failures []string) {
	defer setEnvironment(c.Environment)()
	engine := ""
	if r.CompareEngines {
		engine = function.Compiled
	}
	got, err := r.execute(ctx, c, engine)
	if err != nil {
		return []string{err.Error()}
	}
	failures = r.check(c, got)
	if !r.CompareEngines {
		return failures
	}
	other, err := r.execute(ctx, c, function.Interpreted)
	if err != nil {
		return append(failures, "on the interpreter: "+err.Error())
	}
	return append(failures, differences(got, other)...)
}

func setEnvironment(variables map[string]string) (restore func()) {
	var undo []func() error
	for name, value := range variables {
		if old, had := os.LookupEnv(name); had {
			undo = append(undo, func() error { return os.Setenv(name, old) })
		} else {
			undo = append(undo, func() error { return os.Unsetenv(name) })
		}
		_ = os.Setenv(name, value) // a name that it refuses can't be read either
	}
	return func() {
		for _, step := range undo {
			_ = step()
		}
	}
}

func (r Runner) execute(ctx context.Context, c Case, engine string) (*outcome, error) {
	inputs, err := c.inputs(r.Config)
	if err != nil {
		return nil, err
	}
	t, err := r.target(c)
	if err != nil {
		return nil, err
	}
	var got outcome
	invocation := host.Invocation{Test: &host.Test{Engine: engine, DeadLetter: got.capture, Blocked: got.block}}
	for _, path := range append([]string{t.file}, r.Resources...) {
		invocation.Files = append(invocation.Files, host.File{Path: path})
	}
	chain, err := t.start(invocation, r.Log)
	if err != nil {
		return nil, err
	}
	got.batches, err = chain.Process(ctx, inputs...)
	return &got, errors.Join(err, chain.Stop(ctx))
}

func (r Runner) check(c Case, got *outcome) (failures []string) {
	if len(got.batches) < len(c.OutputBatches) {
		failures = append(failures, fmt.Sprintf("wrong batch count, expected %d, got %d", len(c.OutputBatches), len(got.batches)))
	}
	for i, batch := range got.batches {
		var want []conditions
		if i < len(c.OutputBatches) {
			want = c.OutputBatches[i]
		}
		failures = append(failures, r.checkEach(fmt.Sprintf("batch %d message", i), want, batch, errorOf)...)
		for j, m := range batch[:min(len(batch), len(want))] {
			got.blocked = slices.DeleteFunc(got.blocked, func(cause error) bool { return want[j].expectError() && errors.Is(m.GetError(), cause) })
		}
	}
	for _, cause := range got.blocked {
		failures = append(failures, "a function failed, which would block the pipeline (expect that with error_contains, or set on_error): "+cause.Error())
	}
	if c.DeadLetters != nil {
		failures = append(failures, r.checkEach("dead letter", c.DeadLetters, got.letters, causeOf)...)
	}
	return failures
}

func (r Runner) checkEach(what string, want []conditions, got service.MessageBatch, cause func(*service.Message) string) (failures []string) {
	for i := range max(len(want), len(got)) {
		var found []string
		switch {
		case i >= len(got):
			found = []string{fmt.Sprintf("missing; expected %d, got %d", len(want), len(got))}
		case i >= len(want):
			found = []string{"not expected: " + describe(got[i], cause(got[i]))}
		default:
			found = want[i].check(r.Config, got[i], cause(got[i]))
		}
		for _, failure := range found {
			failures = append(failures, fmt.Sprintf("%s %d: %s", what, i, failure))
		}
	}
	return failures
}

func errorOf(m *service.Message) string {
	if err := m.GetError(); err != nil {
		return err.Error()
	}
	return ""
}

func causeOf(letter *service.Message) string { return message.Meta(letter, message.HeaderError) }

func describe(m *service.Message, cause string) string {
	text := fmt.Sprintf("value %#q, key %#q, headers %s", message.Value(m), message.Key(m), headersOf(m, nil))
	if cause != "" {
		text += fmt.Sprintf(", error %#q", cause)
	}
	return text
}

// The engines word a panic differently.
var panicWording = regexp.MustCompile(`(?s)panic: .*`)

func (o *outcome) lines() (lines []string) {
	for i, batch := range o.batches {
		for j, m := range batch {
			lines = append(lines, fmt.Sprintf("batch %d message %d: %s", i, j, describe(m, panicWording.ReplaceAllString(errorOf(m), "panic"))))
		}
	}
	for i, letter := range o.letters {
		lines = append(lines, fmt.Sprintf("dead letter %d: %s", i, describe(letter, panicWording.ReplaceAllString(causeOf(letter), "panic"))))
	}
	return lines
}

func differences(compiled, interpreted *outcome) (found []string) {
	a, b := compiled.lines(), interpreted.lines()
	n := max(len(a), len(b))
	padded := func(lines []string) []string {
		return append(lines, slices.Repeat([]string{"nothing"}, n-len(lines))...)
	}
	a, b = padded(a), padded(b)
	for i := range n {
		if a[i] != b[i] {
			found = append(found, fmt.Sprintf("the engines differ\n     compiled: %s\n  interpreted: %s", a[i], b[i]))
		}
	}
	return found
}
