package engine

import (
	"fmt"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Reads observes the results of an input's reads. Its calls don't overlap.
type Reads interface {
	Succeeded()
	Failed(error)
	// Ended says that the input reads no more, for whatever reason.
	Ended()
}

// WatchReads calls watch as each of env's inputs is built.
//
// Benthos only logs a failed read, so each input gets a logger that knows the
// lines of the read loop. It sees them at any log level.
func WatchReads(env *service.Environment, watch func(kind string, res *service.Resources) Reads) {
	intercept(env, "inputs", func(c construction) []reflect.Value {
		if mgr := manager(c.res); mgr.Elem().FieldByName("logger").IsValid() { // the input's own copy, unless it is a mock
			log := hidden(mgr, "logger")
			log.Set(reflect.ValueOf(listen(log.Interface(), watch(c.kind, c.res), service.NewInternalResources)))
		}
		return c.build()
	})
}

type logger[Self any] interface {
	WithFields(map[string]string) Self
	With(...any) Self
	Fatal(string, ...any)
	Error(string, ...any)
	Warn(string, ...any)
	Info(string, ...any)
	Debug(string, ...any)
	Trace(string, ...any)
}

// listen exists to have the compiler infer types, as nacking does.
func listen[Manager interface{ Logger() Log }, Log any](log any, reads Reads, _ func(Manager) *service.Resources) any {
	return listener[Log]{log.(logger[Log]), reads}
}

type listener[Log any] struct {
	logger[Log]
	reads Reads
}

func (l listener[Log]) Error(format string, args ...any) {
	l.logger.Error(format, args...)
	switch format {
	case "Failed to read message: %v\n":
		l.reads.Failed(args[0].(error))
	case "Maximum number of connection attempt retries has been met, gracefully terminating input %v":
		l.reads.Failed(fmt.Errorf("%v ran out of attempts to connect", args[0]))
	}
}

func (l listener[Log]) Debug(format string, args ...any) {
	if l.logger.Debug(format, args...); format == "Waiting for pending acks to resolve before shutting down." {
		l.reads.Ended()
	}
}

func (l listener[Log]) Trace(format string, args ...any) {
	if l.logger.Trace(format, args...); format == "Consumed %v messages from '%v'.\n" {
		l.reads.Succeeded()
	}
}
