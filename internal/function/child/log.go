package child

import (
	"encoding/json"
	"fmt"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/foz-stream/foz/internal/function/wire"
)

func newLogger(debug bool) *zap.Logger {
	level := zapcore.InfoLevel
	if debug {
		level = zapcore.DebugLevel
	}
	return zap.New(core{LevelEnabler: level})
}

// core sends each line to Foz at once, so that a crash doesn't take the last ones.
type core struct {
	zapcore.LevelEnabler
	fields []zapcore.Field
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	object := zapcore.NewMapObjectEncoder()
	if entry.LoggerName != "" {
		object.AddString("logger", entry.LoggerName)
	}
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(object)
	}
	pairs := make([]wire.Pair, 0, len(object.Fields))
	for name, value := range object.Fields {
		pairs = append(pairs, wire.Pair{Name: name, Value: fieldText(value)})
	}
	level := wire.Level(min(entry.Level, zapcore.ErrorLevel) - zapcore.DebugLevel)
	out.send(wire.Log, func(e *wire.Encoder) {
		e.Int(int(level))
		e.Text(entry.Message)
		e.Pairs(pairs)
	})
	return nil
}

func (core) Sync() error { return nil }

func fieldText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case fmt.Stringer:
		return v.String()
	}
	if text, err := json.Marshal(value); err == nil {
		return string(text)
	}
	return fmt.Sprint(value)
}
