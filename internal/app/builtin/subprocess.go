package builtin

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
)

// subprocess takes the place of Benthos's input, which never looks at the
// command's exit status, and takes each line of standard error for a failed read.
type subprocess struct {
	name     string
	args     []string
	maxLine  int
	restarts bool
	log      *service.Logger

	// lines is closed when the command has ended, after which err is set.
	lines chan []byte
	err   error
	kill  context.CancelFunc
}

func newSubprocess(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
	f := fields.Read(conf)
	s := &subprocess{name: f.String("name"), args: f.Strings("args"), maxLine: f.Int("max_buffer"), restarts: f.Bool("restart_on_exit"), log: res.Logger(), kill: func() {}}
	f.Option("codec", "lines")
	return service.AutoRetryNacksBatched(s), f.Err()
}

func (s *subprocess) Connect(context.Context) error {
	life, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(life, s.name, s.args...)
	cmd.Stderr, cmd.WaitDelay = errorLog{s.log}, time.Second
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if s.kill = kill; err != nil {
		kill()
		return err
	}
	s.lines = make(chan []byte)
	go func() {
		defer close(s.lines)
		defer kill()
		unread := s.send(life, stdout)
		if unread != nil {
			kill()
		}
		if _ = cmd.Wait(); unread != nil { // ProcessState has the result
			s.err = fmt.Errorf("reading from %s: %w: raise max_buffer", s.name, unread)
		} else if !cmd.ProcessState.Success() {
			s.err = fmt.Errorf("%s ended with %v", s.name, cmd.ProcessState)
		}
	}()
	return nil
}

func (s *subprocess) send(life context.Context, stdout io.Reader) error {
	scanner := bufio.NewScanner(withoutBOM(stdout))
	for scanner.Buffer(nil, s.maxLine); scanner.Scan(); {
		select {
		case s.lines <- bytes.Clone(scanner.Bytes()):
		case <-life.Done():
			return nil
		}
	}
	return scanner.Err()
}

func (s *subprocess) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	select {
	case line, open := <-s.lines:
		if open {
			return service.MessageBatch{service.NewMessage(line)}, func(context.Context, error) error { return nil }, nil
		}
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	if err := s.err; err != nil {
		s.err = nil
		return nil, nil, err
	}
	if s.restarts {
		return nil, nil, service.ErrNotConnected
	}
	return nil, nil, service.ErrEndOfInput
}

func (s *subprocess) Close(context.Context) error {
	s.kill()
	return nil
}

type errorLog struct{ log *service.Logger }

func (e errorLog) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		e.log.Errorf("The command wrote to standard error: %s", strings.TrimSpace(line))
	}
	return len(text), nil
}
