package function

import "testing"

func TestPlaceTakesEverySystemsSpelling(t *testing.T) {
	p := &Program{files: []source{{origin: origin{path: "process.go"}}}}
	for _, path := range []string{
		`/foz-function/0.go`, `../../foz-function/0.go`,
		`\foz-function\0.go`, `..\..\foz-function\0.go`, `function\foz-function\0.go`,
	} {
		if got, want := p.Place("at "+path+":3:7: wrong"), "at process.go:3:7: wrong"; got != want {
			t.Errorf("%s gives %q, want %q", path, got, want)
		}
	}
}
