package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/foz-stream/foz/tests/rig"
)

// transforms runs processors between generate and drop.
type transforms struct {
	b   *testing.B
	row string
}

func newTransforms(b *testing.B) *transforms {
	rig.Binary(b)
	b.ReportMetric(0, "ns/op")
	row, err := json.Marshal(struct {
		order
		CPF string `json:"cpf"`
	}{newOrder(rand.New(rand.NewPCG(1, 1)), 1), "529.982.247-25"})
	rig.Check(b, err)
	return &transforms{b, string(row)}
}

func testdata(name string) string {
	return filepath.Join(rig.Root(), "tests", "bench", "testdata", name)
}

func goFunction(name, fields string) string {
	return fmt.Sprintf("go_function: {file: %q, %s}", testdata(name+".go"), fields)
}

// bloblang ends in a processor that needs the value as text, as any real output does and drop doesn't.
func bloblang(name string) string {
	return fmt.Sprintf(`mutation: 'from %q', bounds_check: {max_parts: 1000}`, testdata(name+".blobl"))
}

func (t *transforms) run(processors, output string, rows int) (seconds float64, printed string) {
	start := time.Now()
	p := rig.Run(t.b, fmt.Sprintf("input: {generate: {count: %d, batch_size: 1000, interval: '', mapping: 'root = %q'}}\n"+
		"pipeline: {processors: [%s]}\noutput: {%s: {}}", rows, t.row, processors, output))
	if status := p.Wait(); status != 0 || strings.Contains(p.Log(), "level=error") {
		t.b.Fatalf("foz failed, with status %d", status)
	}
	return time.Since(start).Seconds(), p.Stdout()
}

// compare checks that both sides give the same row, and runs them in turn.
func (t *transforms) compare(ours, theirs string, rows int) (ratio float64) {
	var results [2]map[string]any
	for i, processors := range []string{ours, theirs} {
		_, printed := t.run(processors, "stdout", 1)
		rig.Check(t.b, json.Unmarshal([]byte(printed), &results[i]))
	}
	if !reflect.DeepEqual(results[0], results[1]) {
		t.b.Fatalf("the two sides give %v and %v", results[0], results[1])
	}
	var a, b, ratios []float64
	for i := range rounds {
		oursTook, _ := t.run(ours, "drop", rows)
		theirsTook, _ := t.run(theirs, "drop", rows)
		a, b = append(a, float64(rows)/oursTook), append(b, float64(rows)/theirsTook)
		ratios = append(ratios, a[i]/b[i])
	}
	report(t.b, median(a), "rows/s")
	report(t.b, median(b), "baseline-rows/s")
	return median(ratios)
}

func BenchmarkFunctionCheckDigits(b *testing.B) {
	atLeast(b, newTransforms(b).compare(goFunction("check_digits", ""), bloblang("check_digits"), 500_000), 5, "x-Bloblang")
}

func BenchmarkFunctionAddField(b *testing.B) {
	atLeast(b, newTransforms(b).compare(goFunction("add_field", ""), bloblang("add_field"), 1_000_000), 2.5, "x-Bloblang")
}

func BenchmarkFunctionPassOn(b *testing.B) {
	atLeast(b, newTransforms(b).compare(goFunction("pass", ""), "", 3_000_000), 0.6, "x-no-processor")
}

func BenchmarkFunctionInterpreted(b *testing.B) {
	report(b, newTransforms(b).compare(goFunction("add_field", "engine: interpreted"), goFunction("add_field", ""), 500_000), "x-compiled")
}

func BenchmarkFunctionStart(b *testing.B) {
	t := newTransforms(b)
	t.run(goFunction("pass", ""), "drop", 1) // fills the cache
	var with, without []float64
	for range 21 {
		took, _ := t.run(goFunction("pass", ""), "drop", 1)
		with = append(with, took)
		took, _ = t.run("", "drop", 1)
		without = append(without, took)
	}
	report(b, 1000*median(with), "ms")
	report(b, 1000*median(without), "baseline-ms")
	atMost(b, median(with)/median(without), 1.5, "x-no-function")
}
