package function

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/foz-stream/foz/internal/configfile"
)

// maxSource is the largest function file.
const maxSource = 4 << 20

// Site is a go_function in a config file.
type Site struct {
	// Config is the file's path, or "" if it is not known.
	Config string
	Label  string
	// File and Code are the processor's fields.
	File, Code string
	// Settings is the processor's node in the file.
	Settings configfile.Node
}

// Sites lists the functions at or below a node of a config file.
func Sites(path string, node configfile.Node) []Site {
	var sites []Site
	for _, processor := range node.Find("go_function") {
		settings := processor.Get("go_function")
		sites = append(sites, Site{
			Config:   path,
			Label:    processor.Get("label").Text(),
			File:     settings.Get("file").Text(),
			Code:     settings.Get("code").Text(),
			Settings: settings,
		})
	}
	return sites
}

// Load reads and parses the site's function.
func (s Site) Load() (*Program, error) {
	if s.File == "" {
		src := Source{Code: s.Code, File: "code", Line: 1}
		if code := s.Settings.Get("code"); code.IsBlock() {
			config, err := filepath.Abs(s.Config)
			if err != nil {
				return nil, err
			}
			src.File, src.Line, src.Indented = config, code.Line()+1, true
		}
		return Parse(src)
	}

	path := s.File
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(s.Config), path)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no function file %s (file is relative to the config)", path)
	} else if err == nil && info.Size() > maxSource {
		return nil, fmt.Errorf("%s is over the limit of %d MiB for a function file", path, maxSource>>20)
	}
	code, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(Source{Code: string(code), File: path, Line: 1})
}
