package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/config/promise"
	"github.com/foz-stream/foz/internal/delivery/failure"
)

// checkPromises reports where a stream gives up order or delivery, or would stall, unless that line allows it.
func checkPromises(file config, resources []configfile.Node) (problems []error) {
	text, _ := os.ReadFile(file.Path) // Benthos reports it
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	for _, f := range findings(file.root, resources) {
		if f.Line < 1 || f.Line > len(lines) || !promise.Allows(lines[f.Line-1]) {
			problems = append(problems, fmt.Errorf("%s(%d,1) %s, or accept it with `# foz: allow` on this line", file.Path, f.Line, f.Text))
		}
	}
	return problems
}

// checkOverrides reports what only --set has brought about.
func checkOverrides(file config, set configfile.Node, resources []configfile.Node) (problems []error) {
	inFile := findings(file.root, resources)
	for _, f := range findings(set, resources) {
		if !slices.ContainsFunc(inFile, func(other promise.Finding) bool { return other.Text == f.Text }) {
			problems = append(problems, fmt.Errorf("with --set, %s", f.Text))
		}
	}
	return problems
}

func findings(root configfile.Node, resources []configfile.Node) []promise.Finding {
	return promise.Check(promise.Config{Root: root, Resources: resources, Ours: graph.IsOurOutput})
}

// checkLabels reports a dlq of an output, or a checkpoint_cache, that names nothing.
func checkLabels(file config, resources []configfile.Node) (problems []error) {
	unknown := func(label configfile.Node, section string) bool {
		return label.Text() != "" && !configfile.HasLabel(resources, section, label.Text())
	}
	for _, kind := range graph.OurOutputs() {
		for _, output := range file.root.Find(kind) {
			if label := output.Get(kind, "dlq"); unknown(label, "output_resources") {
				problems = append(problems, fmt.Errorf("%s(%d,1) %w", file.Path, label.Line(), failure.UnknownLabel(label.Text())))
			}
		}
	}
	for _, input := range file.root.Find("sqlserver_cdc") {
		if label := input.Get("sqlserver_cdc", "checkpoint_cache"); unknown(label, "cache_resources") {
			problems = append(problems, fmt.Errorf("%s(%d,1) checkpoint_cache is %q, but cache_resources has no such label", file.Path, label.Line(), label.Text()))
		}
	}
	return problems
}
