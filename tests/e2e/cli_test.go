package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/foz-stream/foz/tests/rig"
)

func TestCLI(t *testing.T) {
	t.Parallel()
	bin, probe := filepath.Dir(rig.Binary(t)), fnProbe(t)
	// It has no deadline of its own, which would also count the time that its scripts wait for their turn.
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "cli"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// With these, a script shares the compiler's caches and Foz's.
			for _, variable := range os.Environ() {
				name, value, _ := strings.Cut(variable, "=")
				if name == "HOME" || name == "XDG_CACHE_HOME" || name == "FOZ_CACHE_DIR" || name == "CGO_ENABLED" || strings.HasPrefix(name, "GO") {
					env.Setenv(name, value)
				}
			}
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("NO_TOOLCHAIN", bin) // a PATH
			env.Setenv("PROBE", probe)
			env.Setenv("PROBE_DIR", env.WorkDir)
			return nil
		},
	})
}

// cliUneven holds up the odd messages, so that a second thread would overtake.
const cliUneven = `
input:
  generate: { count: 40, interval: "", mapping: 'root = counter()' }
buffer: { memory: {} }
pipeline:
  processors:
    - sleep: { duration: '${! content().number().int64() % 2 * 20 }ms' }
output: { stdout: {} }
`

// cliStreams starts streams mode on a folder of configs.
func cliStreams(t *testing.T, main, dir string, env ...string) *rig.Process {
	t.Helper()
	address := rig.FreeAddress(t)
	main = rig.WriteFile(t, t.TempDir(), "main.yaml", main+"\nhttp: { address: '"+address+"' }\nlogger: { level: WARN }\n")
	p := rig.Start(t, env, "streams", "-o", main, dir)
	p.Address = address
	return p
}

func TestCLIKeepsOrder(t *testing.T) {
	t.Parallel()
	var want strings.Builder
	for n := range 40 {
		fmt.Fprintln(&want, n+1)
	}
	inOrder := func(t *testing.T, p *rig.Process) bool {
		rig.Eventually(t, func() error {
			if n := strings.Count(p.Stdout(), "\n"); n < 40 {
				return fmt.Errorf("%d lines of 40", n)
			}
			return nil
		})
		return p.Stdout() == want.String()
	}
	const cores = "GOMAXPROCS=4"
	t.Run("run", func(t *testing.T) {
		t.Parallel()
		if !inOrder(t, rig.Run(t, cliUneven, cores)) {
			t.Fatal("messages are out of order")
		}
	})
	t.Run("streams", func(t *testing.T) {
		t.Parallel()
		if !inOrder(t, cliStreams(t, "", rig.WriteFile(t, t.TempDir(), "s.yaml", cliUneven), cores)) {
			t.Fatal("messages are out of order")
		}
	})
	t.Run("threads can be set", func(t *testing.T) {
		t.Parallel()
		if inOrder(t, rig.Run(t, strings.Replace(cliUneven, "pipeline:", "pipeline:\n  threads: 4", 1), cores)) {
			t.Fatal("four threads kept the order, so the other cases prove nothing")
		}
	})
}

func TestCLIStreams(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	dir, out := t.TempDir(), filepath.Join(t.TempDir(), "out")
	rig.WriteFile(t, dir, "orders.yaml", fnInput+fnPipeline("")+fnOutput)
	rig.WriteFile(t, dir, "team/f.go", fnSmall)
	rig.WriteFile(t, dir, "team/small.yaml", strings.Replace(fnWithFile("f.go"), "stdout: {}", "file: { path: '"+out+"' }", 1))
	b.send("a", "dlq late", "error", "b")
	p := cliStreams(t, b.connection(), dir, append(b.env(), "FOZ_CACHE_DIR="+t.TempDir())...)

	p.WaitReady(http.StatusServiceUnavailable, "orders/probe", "offset 2", "no such customer")
	b.want(b.out+"-dlq", "dead late")
	rig.Eventually(t, func() error {
		if text, err := os.ReadFile(out); string(text) != "in out\n" {
			return fmt.Errorf("the other stream wrote %q: %w", text, err)
		}
		return nil
	})
	b.raise("fixed")
	b.want(b.out, "a", "error", "b")
	p.WaitReady(http.StatusOK)
	fnSucceeds(t, p.Stop())
}
