package operator

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
)

// maxRequest is far more than a table's name takes.
const maxRequest = 64 << 10

var listeners atomic.Int64

// Serve answers the commands that are given config, until ctx ends.
func Serve(ctx context.Context, config string, r Resyncer) error {
	prefix, err := socketPrefix(config)
	if err != nil {
		return err
	}
	path := fmt.Sprintf("%s%d-%d", prefix, os.Getpid(), listeners.Add(1))
	_ = os.Remove(path) // in a container, a process that was killed had the same id
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var conns sync.WaitGroup
	defer conns.Wait()
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		conns.Go(func() { answer(ctx, conn, r) })
	}
}

func answer(ctx context.Context, conn net.Conn, r Resyncer) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var asked request
	if json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&asked) != nil {
		return
	}
	go func() { // until the command has gone
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()
	replies := json.NewEncoder(conn)
	err := r.Captures(asked.Table)
	switch {
	case asked.Protocol != protocol:
		err = fmt.Errorf("the pipeline is of another release of Foz, with protocol %d: use its own binary", protocol)
	case err == nil && !asked.Check:
		err = r.Resync(ctx, asked.Table, func(p Progress) { _ = replies.Encode(reply{Progress: p}) })
	case err == nil:
		_ = replies.Encode(reply{Progress: Progress{Done: true}})
	}
	if err != nil && ctx.Err() == nil {
		_ = replies.Encode(reply{Error: err.Error()})
	}
}
