// Package configtest runs the tests of a config. It takes Benthos's test format,
// and adds keys, headers, errors and dead letters to it.
//
// Benthos's own runner can't be extended: it has no hook around a case, never
// closes a processor, and passes a test whose condition is misspelled.
package configtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/message"
)

// Case is one test.
type Case struct {
	Name             string               `yaml:"name"`
	Environment      map[string]string    `yaml:"environment"`
	TargetProcessors string               `yaml:"target_processors"`
	TargetMapping    string               `yaml:"target_mapping"`
	Mocks            map[string]yaml.Node `yaml:"mocks"`
	InputBatch       []input              `yaml:"input_batch"`
	InputBatches     [][]input            `yaml:"input_batches"`
	OutputBatches    [][]conditions       `yaml:"output_batches"`
	// DeadLetters is nil if they are not checked.
	DeadLetters []conditions `yaml:"dead_letters"`

	Line int `yaml:"-"`
}

type input struct {
	Content     string         `yaml:"content"`
	JSONContent any            `yaml:"json_content"`
	FileContent string         `yaml:"file_content"`
	Key         string         `yaml:"key"`
	Metadata    map[string]any `yaml:"metadata"`
}

// Field stands in for Benthos's tests field in the config schema, as [Read] checks it.
func Field() *service.ConfigField {
	return service.NewAnyListField("tests").Description("Tests for `foz test`.").Optional().Advanced()
}

var (
	yamlLine    = regexp.MustCompile(`^line (\d+): `)
	yamlWording = strings.NewReplacer(" not found in type configtest.Case", " is not one that a test has",
		" not found in type configtest.input", " is not one that an input has",
		" not found in type configtest.conditions", " is not a condition", "configtest.", "")
)

// Read reads the tests in a file. Variables in them are not replaced.
func Read(path string) ([]Case, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Tests []Case
		Rest  map[string]yaml.Node `yaml:",inline"`
	}
	strict := yaml.NewDecoder(bytes.NewReader(text))
	strict.KnownFields(true)
	var wrong *yaml.TypeError
	if err := strict.Decode(&file); errors.As(err, &wrong) {
		var problems []error
		for _, problem := range wrong.Errors {
			problems = append(problems, errors.New(path+yamlLine.ReplaceAllString(yamlWording.Replace(problem), "($1,1) ")))
		}
		return nil, errors.Join(problems...)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	var places struct{ Tests []yaml.Node }
	if err := yaml.Unmarshal(text, &places); err != nil {
		return nil, err
	}
	if len(places.Tests) != len(file.Tests) {
		return nil, fmt.Errorf("%s has an empty test", path)
	}
	for i := range file.Tests {
		file.Tests[i].Line = places.Tests[i].Line
	}
	return file.Tests, nil
}

// beside resolves a path that a test gives.
func beside(config, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(config), path)
}

func (c Case) inputs(config string) (batches []service.MessageBatch, err error) {
	for _, inputs := range append(c.InputBatches, c.InputBatch) {
		var batch service.MessageBatch
		for _, in := range inputs {
			m, err := in.message(config)
			if err != nil {
				return nil, err
			}
			batch = append(batch, m)
		}
		if len(batch) > 0 {
			batches = append(batches, batch)
		}
	}
	return batches, nil
}

func (in input) message(config string) (m *service.Message, err error) {
	value := []byte(in.Content)
	if in.FileContent != "" {
		value, err = os.ReadFile(beside(config, in.FileContent))
	} else if in.JSONContent != nil {
		value, err = json.Marshal(in.JSONContent)
	}
	m = service.NewMessage(value)
	for name, v := range in.Metadata {
		m.MetaSetMut(name, v)
	}
	if in.Key != "" {
		m.MetaSetMut(message.MetaKey, in.Key)
	}
	return m, err
}
