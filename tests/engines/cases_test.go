package engines

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/function"
)

// A sharedCase is a program in testdata/cases, with the compiler's output.
type sharedCase struct {
	Input  message
	Output []message
	// Yaegi is what it does with no rules: same, differs, refused or crash.
	Yaegi string
}

func sharedCases(t *testing.T) (cases map[string]sharedCase) {
	must(t, json.Unmarshal([]byte(read(t, "testdata/cases/expected.json")), &cases))
	return cases
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func loadCase(t *testing.T, name string) *function.Program {
	return load(t, map[string]string{"process.go": read(t, "testdata/cases/"+name+".go")})
}

func (c sharedCase) test(t *testing.T, command function.Command) {
	r, err := start(t, command)
	must(t, err)
	// The second call shows anything that the first left behind.
	for range 2 {
		got, err := r.call(t.Context(), c.Input)
		must(t, err)
		if !reflect.DeepEqual(got, c.Output) {
			t.Fatalf("got  %+v\nwant %+v", got, c.Output)
		}
	}
}

func TestCompiledCases(t *testing.T) {
	t.Parallel()
	for name, c := range sharedCases(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.test(t, compile(t, loadCase(t, name)))
		})
	}
}

func TestInterpretedCases(t *testing.T) {
	t.Parallel()
	var same, accepted int
	for name, c := range sharedCases(t) {
		t.Run(name, func(t *testing.T) {
			command, refusals := interpret(t, loadCase(t, name))
			if c.Yaegi != "same" {
				if refusals == nil {
					t.Fatalf("accepted, though marked %s", c.Yaegi)
				}
				return
			}
			if same++; refusals != nil {
				t.Log(refusals)
				return
			}
			accepted++
			c.test(t, command)
		})
	}
	if accepted*100 < same*80 {
		t.Errorf("only %d of the %d cases that yaegi gets right are accepted", accepted, same)
	}
	if figure := fmt.Sprintf("%d of the %d", accepted, same); !strings.Contains(read(t, manual), figure) {
		t.Errorf("%s should say %q", manual, figure)
	}
}

const manual = "../../docs/interpreter.md"
