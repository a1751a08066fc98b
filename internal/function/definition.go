package function

import (
	"cmp"
	"errors"
	"fmt"
	"go/build"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// MaxSource is the largest file of a function.
const MaxSource = 4 << 20

// The values of the engine field.
const (
	Compiled    = "compiled"
	Interpreted = "interpreted"
)

// Definition is a go_function as a config file defines it.
type Definition struct {
	// Config is the file's path, or "" if it is not known.
	Config string
	Label  string
	// File, Code and Engine are the processor's fields.
	File, Code, Engine string
	// Settings is the processor's node in the file.
	Settings configfile.Node
	// Platform is where the function will run, if not here.
	Platform Platform
	// Draft, if set, stands in for the text of File, which need not exist.
	Draft *string
}

// DefinitionOf describes a go_function processor of a config file.
func DefinitionOf(path string, processor configfile.Node) Definition {
	settings := cmp.Or(processor.Get("go_function"), processor.Get("plugin"))
	return Definition{
		Config:   path,
		Label:    processor.Get("label").Text(),
		File:     settings.Get("file").Text(),
		Code:     settings.Get("code").Text(),
		Engine:   cmp.Or(strings.ToLower(settings.Get("engine").Text()), Compiled),
		Settings: settings,
	}
}

// Definitions lists the functions written at or below a node of a config file. It searches by key,
// and not in the graph, so that it also finds one that is passed to a template as a field.
func Definitions(path string, node configfile.Node) (all []Definition) {
	for _, processor := range node.Find("go_function") {
		all = append(all, DefinitionOf(path, processor))
	}
	return all
}

// Load reads and parses the function.
func (s Definition) Load() (*Program, error) {
	p, problems, err := s.Open()
	if err == nil {
		err = p.Report(problems...)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Open is [Definition.Load] for an editor. A program that comes with problems can't be
// built, but [Program.Check] finds the types of what did parse.
func (s Definition) Open() (*Program, []Problem, error) {
	s.Platform = cmp.Or(s.Platform, here)
	p := &Program{def: s, leftOut: map[string]string{}}
	read := p.readDir
	if s.File == "" {
		read = p.readInline
	}
	if err := read(); err != nil {
		return nil, nil, err
	}
	return p, p.parse(), nil
}

// Path is the absolute path of File.
func (s Definition) Path() (string, error) {
	if filepath.IsAbs(s.File) {
		return filepath.Clean(s.File), nil
	}
	return filepath.Abs(filepath.Join(filepath.Dir(s.Config), s.File))
}

func (p *Program) readInline() error {
	from := origin{path: "code"}
	if node := p.def.Settings.Get("code"); node.Exists() {
		config, err := filepath.Abs(p.def.Config)
		if err != nil {
			return err
		}
		from = origin{path: config, within: fmt.Sprintf("%d:%d", node.Line(), node.Column())}
		if indent, ok := node.BlockIndent(config); ok {
			from = origin{path: config, lines: node.Line(), indent: indent}
		}
	}
	p.files = []source{{code: p.def.Code, origin: from}}
	return nil
}

func (p *Program) readDir() error {
	path, err := p.def.Path()
	if err != nil {
		return err
	}
	own := source{origin: origin{path: path}}
	if p.def.Draft != nil {
		own.code = *p.def.Draft
	} else if own, err = readSource(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no function file %s (file is relative to the config)", path)
	} else if err != nil {
		return err
	}
	p.dir, p.files = filepath.Dir(path), []source{own}

	entries, err := os.ReadDir(p.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a draft's directory may be yet to come
		return err
	}
	target := build.Default
	target.GOOS, target.GOARCH, target.CgoEnabled, target.BuildTags = p.def.Platform.OS, p.def.Platform.Arch, true, []string{buildTag}
	for _, entry := range entries {
		if name := entry.Name(); name == filepath.Base(path) || !isGoSource(entry) {
			continue
		} else if match, _ := target.MatchFile(p.dir, name); !match { // nor does one that can't be opened
			continue
		}
		sibling, err := readSource(filepath.Join(p.dir, entry.Name()))
		if err != nil {
			return err
		}
		p.addIfHelper(sibling)
	}
	p.module, err = readModule(p.dir)
	return err
}

func isGoSource(entry fs.DirEntry) bool {
	return !entry.IsDir() && strings.HasSuffix(entry.Name(), ".go") && !strings.HasSuffix(entry.Name(), "_test.go")
}

func readSource(path string) (source, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > MaxSource {
		return source{}, fmt.Errorf("%s is over the limit of %d MiB for a function's file", path, MaxSource>>20)
	}
	code, err := readText(path)
	return source{code: code, origin: origin{path: path}}, err
}

func readText(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.TrimPrefix(string(text), "\uFEFF"), err
}

// addIfHelper tells a function's helper from another function, another program, or
// an editor's stand-in for what Foz supplies.
func (p *Program) addIfHelper(sibling source) {
	file, _ := parser.ParseFile(token.NewFileSet(), "", sibling.code, parser.SkipObjectResolution) // it is reported later, if the file belongs
	var names []string
	why := ""
	for _, decl := range file.Decls {
		for _, name := range declared(decl) {
			if names = append(names, name.Name); name.Name == "process" || slices.Contains(supplied, name.Name) {
				why = "declares " + name.Name
			}
		}
	}
	if file.Name.Name != "main" {
		why = "is not in package main"
	}
	if why == "" {
		p.files = append(p.files, sibling)
		return
	}
	for _, name := range names {
		p.leftOut[name] = fmt.Sprintf("%s has it, but is left out as it %s", filepath.Base(sibling.origin.path), why)
	}
}
