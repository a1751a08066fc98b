package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/app/configtest"
	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/function"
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
	stock := a.stockLint(c, c.Command.Flags, targets)
	paths, err := expand(targets)
	if err != nil {
		return cmp.Or(stock, err)
	}
	resources, err := withResources(c, "")
	if err != nil {
		return cmp.Or(stock, err)
	}
	templates, err := templatesOf(c)
	if err != nil {
		return cmp.Or(stock, err)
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
		files, path := append([]config{main}, extra...), main.Path
		resources := append(shared(files), common...)
		problems = append(problems, checkPromises(main, resources)...)
		if files[0].root.Get("tests").Exists() {
			_, err := configtest.Read(path)
			problems = append(problems, err)
		}
		for _, file := range files {
			problems = append(problems, checkKafka(file, main.root, common)...)
			problems = append(problems, checkDeadLetters(file, main.root, resources)...)
			if main.root.HasStream() {
				problems = append(problems, checkLabels(file, resources)...)
			}
		}
	}
	return cmp.Or(errors.Join(problems...), stock)
}

// checkDeadLetters reports functions of a stream that make dead letters with
// nowhere to send them.
func checkDeadLetters(file config, stream configfile.Node, resources []configfile.Node) (problems []error) {
	if !stream.HasStream() {
		return nil // a file of resources alone has no stream to judge by
	}
	hasDefault := kafka.TakesDeadLetters(stream, resources)
	for _, site := range function.Sites(file.Path, file.root) {
		fault := failure.CheckDestination(site.Settings, resources, hasDefault)
		if fault == nil && !hasDefault && site.Settings.Get("dlq").Text() == "" {
			if program, err := site.Load(); err == nil && program.SendsDLQ.IsValid() {
				fault = fmt.Errorf("%s calls sendDlq, but %w", program.Place(program.SendsDLQ.String()), failure.ErrNowhere)
			}
		}
		if fault != nil {
			problems = append(problems, fmt.Errorf("%s(%d,1) %w", file.Path, site.Settings.Line(), fault))
		}
	}
	return problems
}
