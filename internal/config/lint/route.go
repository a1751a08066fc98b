package lint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/config/graph"
)

// route is what the outputs above an output expect of it.
type route struct {
	// failsTo is the kind of the output that waits for it to fail.
	failsTo string
	// errored is set when it is there for messages that are flagged as failed.
	errored bool
	// spreadBy is the broker that gives it only some messages of a key.
	spreadBy *graph.Component
	// droppedBy is the drop_on that drops whatever it fails on, or is slow with.
	droppedBy *graph.Component
}

var (
	callsErrored = regexp.MustCompile(`\berrored\(\)|\berror\(\)\s*(!=\s*null|\.(contains|has_prefix|has_suffix|re_match)\()`)
	notErrored   = regexp.MustCompile(`!\s*(errored\(\)|\(\s*errored\(\)\s*\))|\berror\(\)\s*==\s*null|errored\(\)\s*(==\s*false|\.not\(\))`)
)

func routeTo(out *graph.Component) (r route) {
	parent := out.Parent
	if parent == nil || parent.DeadLetters == out {
		return route{}
	}
	r, siblings, settings := routeTo(parent), parent.Children.Of(graph.Output), parent.Settings
	earlier := siblings[:slices.Index(siblings, out)]
	switch parent.Kind {
	case "fallback":
		r.errored = r.errored || slices.ContainsFunc(earlier, func(c *graph.Component) bool { return c.Kind == "reject_errored" })
		if len(earlier) < len(siblings)-1 {
			r.failsTo = "fallback"
		}
	case "switch":
		check := out.Entry.Get("check").Text()
		r.errored = !notErrored.MatchString(check) && (r.errored || callsErrored.MatchString(check) || slices.ContainsFunc(earlier, leavesOnlyErrored))
	case "broker":
		several := len(siblings) > 1 || !slices.Contains([]string{"", "1"}, settings.Get("copies").Text())
		if pattern := settings.Get("pattern"); several && (pattern.Is("round_robin") || pattern.Is("greedy")) {
			r.spreadBy = parent
		}
	case "reject_errored":
		r.errored, r.failsTo = false, "" // the fallback may be there only for what this rejects
	case "drop_on":
		if settings.Get("error").Is("true") || len(settings.Get("error_patterns").Items()) > 0 {
			r.failsTo = "drop_on"
		}
		if settings.Get("error").Is("true") || settings.Get("back_pressure").Text() != "" {
			r.droppedBy = parent
		}
	}
	r.errored = r.errored && !slices.ContainsFunc(out.Children.Of(graph.Processor), catches)
	return r
}

// leavesOnlyErrored reports whether a case of a switch takes every message that is not flagged as failed.
func leavesOnlyErrored(out *graph.Component) bool {
	check := strings.TrimSpace(out.Entry.Get("check").Text())
	return check != "" && notErrored.FindString(check) == check && !out.Entry.Get("continue").Is("true")
}

func catches(processor *graph.Component) bool {
	return processor.Kind == "catch" || slices.ContainsFunc(processor.Children, catches)
}
