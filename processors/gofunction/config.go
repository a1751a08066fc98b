// Package gofunction registers the go_function processor, which runs a user's
// Go function on each message.
package gofunction

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/engine"
	"github.com/foz-stream/foz/internal/failure"
)

const (
	name = "go_function"

	fieldFile    = "file"
	fieldCode    = "code"
	fieldEngine  = "engine"
	fieldTimeout = "timeout"

	oneSource = "go_function needs exactly one of file and code"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Mapping").
		Summary("Runs a Go function on each message.").
		Description("The function is one file in `package main` that declares "+
			"`func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error)`. "+
			"It is built with the Go toolchain and runs as a child process, with the trust of the config.").
		Fields(
			service.NewStringField(fieldFile).
				Description("The function's file, relative to the config file.").
				Example("functions/orders/process.go").Optional(),
			service.NewStringField(fieldCode).
				Description("The function's text, in place of `file`.").Optional(),
			service.NewStringEnumField(fieldEngine, "compiled").
				Description("How the function is run.").Default("compiled").Advanced(),
			service.NewDurationField(fieldTimeout).
				Description("The limit for one call of `process`, not counting its time in `sendDlq`.").Default("30s"),
		).
		Fields(failure.ProcessorFields()...).
		LintRule(`root = if (this.file == null && this.code == null) || (this.file.or("") != "" && this.code.or("") != "") { [ "` + oneSource + `" ] }`)
}

func init() {
	service.MustRegisterBatchProcessor(name, spec(), func(conf *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
		p, err := newProcessor(conf, res)
		if err != nil {
			return nil, err
		}
		return engine.Nacking(p, res), nil
	})
}
