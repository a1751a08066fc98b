package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/config/lint"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/function"
)

// checkGuarantees reports where a stream gives up order or delivery, or would stall, unless that line allows it.
func checkGuarantees(file config, g *graph.Graph) (problems []error) {
	text, _ := os.ReadFile(file.Path) // Benthos reports it
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	for _, f := range lint.Check(g) {
		if f.Line < 1 || f.Line > len(lines) || !lint.Allows(lines[f.Line-1]) {
			problems = append(problems, file.at(f.Line, fmt.Errorf("%s, or accept it with `# foz: allow` on this line", f.Text)))
		}
	}
	return problems
}

// checkOverrides reports the findings that only --set has brought about.
func checkOverrides(written, overridden *graph.Graph) (problems []error) {
	inFile := lint.Check(written)
	for _, f := range lint.Check(overridden) {
		if !slices.ContainsFunc(inFile, func(other lint.Finding) bool { return other.Text == f.Text }) {
			problems = append(problems, fmt.Errorf("with --set, %s", f.Text))
		}
	}
	return problems
}

// checkAliases reports processors that Benthos would silently leave out.
func checkAliases(file config) (problems []error) {
	for _, c := range file.components().Of(graph.Input, graph.Output) {
		if line := c.Node.Alias("processors"); line > 0 {
			problems = append(problems, file.at(line, fmt.Errorf("the processors of an %s can't be an alias, as none of them would run: "+
				"list them, or use a processor resource", c.Type)))
		}
	}
	return problems
}

// checkLabels reports a dlq of an output, or a checkpoint_cache, that names no resource.
func checkLabels(file config, g *graph.Graph) (problems []error) {
	if !g.File.HasStream() {
		return nil // the resource may be in the stream's file
	}
	unknown := func(t graph.Type, label configfile.Node) bool {
		return label.Text() != "" && g.Resource(t, label.Text()) == nil
	}
	for _, c := range file.components().Of(graph.Input, graph.Output) {
		if label := c.Settings.Get("dlq"); unknown(graph.Output, label) {
			problems = append(problems, file.at(label.Line(), failure.UnknownLabel(label.Text())))
		}
		if label := c.Settings.Get("checkpoint_cache"); unknown(graph.Cache, label) {
			problems = append(problems, file.at(label.Line(), fmt.Errorf("checkpoint_cache is %q, but cache_resources has no such label", label.Text())))
		}
	}
	return problems
}

// checkDeadLetters reports functions of a file that make dead letters with nowhere to send them in g.
func checkDeadLetters(file config, g *graph.Graph) (problems []error) {
	if !g.File.HasStream() {
		return nil // the stream decides where they go by default
	}
	for _, c := range file.components().Of(graph.Processor).With(graph.FailurePolicy) {
		err := failure.CheckDestination(g, c.Settings)
		if err == nil && c.Kind == "go_function" && !g.HasDefaultDLQ() && c.Settings.Get("dlq").Text() == "" {
			if program, broken := function.DefinitionOf(file.Path, c.Node).Load(); broken == nil && program.SendsDLQ.IsValid() {
				err = fmt.Errorf("%s calls sendDlq, but %w", program.Place(program.SendsDLQ.String()), failure.ErrNowhere)
			}
		}
		if err != nil {
			problems = append(problems, file.at(c.Settings.Line(), err))
		}
	}
	return problems
}
