package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// pgCutCommits is a proxy that cuts its client off at every second COMMIT. If that
// doesn't arrive, the server is left waiting, as it is when a network fails.
func pgCutCommits(t *testing.T, server string, arrives bool) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var commits atomic.Int64
	serve := func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer upstream.Close()
		go func() { _, _ = io.Copy(client, upstream) }()
		for buffer := make([]byte, 64<<10); err == nil; {
			var n int
			n, err = client.Read(buffer)
			if bytes.HasSuffix(buffer[:n], []byte("\x0bcommit\x00")) && commits.Add(1)%2 == 1 {
				if _ = client.Close(); arrives {
					_, _ = upstream.Write(buffer[:n])
				}
				<-t.Context().Done()
				return
			}
			_, _ = upstream.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

// pgBouncer starts a pooler that gives each transaction another session.
func pgBouncer(t *testing.T, server string) (address string) {
	address = rig.FreeAddress(t)
	port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
	settings := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
min_pool_size = 3
server_round_robin = 1
server_reset_query_always = 1
`, port(server), port(address))
	if os.Getuid() == 0 { // it refuses to run as root
		settings += "user = nobody\n"
	}
	program, _ := exec.LookPath("pgbouncer")
	pooler := exec.CommandContext(t.Context(), cmp.Or(program, "/usr/sbin/pgbouncer"), rig.WriteFile(t, t.TempDir(), "pgbouncer.ini", settings))
	rig.Check(t, pooler.Start())
	t.Cleanup(func() { _ = pooler.Wait() }) // it is killed
	return address
}
