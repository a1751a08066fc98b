package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/function/scaffold"
)

func (a app) fnCommand() *cli.Command {
	return &cli.Command{
		Name:  "fn",
		Usage: "Start a Go function, or build functions ahead of time",
		Subcommands: []*cli.Command{{
			Name:      "new",
			Usage:     "Make a function's directory, with a Go test, a config and a config test",
			ArgsUsage: "DIR",
			Action:    newFunction,
		}, {
			Name:      "build",
			Usage:     "Compile the functions of configs, for hosts with no Go toolchain",
			ArgsUsage: "CONFIG...",
			Description: "The executables go in " + function.BuiltDir + " beside each config. Ship that directory with the config and the functions' source, " +
				"by which a stale build is detected. DIR/... stands for every YAML file below DIR.",
			Flags: append([]cli.Flag{
				&cli.StringFlag{Name: "platform", Usage: "build for another `OS/ARCH`, such as linux/arm64"},
			}, fileFlags()...),
			Action: a.buildFunctions,
		}},
	}
}

func newFunction(c *cli.Context) error {
	if c.NArg() != 1 || c.Args().First() == "" {
		return errors.New("give one directory to make: foz fn new DIR")
	}
	dir := c.Args().First()
	if err := scaffold.Write(dir); err != nil {
		return err
	}
	config := filepath.Join(dir, scaffold.Config)
	if strings.Contains(config, " ") {
		config = strconv.Quote(config)
	}
	fmt.Printf("Made %s. Edit %s, then:\n\n  foz test %s\n  foz run %[3]s\n", dir, filepath.Join(dir, "process.go"), config)
	return nil
}

func (a app) buildFunctions(c *cli.Context) error {
	var platform function.Platform
	if c.IsSet("platform") {
		if platform.OS, platform.Arch, _ = strings.Cut(c.String("platform"), "/"); platform.OS == "" || platform.Arch == "" {
			return errors.New("--platform must be OS/ARCH, such as linux/arm64 or windows/amd64")
		}
	}
	if slices.ContainsFunc(c.Args().Slice(), func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		return errors.New("flags go before the configs")
	}
	paths, err := expand(append(c.Args().Slice(), listFlag(c, "resources")...))
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return errors.New("give the configs to build for: foz fn build CONFIG")
	}
	if err := a.lintFields(c, c.Args().Slice()...); err != nil {
		return err
	}
	built := 0
	for _, path := range paths {
		programs, err := compiledFunctions(path, platform)
		if err != nil {
			return err
		}
		if len(programs) == 0 {
			continue
		}
		executables, err := function.Prebuild(c.Context, programs, func(text string) { fmt.Fprintln(os.Stderr, text) })
		if err != nil {
			return err
		}
		built += len(executables)
		fmt.Println(strings.Join(executables, "\n"))
	}
	if built == 0 {
		fmt.Fprintln(os.Stderr, "There is no compiled go_function to build")
	}
	return nil
}

func compiledFunctions(path string, platform function.Platform) (programs []*function.Program, err error) {
	root, err := configfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := checkVariables(path); err != nil {
		return nil, err
	}
	for _, def := range function.Definitions(path, root) {
		if def.Platform = platform; def.Engine == function.Interpreted {
			continue
		}
		if def.File == "" && def.Code == "" {
			return nil, placed(def, errors.New("go_function has no file or code: is its environment variable set?"))
		}
		program, err := def.Load()
		if err != nil {
			return nil, placed(def, err)
		}
		programs = append(programs, program)
	}
	return programs, nil
}
