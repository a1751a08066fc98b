// Package scaffold makes the directory of a new function.
package scaffold

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/function/exports"
)

// Config is the name of the sample config.
const Config = "pipeline.yaml"

//go:embed files.txtar
var files []byte

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Write fills a directory, which it makes if need be. It replaces no file.
func Write(dir string) error {
	full, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	// A module named as the directory alone could clash with the standard library.
	name := cmp.Or(strings.Trim(notInName.ReplaceAllString(strings.ToLower(filepath.Base(full)), "-"), "-"), "function")
	archive := txtar.Parse(files)
	archive.Files = append(archive.Files,
		txtar.File{Name: "go.mod", Data: fmt.Appendf(nil, "module %s.function\n\ngo %s.0\n\n%s", name, strings.TrimPrefix(exports.GoVersion(), "go"), function.Requires)},
		txtar.File{Name: "go.sum", Data: []byte(function.Sums)},
	)
	for _, file := range archive.Files {
		if _, err := os.Lstat(filepath.Join(dir, file.Name)); err == nil {
			return fmt.Errorf("%s already has a %s: give a new directory", dir, file.Name)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, file := range archive.Files {
		if err := os.WriteFile(filepath.Join(dir, file.Name), file.Data, 0o644); err != nil {
			return err
		}
	}
	return nil
}
