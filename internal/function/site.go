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

// Site is a go_function in a config file.
type Site struct {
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

// SiteOf describes a go_function processor of a config file.
func SiteOf(path string, processor configfile.Node) Site {
	settings := cmp.Or(processor.Get("go_function"), processor.Get("plugin"))
	return Site{
		Config:   path,
		Label:    processor.Get("label").Text(),
		File:     settings.Get("file").Text(),
		Code:     settings.Get("code").Text(),
		Engine:   cmp.Or(strings.ToLower(settings.Get("engine").Text()), Compiled),
		Settings: settings,
	}
}

// Sites lists the functions written at or below a node of a config file. It searches by key,
// and not in the graph, so that it also finds one that is passed to a template as a field.
func Sites(path string, node configfile.Node) (all []Site) {
	for _, processor := range node.Find("go_function") {
		all = append(all, SiteOf(path, processor))
	}
	return all
}

// Load reads and parses the site's function.
func (s Site) Load() (*Program, error) {
	p, problems, err := s.Open()
	if err == nil {
		err = p.Report(problems...)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Open is [Site.Load] for an editor. A program that comes with problems can't be
// built, but [Program.Check] finds the types of what did parse.
func (s Site) Open() (*Program, []Problem, error) {
	s.Platform = cmp.Or(s.Platform, here)
	p := &Program{site: s, leftOut: map[string]string{}}
	read := p.readFolder
	if s.File == "" {
		read = p.readInline
	}
	if err := read(); err != nil {
		return nil, nil, err
	}
	return p, p.parse(), nil
}

// Path is the absolute path of File.
func (s Site) Path() (string, error) {
	if filepath.IsAbs(s.File) {
		return filepath.Clean(s.File), nil
	}
	return filepath.Abs(filepath.Join(filepath.Dir(s.Config), s.File))
}

func (p *Program) readInline() error {
	from := origin{path: "code"}
	if node := p.site.Settings.Get("code"); node.Exists() {
		config, err := filepath.Abs(p.site.Config)
		if err != nil {
			return err
		}
		from = origin{path: config, within: fmt.Sprintf("%d:%d", node.Line(), node.Column())}
		if indent, ok := node.BlockIndent(config); ok {
			from = origin{path: config, lines: node.Line(), indent: indent}
		}
	}
	p.files = []source{{code: p.site.Code, origin: from}}
	return nil
}

func (p *Program) readFolder() error {
	path, err := p.site.Path()
	if err != nil {
		return err
	}
	own := source{origin: origin{path: path}}
	if p.site.Draft != nil {
		own.code = *p.site.Draft
	} else if own, err = readSource(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no function file %s (file is relative to the config)", path)
	} else if err != nil {
		return err
	}
	p.dir, p.files = filepath.Dir(path), []source{own}

	entries, err := os.ReadDir(p.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a draft's folder may be yet to come
		return err
	}
	target := build.Default
	target.GOOS, target.GOARCH, target.CgoEnabled, target.BuildTags = p.site.Platform.OS, p.site.Platform.Arch, true, []string{buildTag}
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
		p.consider(sibling)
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

// consider tells a function's helper from another function, another program, or
// an editor's stand-in for what Foz supplies.
func (p *Program) consider(sibling source) {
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
