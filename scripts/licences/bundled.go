package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// pageLicences is written by web/build.js. Each text follows a heading.
const pageLicences = "internal/app/console/page/licences.txt"

var heading = regexp.MustCompile(`(?m)^-- (\S+) (\S+) --$`)

// bundled lists the npm packages in the console's page. dir is any folder of Foz's module.
func bundled(dir string) (modules []module, err error) {
	goMod, err := goCommand(dir, nil, "env", "GOMOD")
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(filepath.Dir(strings.TrimSpace(goMod)), pageLicences))
	if err != nil {
		return nil, err
	}
	licences := heading.Split(string(text), -1)[1:]
	for i, found := range heading.FindAllStringSubmatch(string(text), -1) {
		modules = append(modules, module{"npm:" + found[1], found[2], []document{{"LICENSE", []byte(licences[i]), true}}})
	}
	if len(modules) == 0 {
		return nil, errors.New(pageLicences + " lists no package")
	}
	return modules, nil
}
