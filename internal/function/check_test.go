package function

import (
	"regexp"
	"testing"
)

var hasPlace = regexp.MustCompile(`^code:\d+:\d+: `)

// Whatever the text, a check ends, and its first complaint is about the user's code.
func FuzzCheck(f *testing.F) {
	const start = "package main\nimport \"go.uber.org/zap\"\n"
	f.Add(start + "func process(v, k string, h map[string]string, l *zap.Logger) ([]ProcessResult, error) { return json.A(v), sendDlq(1) }")
	f.Add(start + "func process[T any](a, b, c, d T) (e, f T)\nvar initVars, fozzap int")
	f.Add(start + "import . \"a.b/c\"\nimport \"C\"\nfunc process(a, b, c ...d) (e, f)")
	f.Add("\uFEFF")
	f.Fuzz(func(t *testing.T, code string) {
		if regexp.MustCompile(`/[/*]line `).MatchString(code) {
			return // it claims other places
		}
		program, err := Definition{Code: code}.Load()
		if err == nil {
			err = program.Report(program.Check().Problems...)
		}
		if err != nil && !hasPlace.MatchString(err.Error()) {
			t.Errorf("no place in: %v", err)
		}
	})
}
