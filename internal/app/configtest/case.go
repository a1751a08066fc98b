// Package configtest runs the tests of a config. It takes Benthos's test format,
// and adds keys, headers, errors and dead letters to it.
//
// Benthos's own runner can't be extended: it has no hook around a case, never
// closes a processor, and passes a test whose condition is misspelled.
package configtest

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/model/message"
)

// Case is one test.
type Case struct {
	Name             string               `yaml:"name" doc:"The test's name."`
	Environment      map[string]string    `yaml:"environment" doc:"Variables for the config and its functions."`
	TargetProcessors string               `yaml:"target_processors" doc:"The label or JSON pointer of the processors to run."`
	TargetMapping    string               `yaml:"target_mapping" doc:"A Bloblang file to run instead of processors."`
	Mocks            map[string]yaml.Node `yaml:"mocks" doc:"Components to put in place of others, by label or JSON pointer."`
	InputBatch       []input              `yaml:"input_batch" doc:"The messages to send."`
	InputBatches     [][]input            `yaml:"input_batches" doc:"Several batches to send."`
	OutputBatches    [][]conditions       `yaml:"output_batches" doc:"Conditions for each message of each batch that comes out."`
	// DeadLetters is nil if they are not checked.
	DeadLetters []conditions `yaml:"dead_letters" doc:"Conditions for each dead letter."`

	Line int `yaml:"-"`
}

type input struct {
	Content     string         `yaml:"content" doc:"The value, as text."`
	JSONContent any            `yaml:"json_content" doc:"The value, as JSON. Decimals are read as floats."`
	FileContent string         `yaml:"file_content" doc:"A file that holds the value."`
	Key         string         `yaml:"key" doc:"The key."`
	Metadata    map[string]any `yaml:"metadata" doc:"The headers."`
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
