package configfile

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// variable matches ${{ESCAPED}}, or ${NAME:default|base64decode}.
var variable = regexp.MustCompile(`\$\{\{([\w.]+(?::[^{}]*)?)\}\}|\$\{([\w.]+)(?::((?:\$\{[^}]+\}|[^}])*?))?(\|base64decode)?\}`)

// Read parses a config file, with environment variables replaced.
func Read(path string) (Node, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Node{}, err
	}
	return Parse(variable.ReplaceAllStringFunc(string(text), func(match string) string {
		parts := variable.FindStringSubmatch(match)
		if parts[2] == "" {
			return "${" + parts[1] + "}"
		}
		value := cmp.Or(os.Getenv(parts[2]), parts[3])
		if parts[4] != "" {
			decoded, _ := base64.StdEncoding.DecodeString(value) // Benthos reports it
			value = string(decoded)
		}
		return strings.ReplaceAll(value, "\n", `\n`) // as Benthos does, so lines keep their numbers
	}))
}

// Parse parses YAML as it is written.
func Parse(text string) (Node, error) {
	var root yaml.Node
	err := yaml.Unmarshal([]byte(text), &root)
	return Wrap(&root), err
}

// Variable is a ${NAME} as it is written in a file.
type Variable struct {
	Text         string
	Line, Column int
}

// marker stands for a variable, between two private-use characters.
var marker = regexp.MustCompile("\uE000(\\d+)\uE001")

// VariablesWithin lists the variables that are a part, but not the whole, of one
// field of one type of component.
func VariablesWithin(path, kind, field string) (found []Variable) {
	content, _ := os.ReadFile(path) // Benthos reports a broken file
	text := string(content)
	var all []Variable
	var marked strings.Builder
	end := 0
	for _, at := range variable.FindAllStringSubmatchIndex(text, -1) {
		if escaped := at[2] >= 0; !escaped {
			fmt.Fprintf(&marked, "%s\uE000%d\uE001", text[end:at[0]], len(all))
			before := text[:at[0]]
			all = append(all, Variable{text[at[0]:at[1]], strings.Count(before, "\n") + 1, at[0] - strings.LastIndex(before, "\n")})
			end = at[1]
		}
	}
	root, _ := Parse(marked.String() + text[end:])
	for _, component := range root.Find(kind) {
		value := strings.TrimSpace(component.Get(kind, field).Text())
		for _, match := range marker.FindAllStringSubmatch(value, -1) {
			if i, _ := strconv.Atoi(match[1]); match[0] != value && i < len(all) {
				found = append(found, all[i])
			}
		}
	}
	return found
}
