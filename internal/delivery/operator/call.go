package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Process is a running pipeline.
type Process struct {
	PID  int
	path string
}

// ErrNotRunning means that no process answers for a config.
var ErrNotRunning = errors.New("run this command as its user, on its host or in its container")

// Find lists the processes that run with config, or only the one with a pid that is not 0. It never returns none.
func Find(ctx context.Context, config string, pid int) (found []Process, err error) {
	if _, err := os.Stat(config); err != nil {
		return nil, err
	}
	prefix, err := socketPrefix(config)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Dir(prefix))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), filepath.Base(prefix))
		owner, _ := strconv.Atoi(rest)
		if !ours || pid != 0 && owner != pid {
			continue
		}
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", prefix+rest); err == nil {
			_ = conn.Close()
			found = append(found, Process{owner, prefix + rest})
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(prefix + rest) // its process was killed
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no pipeline is running with %s: %w", config, ErrNotRunning)
	}
	return found, nil
}

// Command is a request that takes an In, and reports any number of Outs.
type Command[In, Out any] struct{ name string }

var handlers = map[string]func(ctx context.Context, p pipeline, input json.RawMessage, report func(json.RawMessage)) error{}

func define[In, Out any](name string, handle func(ctx context.Context, p pipeline, in In, report func(Out)) error) Command[In, Out] {
	handlers[name] = func(ctx context.Context, p pipeline, input json.RawMessage, report func(json.RawMessage)) error {
		var in In
		if err := json.Unmarshal(input, &in); err != nil {
			return err
		}
		return handle(ctx, p, in, func(out Out) {
			text, _ := json.Marshal(out) // it is plain data
			report(text)
		})
	}
	return Command[In, Out]{name}
}

// Call returns once the process has done what is asked. report may be nil if the command makes none.
func (c Command[In, Out]) Call(ctx context.Context, p Process, in In, report func(Out)) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", p.path)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	input, _ := json.Marshal(in) // it is plain data
	if err := json.NewEncoder(conn).Encode(request{protocol, c.name, input}); err != nil {
		return err
	}
	for replies := json.NewDecoder(conn); ; {
		var r reply
		var out Out
		switch {
		case replies.Decode(&r) != nil:
			return fmt.Errorf("process %d has stopped answering", p.PID)
		case r.Error != "":
			return errors.New(r.Error)
		case r.Report == nil:
			return nil
		}
		if err := json.Unmarshal(r.Report, &out); err != nil {
			return err
		}
		report(out)
	}
}
