package cli

import (
	"cmp"
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/app/configtest"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/config/host"
)

// lintCommand adds the checks that need a whole config, or its path, which a
// component's own lint rule is not given.
func (a app) lintCommand() *cli.Command {
	return &cli.Command{
		Name:        "lint",
		Usage:       "Check configs and their functions",
		ArgsUsage:   "CONFIG...",
		Description: "Exits with status 1 if it finds a problem. DIR/... stands for every YAML file below DIR.",
		Flags: append([]cli.Flag{
			&cli.BoolFlag{Name: "deprecated", Usage: "report deprecated fields"},
			&cli.BoolFlag{Name: "labels", Usage: "report components that have no label"},
			&cli.BoolFlag{Name: "skip-env-var-check", Usage: "accept environment variables that are unset and have no default"},
			&cli.BoolFlag{Name: "verbose", Usage: "print the result for each file"},
		}, fileFlags()...),
		Action: a.lint,
	}
}

func (a app) lint(c *cli.Context) error {
	targets := c.Args().Slice()
	if path := c.String("config"); path != "" {
		targets = append(targets, path)
	}
	benthosErr := a.benthosLint(c, c.Command.Flags, targets)
	paths, err := expand(targets)
	if err != nil {
		return cmp.Or(benthosErr, err)
	}
	resources, err := withResources(c, "")
	if err != nil {
		return cmp.Or(benthosErr, err)
	}
	templates, err := templatesOf(c)
	if err != nil {
		return cmp.Or(benthosErr, err)
	}

	var targetFiles []host.File
	for _, path := range paths {
		targetFiles = append(targetFiles, host.File{Path: path})
	}
	extra, extraErr := readExpanded(resources, templates)
	mains, mainsErr := readExpanded(targetFiles, templates)
	problems := []error{extraErr, mainsErr}
	for _, file := range read(slices.Concat(resources, targetFiles)) {
		problems = append(problems, checkFunctions(c.Context, file)...)
	}
	var common []configfile.Node // files with no stream serve the others, as the main config of streams mode does
	for _, file := range mains {
		if !file.root.HasStream() {
			common = append(common, file.root)
		}
	}
	for _, main := range mains {
		files := append([]config{main}, extra...)
		g := graph.Build(main.root, append(roots(extra), common...)...)
		problems = append(problems, checkGuarantees(main, g)...)
		if main.root.Get("tests").Exists() {
			_, err := configtest.Read(main.Path)
			problems = append(problems, err)
		}
		for _, file := range files {
			problems = slices.Concat(problems, checkKafka(file, main.root, common), checkDeadLetters(file, g), checkLabels(file, g))
		}
	}
	return cmp.Or(errors.Join(problems...), benthosErr)
}
