package configtest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// Suffix ends the name of a file of tests, before its extension.
const Suffix = "_benthos_test"

// FileBeside is the file that has a config's tests, if it exists, in place of the config's tests key.
func FileBeside(config string) string {
	ext := filepath.Ext(config)
	return strings.TrimSuffix(config, ext) + Suffix + ext
}

// Field stands in for Benthos's tests field in the config schema, as [Read] checks it.
func Field() *service.ConfigField {
	return service.NewAnyListField("tests").Description("Tests for `foz test`.").Optional().Advanced()
}

// Read reads the tests in a file. Variables in them are not replaced.
func Read(path string) ([]Case, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	asYAML, parse := text, configfile.Parse
	if !strings.HasSuffix(path, Suffix+filepath.Ext(path)) { // it is a config
		asYAML, parse = []byte(configfile.MaskVariables(string(text))), configfile.ParseKeepingVariables
	}
	if err := checkFields(path, asYAML); err != nil {
		return nil, err
	}
	root, _ := parse(string(text)) // it has been parsed once
	if !root.Get("tests").Exists() {
		return nil, fmt.Errorf("%s has no tests key", path)
	}
	var cases []Case
	var problems []error
	for _, test := range root.Get("tests").Items() {
		for _, expected := range expectations(test) {
			if query := expected.Get("bloblang"); query.Exists() {
				if _, err := bloblang.Parse(query.Text()); err != nil || query.Text() == "" {
					problems = append(problems, fmt.Errorf("%s(%d,1) bloblang: %w", path, query.Line(), cmp.Or(err, errors.New("it is empty"))))
				}
			}
		}
		c := Case{Line: test.Line()}
		problems = append(problems, expandNulls(test.Copy()).Decode(&c))
		cases = append(cases, c)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return cases, nil
}

var (
	yamlLine    = regexp.MustCompile(`^line (\d+): `)
	yamlWording = strings.NewReplacer(" not found in type configtest.Case", " is not one that a test has",
		" not found in type configtest.input", " is not one that an input has",
		" not found in type configtest.conditions", " is not a condition", "configtest.", "")
)

func checkFields(path string, text []byte) error {
	var file struct {
		Tests []Case
		Rest  map[string]yaml.Node `yaml:",inline"`
	}
	strict := yaml.NewDecoder(bytes.NewReader(text))
	strict.KnownFields(true)
	var problems []error
	err := strict.Decode(&file)
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		for _, problem := range wrong.Errors {
			problems = append(problems, errors.New(path+yamlLine.ReplaceAllString(yamlWording.Replace(problem), "($1,1) ")))
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return errors.Join(problems...)
}

func flatten(batches configfile.Node) (messages []configfile.Node) {
	for _, batch := range batches.Items() {
		messages = append(messages, batch.Items()...)
	}
	return messages
}

func expectations(test configfile.Node) []configfile.Node {
	return append(flatten(test.Get("output_batches")), test.Get("dead_letters").Items()...)
}

// expandNulls replaces each null by what it stands for, as decoding would take it for a
// field or a message that is not there, and so check nothing.
func expandNulls(test configfile.Node) configfile.Node {
	expand := func(n configfile.Node, text string) {
		if n.IsNull() {
			meaning, _ := configfile.Parse(text)
			n.Replace(meaning)
		}
	}
	expand(test.Get("dead_letters"), "[]")
	for _, m := range slices.Concat(expectations(test), flatten(test.Get("input_batches")), test.Get("input_batch").Items()) {
		expand(m, "{}")
		for field, text := range map[string]string{"content_equals": "''", "key_equals": "''", "error_contains": "''",
			"headers_equal": "{}", "json_equals": "'null'", "json_contains": "'null'"} {
			expand(m.Get(field), text)
		}
		if m.Get("json_content").IsNull() {
			m.Set("content", configfile.String("null"))
		}
	}
	return test
}
