// Package bench measures the built binary, with default settings, beside
// baselines in the same run. `make bench` runs it; docs/performance.md has the method.
package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// rounds is how often each side is measured, in turn; the median counts.
const rounds = 3

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// report also logs the figure, as a benchmark that fails prints no metrics.
func report(b *testing.B, value float64, unit string) {
	b.Helper()
	b.ReportMetric(value, unit)
	b.Cleanup(func() {
		if b.Failed() {
			b.Logf("%.6g %s", value, unit)
		}
	})
}

// atLeast reports a figure, and fails the benchmark if it misses its target.
func atLeast(b *testing.B, value, target float64, unit string) {
	b.Helper()
	if report(b, value, unit); value < target {
		b.Errorf("%.2f %s is under the target of %v", value, unit, target)
	}
}

func atMost(b *testing.B, value, target float64, unit string) {
	b.Helper()
	if report(b, value, unit); value > target {
		b.Errorf("%.2f %s is over the target of %v", value, unit, target)
	}
}

// peakMB is the most memory that a running process has had resident.
func peakMB(b *testing.B, p *rig.Process) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	rig.Check(b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	_, err = fmt.Sscan(rest, &kiB)
	rig.Check(b, err)
	return kiB * 1024 / 1e6
}
