package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/configfile"
	"github.com/foz-stream/foz/internal/host"
)

// testCommand runs Benthos's test on one config at a time, so that a function's
// file is found beside the config that names it.
func (a app) testCommand() *cli.Command {
	return &cli.Command{
		Name:      "test",
		Usage:     "Run the tests of configs",
		ArgsUsage: "CONFIG...",
		Description: "A config's tests are under its `tests` key, or in NAME" + testSuffix + ".yaml beside it. " +
			"Exits with status 1 if one fails. DIR/... stands for every YAML file below DIR.",
		Flags:  append([]cli.Flag{&cli.StringFlag{Name: "log", Usage: "print components' logs from this level up"}}, fileFlags()...),
		Action: a.test,
	}
}

func (a app) test(c *cli.Context) error {
	if len(listFlag(c, "set")) > 0 {
		return errors.New("--set can't be used with test")
	}
	paths, err := expand(c.Args().Slice())
	if err != nil {
		return err
	}
	var failed error
	var tested []string
	for _, path := range paths {
		ext := filepath.Ext(path)
		base := strings.TrimSuffix(strings.TrimSuffix(filepath.Clean(path), ext), testSuffix)
		tests, has := testsOf(base, ext)
		if !has || slices.Contains(tested, base+ext) {
			continue
		}
		tested = append(tested, base+ext)

		files, err := withResources(c, base+ext)
		if err != nil {
			return err
		}
		host.Set(host.Invocation{Testing: true, Files: append(files, otherTargets(base+ext, tests)...)})
		if err := a.benthos(c.Context, append(passOn(c), base+ext)); errors.Is(err, errReported) {
			failed = err
		} else if err != nil {
			return err
		}
	}
	if len(tested) == 0 {
		return errors.New("no tests were found")
	}
	return failed
}

// testsOf finds a config's tests. A file that can't be read counts as having
// some, so that Benthos says what is wrong with it.
func testsOf(base, ext string) (tests []configfile.Node, has bool) {
	root, err := configfile.Read(base + testSuffix + ext)
	if errors.Is(err, os.ErrNotExist) {
		root, err = configfile.Read(base + ext)
	}
	tests = root.Get("tests").Items()
	return tests, len(tests) > 0 || err != nil && isYAML(ext)
}

// otherTargets lists the files that tests reach by target_processors: FILE#PATH.
func otherTargets(config string, tests []configfile.Node) (files []host.File) {
	for _, test := range tests {
		if path, _, ok := strings.Cut(test.Get("target_processors").Text(), "#"); ok && path != "" {
			files = append(files, host.File{Path: filepath.Join(filepath.Dir(config), path)})
		}
	}
	return files
}
