package operator

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/redact"
)

// maxRequest has room for the keys of a repair.
const maxRequest = 32 << 20

// Serve answers the commands that are given config, which defines a stream, until stop is called.
func Serve(res *service.Resources, config, stream string) (stop func(), err error) {
	prefix, err := socketPrefix(config)
	if err != nil {
		return nil, err
	}
	path := prefix + strconv.Itoa(os.Getpid())
	_ = os.Remove(path) // in a container, a process that was killed had the same id
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		cancel()
		return nil, err
	}
	var conns sync.WaitGroup
	conns.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conns.Go(func() { answer(ctx, conn, pipeline{res, stream}) })
		}
	})
	return func() {
		cancel()
		_ = listener.Close() // that removes the socket
		conns.Wait()
	}, nil
}

func answer(ctx context.Context, conn net.Conn, p pipeline) {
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
	err := fmt.Errorf("the pipeline is of another release of Foz, with protocol %d: use its own binary", protocol)
	if handle := handlers[asked.Command]; handle != nil && asked.Protocol == protocol {
		err = handle(ctx, p, asked.Input, func(report json.RawMessage) { _ = replies.Encode(reply{Report: report}) })
	}
	var last reply
	if err != nil {
		last.Error = redact.Error(err)
	}
	if ctx.Err() == nil {
		_ = replies.Encode(last)
	}
}
