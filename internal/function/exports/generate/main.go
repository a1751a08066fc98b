// Generate writes exports.zip in the working directory.
package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"go/version"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

var patterns = []string{"std", "go.uber.org/zap", "go.uber.org/zap/buffer", "go.uber.org/zap/zapcore", "go.uber.org/zap/zapio",
	"go.uber.org/multierr", "github.com/tidwall/gjson", "github.com/tidwall/sjson", "github.com/tidwall/match", "github.com/tidwall/pretty"}

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule,
		Env:  append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0"),
	}, patterns...)
	if err != nil {
		return err
	}
	if packages.PrintErrors(loaded) > 0 {
		return errors.New("the packages don't load")
	}
	slices.SortFunc(loaded, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })

	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	versions := []string{version.Lang(runtime.Version())}
	for _, pkg := range loaded {
		if slices.ContainsFunc(strings.Split(pkg.PkgPath, "/"), func(part string) bool { return part == "internal" || part == "vendor" || part == "unsafe" }) {
			continue
		}
		if pkg.Module != nil {
			versions = append(versions, pkg.Module.Path+" "+pkg.Module.Version)
		}
		file, err := archive.Create(pkg.PkgPath + ".x")
		if err != nil {
			return err
		}
		// With no file set, no path of this machine is recorded.
		if err := gcexportdata.Write(file, nil, pkg.Types); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.SetComment(strings.Join(slices.Compact(versions), "\n")), archive.Close()); err != nil {
		return err
	}
	return os.WriteFile("exports.zip", out.Bytes(), 0o644)
}
