package engines

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/function/interpreter"
	"github.com/foz-stream/foz/internal/function/wire"
)

// whole uses each part of the contract. Its files import different packages by one name.
var whole = map[string]string{
	"process.go": `//go:build foz

package main

import (
	"context"
	"os"
	text "strconv"

	"go.uber.org/zap"
)

var (
	calls   int
	tickets = make(chan int)
)

func initVars(ctx context.Context, log *zap.Logger) error {
	go func() {
		for n := first; ; n++ {
			select {
			case tickets <- n:
			case <-ctx.Done():
				return
			}
		}
	}()
	return nil
}

func process(topic, value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error) {
	calls++
	switch value {
	case "drop":
		return nil, nil
	case "fail":
		return nil, &refusal{code: 7}
	case "panic":
		panic("on purpose")
	case "letter":
		return nil, sendDlq(value, "dead", map[string]string{"why": "asked"})
	case "log":
		log.Warn("seen", zap.Int("calls", calls))
		return nil, nil
	}
	var results []ProcessResult
	results = append(results, ProcessResult{Value: shout(topic), Key: text.Itoa(calls)})
	return append(results, ProcessResult{Value: os.Getenv("FOZ_TEST_REGION"), Key: text.Itoa(<-tickets), Headers: map[string]string{}}), nil
}
`,
	"helpers.go": `package main

import (
	"fmt"
	text "strings"
)

var first = len(text.Repeat("x", 100))

type refusal struct{ code int }

func (r *refusal) Error() string { return fmt.Sprint("refused with ", r.code) }

func shout(s string) string { return text.ToUpper(s) }
`,
}

func TestContract(t *testing.T) {
	t.Setenv("FOZ_TEST_REGION", "south")
	program := load(t, whole)
	interpreted, err := interpreter.Command(program)
	must(t, err)
	for engine, command := range map[string]function.Command{"compiled": compile(t, program), "interpreted": interpreted} {
		t.Run(engine, func(t *testing.T) {
			r, err := start(t, command)
			must(t, err)
			in, none := map[string]string{"a": "b"}, map[string]string{}
			for _, step := range []struct {
				value, err string
				want       []message
			}{
				{value: "log"},
				{value: "go", want: []message{{"ORDERS", "2", in}, {"south", "100", none}}},
				{value: "drop"},
				{value: "fail", err: "refused with 7"},
				{value: "panic", err: "panic: on purpose"},
				{value: "letter"},
				{value: "go", want: []message{{"ORDERS", "7", in}, {"south", "101", none}}},
			} {
				got, err := r.call(t.Context(), message{step.value, "k", in})
				if (err != nil) != (step.err != "") || err != nil && !strings.HasPrefix(err.Error(), step.err) || !reflect.DeepEqual(got, step.want) {
					t.Errorf("%s gave %v, %v; want %v, %q", step.value, got, err, step.want, step.err)
				}
			}
			if want := []message{{"letter", "dead", map[string]string{"why": "asked"}}}; !reflect.DeepEqual(r.letters, want) {
				t.Errorf("dead letters are %v, want %v", r.letters, want)
			}
			if got, want := <-r.logged, (function.LogLine{Level: wire.Warn, Text: "seen", Fields: []wire.Pair{{Name: "calls", Value: "1"}}}); !reflect.DeepEqual(got, want) {
				t.Errorf("logged %v, want %v", got, want)
			}
		})
	}
}

// withHead puts imports and declarations, on line 2, before a process that does nothing.
func withHead(head string) map[string]string {
	return map[string]string{"process.go": "package main; import \"go.uber.org/zap\"\n" + head + "\n" + processHead + "return nil, nil }"}
}

func TestCheckNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	module := map[string]string{
		"go.mod":         "module fn\n\ngo 1.26\n\nrequire (\n\tgithub.com/google/uuid v1.6.0\n\tgithub.com/tidwall/gjson v1.999.0\n)\n",
		"rules/rules.go": "package rules\n\nconst N = 1\n",
	}
	for head, want := range map[string]string{
		`var n int = "a"; var m = min(n, 1)`:                     `2:13: cannot use "a"`,
		`import "github.com/google/uuid"; var _ = uuid.New()`:    "2:8: the interpreter has no package github.com/google/uuid",
		`import "github.com/tidwall/gjson"; var _ = gjson.Valid`: "2:8: the interpreter has no package github.com/tidwall/gjson at the version",
		`import "fn/rules"; var _ = rules.N`:                     "2:8: the interpreter has no package fn/rules",
		`import "unsafe"; var _ unsafe.Pointer`:                  "2:8: the interpreter has no package unsafe",
		`import "syscall"; var _ = syscall.Getpid()`:             "2:8: the interpreter has no package syscall",
		`import "C"`: "2:8: the interpreter has no package C",
		"import _ \"embed\"\n//go:embed go.mod\nvar text string":         "2:10: the interpreter has no package embed",
		`import "unique"; var _ = unique.Make(1)`:                        "2:8: the interpreter has no package unique",
		`import "strings"; var _ = strings.Lines("")`:                    "2:35: the interpreter has no strings.Lines",
		`import . "strings"; var _ = Lines("")`:                          "2:29: the interpreter has no strings.Lines",
		`import "sync"; var _ = sync.OnceValue(func() int { return 1 })`: "2:29: the interpreter has no sync.OnceValue, which is generic",
	} {
		files := withHead(head)
		maps.Copy(files, module)
		if err := interpreter.Check(load(t, files)); err == nil || !strings.Contains(err.Error(), "process.go:"+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngave %v\nwant one line with %s", head, err, want)
		}
	}
}

func TestRefusalInSibling(t *testing.T) {
	t.Parallel()
	files := withHead("")
	files["least.go"] = "package main\n\nfunc least(a, b int) int { return min(a, b) }\n"
	if _, refusals := interpret(t, load(t, files)); len(refusals) != 1 || !strings.HasPrefix(filepath.Base(refusals[0]), "least.go:3:35: ") {
		t.Errorf("got %v, want one refusal at least.go:3:35", refusals)
	}
}

func TestFailureToStartIsOneLine(t *testing.T) {
	t.Parallel()
	for head, want := range map[string]string{
		`func f() { type A = int; var a A; _ = a }`: "process.go:2:17: undefined: A; use engine: compiled",
		`type T struct{ id, Xid int }; var t T`:     "duplicate field Xid; use engine: compiled", // yaegi panics
		`import ("context"; "errors"); func initVars(_ context.Context, _ *zap.Logger) error { return errors.New("no table") }`: "initVars: no table",
	} {
		command, err := interpreter.Command(load(t, withHead(head)))
		must(t, err)
		r, err := start(t, command)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || len(r.logged) > 1 {
			t.Errorf("%s\ngave %v, and logged %d lines\nwant one line with %s", head, err, len(r.logged), want)
		}
	}
}

func TestManualListsTheRules(t *testing.T) {
	var want []string
	for _, rule := range interpreter.Rules {
		want = append(want, "| "+rule.What+" | "+rule.Why+" |")
	}
	_, table, _ := strings.Cut(read(t, manual), "| Refused | Why, and what to write |\n|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	if !slices.Equal(strings.Split(strings.TrimSpace(table), "\n"), want) {
		t.Errorf("the table in %s should be\n%s", manual, strings.Join(want, "\n"))
	}
}
