package gofunction

import (
	"context"
	"os"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/function/interpreter"
)

// starter knows how to start a function's processes.
type starter struct {
	prepare func(context.Context) (function.Command, error)

	mu    sync.Mutex
	ready function.Command
}

func newStarter(engine string, program *function.Program, log *service.Logger) *starter {
	if engine == function.Interpreted {
		log.Warn("This function is interpreted, which can give other results than the compiler, and is slower. Check it with `foz test --compare-engines`")
		return &starter{prepare: func(context.Context) (function.Command, error) { return interpreter.Command(program) }}
	}
	return &starter{prepare: func(ctx context.Context) (function.Command, error) {
		exe, err := program.Build(ctx, log.Info)
		return function.Command{Path: exe, Place: program.Place}, err
	}}
}

// command prepares again only if the executable has gone: a long run can outlive the cache.
func (s *starter) command(ctx context.Context) (command function.Command, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, missing := os.Stat(s.ready.Path); missing != nil {
		s.ready, err = s.prepare(ctx)
	}
	return s.ready, err
}
