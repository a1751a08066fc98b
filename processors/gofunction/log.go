package gofunction

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/function/wire"
)

func (p *processor) logLine(line function.LogLine) {
	fields := make([]any, 0, 2*len(line.Fields))
	for _, field := range line.Fields {
		switch field.Name {
		case "label", "path", "stream": // these identify the processor
			field.Name = "fields." + field.Name
		}
		fields = append(fields, field.Name, field.Value)
	}
	switch log := p.log.With(fields...); line.Level {
	case wire.Debug:
		log.Debugf("%s", line.Text)
	case wire.Info:
		log.Infof("%s", line.Text)
	case wire.Warn:
		log.Warnf("%s", line.Text)
	default:
		log.Errorf("%s", line.Text)
	}
}

func logTo(test host.Test) func(function.LogLine) {
	return func(line function.LogLine) {
		var fields [][2]string
		for _, field := range line.Fields {
			fields = append(fields, [2]string{field.Name, field.Value})
		}
		test.Log([]string{"debug", "info", "warn", "error"}[min(max(line.Level, wire.Debug), wire.Error)], line.Text, fields)
	}
}

// debugEnabled spares the function from sending lines that nobody will see. The
// logger won't tell its level, but it formats only the lines that it keeps.
func debugEnabled(log *service.Logger) bool {
	var probe formatProbe
	log.Debugf("%v", &probe)
	return bool(probe)
}

type formatProbe bool

func (p *formatProbe) String() string {
	*p = true
	return "The function's debug lines are shown"
}
