// The function that most tests share, since each distinct one costs a link. The
// first word of a value says what to do with it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.uber.org/zap"
)

var (
	dir      = os.Getenv("PROBE_DIR")
	lifetime context.Context
	busy     atomic.Bool
	calls    int
)

// note adds a line to a file that the test reads.
func note(file string, line any) {
	if f, err := os.OpenFile(filepath.Join(dir, file), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(f, line)
		f.Close()
	}
}

// flag reports whether the test has made the file.
func flag(file string) bool {
	_, err := os.Stat(filepath.Join(dir, file))
	return err == nil
}

func initVars(ctx context.Context, log *zap.Logger) error {
	waits := flag("init-waits")
	note("inits", os.Getpid())
	for flag("init-waits") {
		time.Sleep(10 * time.Millisecond)
	}
	if waits {
		log.Info("initVars has waited")
	}
	switch {
	case flag("init-fails"):
		return errors.New("no licence key")
	case flag("init-panics"):
		panic("no licence key")
	case flag("init-exits"):
		os.Exit(0)
	case flag("init-sends"):
		if err := sendDlq("from initVars", "", nil); err != nil {
			return err
		}
	}
	context.AfterFunc(ctx, func() { note("ended", "context") })
	lifetime = ctx
	return nil
}

func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error) {
	if lifetime == nil || lifetime.Err() != nil {
		return nil, errors.New("called outside the life of initVars's context")
	}
	note("calls", value)
	r := ProcessResult{Value: value, Key: key}
	verb, arg, _ := strings.Cut(value, " ")
	if !flag("fixed") {
		if err := fail(verb); err != nil {
			return nil, err
		}
	}

	switch verb {
	case "drop":
		return nil, nil
	case "split":
		var results []ProcessResult
		for _, word := range strings.Fields(arg) {
			results = append(results, ProcessResult{Value: word, Key: word})
		}
		return results, nil
	case "value":
		r.Value = arg
	case "key":
		r.Key = arg
	case "headers":
		if err := json.Unmarshal([]byte(arg), &r.Headers); err != nil {
			return nil, err
		}
	case "set":
		headers[arg] = "set"
		r.Headers = headers
	case "scribble":
		headers[arg] = "scribbled"
	case "show":
		r.Value = fmt.Sprint(key, " ", headers)
	case "next":
		r.Value, _ = sjson.Set(arg, "next", gjson.Get(arg, "id").Int()+1)
	case "env":
		r.Value = os.Getenv(arg)
	case "dlq":
		err := sendDlq("dead "+arg, key, map[string]string{"why": arg})
		note("sent", err)
		return nil, err
	case "log":
		log.Debug("a debug line")
		log.Info("an info line, 100%d", zap.Int64("id", 9007199254740993), zap.String("label", "mine"))
		log.With(zap.String("table", "orders")).Warn("a warning")
		log.Error("an error line", zap.Error(errors.New("its cause")))
	case "print":
		fmt.Println("printed on stdout")
		fmt.Fprintln(os.Stderr, "printed on stderr")
		os.Stdout.Write(make([]byte, 200_000)) // more than a pipe holds, with no newline
	case "alone":
		if busy.Swap(true) {
			note("overlaps", value)
		}
		time.Sleep(time.Millisecond)
		calls++
		r.Value = strconv.Itoa(calls)
		busy.Store(false)
	case "pid":
		r.Value = strconv.Itoa(os.Getpid())
	case "meet": // returns once two calls have come
		note("met", key)
		for met := []byte{}; strings.Count(string(met), "\n") < 2; time.Sleep(time.Millisecond) {
			met, _ = os.ReadFile(filepath.Join(dir, "met"))
		}
	case "spawn":
		helper := exec.Command("sleep", "600")
		helper.Stdout = os.Stdout
		if err := helper.Start(); err != nil {
			return nil, err
		}
		note("helpers", helper.Process.Pid)
	}
	return []ProcessResult{r}, nil
}

func fail(how string) error {
	switch how {
	case "":
		if flag("parses") {
			return json.Unmarshal(nil, new(any))
		}
	case "error":
		return errors.New("no such customer")
	case "panic":
		var m map[string]int
		m[how]++ // the panic's line
	case "exit":
		os.Exit(0)
	case "fatal":
		new(sync.Mutex).Unlock()
	case "stray":
		go panic("in another goroutine")
		select {}
	case "loop":
		for {
		}
	case "hang":
		time.Sleep(time.Hour)
	}
	return nil
}
