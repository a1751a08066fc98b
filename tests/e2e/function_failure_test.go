package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// fnFaults are the ways in which the probe fails, and how each is reported.
var fnFaults = []struct{ verb, cause, fields string }{
	{"error", "no such customer", ""},
	{"panic", "panic: assignment to entry in nil map", ""},
	{"exit", "exit status 0", ""},
	{"fatal", "fatal error: sync: unlock of unlocked mutex", ""},
	{"stray", "panic: in another goroutine", ""},
	{"hang", "timeout of 500ms", "timeout: 500ms"},
}

func TestFunctionFaultBlocks(t *testing.T) {
	t.Parallel()
	for _, fault := range fnFaults {
		t.Run(fault.verb, func(t *testing.T) {
			t.Parallel()
			b := fnNewBed(t)
			b.send("a", "b", fault.verb, "c", "d")
			p := b.mirror(fault.fields)
			position := "topic " + b.in + " partition 0 offset 2"
			p.WaitReady(http.StatusServiceUnavailable, "probe", position, fault.cause)
			p.WaitLog("level=error", position, fault.cause)
			b.send("e")
			b.wantCommitted(2)
			b.waitNotes("calls", len(b.notes("calls"))+1)
			b.want(b.out, "a", "b")
			if calls := b.notes("calls"); slices.Contains(calls, "c") || slices.Contains(calls, "e") {
				t.Fatalf("a later message reached process: %q", calls)
			}

			b.raise("fixed")
			b.WaitCommitted(b.group, b.in)
			b.want(b.out, "a", "b", fault.verb, "c", "d", "e")
			p.WaitReady(http.StatusOK)
			fnSucceeds(t, p.Stop())
			fnWaitGone(t, b.notes("inits")...)
		})
	}
}

func TestFunctionFaultBlamesItsMessage(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	var all, good, bad []string
	for _, fault := range fnFaults {
		for range 20 {
			good = append(good, fmt.Sprint("good ", len(good)))
		}
		all = append(append(all, good[len(good)-20:]...), fault.verb)
		bad = append(bad, fault.verb)
	}
	b.send(all...)
	p := b.mirror("on_error: dlq, dlq: dead, max_retries: 1, timeout: 500ms")
	b.WaitCommitted(b.group, b.in)
	b.want(b.out, good...)
	for i, letter := range b.want(b.dead, bad...) {
		fnContains(t, fnShow(letter), "<k> ", "foz_error=", fnFaults[i].cause)
	}

	source, err := os.ReadFile(fnProbeFile)
	rig.Check(t, err)
	before, _, _ := strings.Cut(string(source), "// the panic's line")
	p.WaitLog("offset 41", fmt.Sprintf("probe.go:%d", strings.Count(before, "\n")+1))
	p.WaitReady(http.StatusOK)
}

func TestFunctionMaxRetries(t *testing.T) {
	t.Parallel()
	for fields, tries := range map[string]int{"": 4, "max_retries: 0": 1, "max_retries: 5": 6} {
		t.Run(fmt.Sprint(tries), func(t *testing.T) {
			t.Parallel()
			b := fnNewBed(t)
			b.send("a", "error", "b")
			b.mirror("on_error: dlq, " + fields)
			b.WaitCommitted(b.group, b.in)
			b.want(b.out+"-dlq", "error")
			fnEqual(t, "calls", b.notes("calls"), slices.Concat([]string{"a"}, slices.Repeat([]string{"error"}, tries), []string{"b"}))
		})
	}
}

func TestFunctionMaxDeadInARow(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("error 0", "error 1", "a", "error 3", "error 4", "error 5", "b")
	p := b.mirror("on_error: dlq, dlq: dead, max_retries: 0, max_dead_in_a_row: 2")
	p.WaitReady(http.StatusServiceUnavailable, "offset 5", "max_dead_in_a_row", "no such customer")
	b.wantCommitted(5)
	b.want(b.out, "a")

	b.raise("fixed")
	b.WaitCommitted(b.group, b.in)
	b.want(b.out, "a", "error 5", "b")
	b.want(b.dead, "error 0", "error 1", "error 3", "error 4")
}

func TestFunctionFlagsForCatch(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("value a", "error", "exit", "value b")
	b.run(fnInput + fnOutput + `
pipeline:
  processors:
    - go_function: { file: '${PROBE}', on_error: flag, max_retries: 1 }
    - catch: [ mapping: 'root = content().string() + ": " + error()' ]
`)
	b.want(b.out, "a", "error: no such customer", "exit: the function's process ended (exit status 0)", "b")
}

func TestFunctionHintsAtEmptyValue(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.raise("parses")
	b.send("error", "")
	p := b.mirror("on_error: dlq, max_retries: 0")
	p.WaitLog("offset 1", "unexpected end of JSON input", "the value is empty, as a delete's is")
	if line := p.WaitLog("offset 0", "no such customer"); strings.Contains(line, "empty") {
		t.Fatalf("a value that is not empty got the hint: %s", line)
	}
}

// fnPlaces put the probe in each kind of place, as a pipeline's one processor.
var fnPlaces = map[string]string{
	"plain":             "F",
	"resource":          "{ resource: shared }",
	"switch":            "{ switch: [ { processors: [ F ] } ] }",
	"try":               "{ try: [ F ] }",
	"for_each":          "{ for_each: [ F ] }",
	"parallel":          "{ parallel: { processors: [ F ] } }",
	"parallel resource": "{ parallel: { processors: [ resource: shared ] } }",
	"branch":            "{ branch: { processors: [ F ], result_map: 'root = content()' } }",
}

func fnPlaced(place string) string {
	const function = "go_function: { file: '${PROBE}', dlq: dead }"
	config := fnDead + "pipeline: { processors: [ " + strings.Replace(fnPlaces[place], "F", "{ "+function+" }", 1) + " ] }\n"
	if strings.HasSuffix(place, "resource") {
		config += "processor_resources: [ { label: shared, " + function + " } ]\n"
	}
	return config
}

func TestFunctionStoppedWhileStuck(t *testing.T) {
	t.Parallel()
	for place := range fnPlaces {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			b := fnNewBed(t)
			b.send("a")
			// A stock output, which would take a message that is only flagged.
			p := b.run(fnInput + fnPlaced(place) + "output: { stdout: {} }\nshutdown_timeout: 1500ms")
			b.wantCommitted(1)
			b.send("error", "b")
			p.WaitReady(http.StatusServiceUnavailable, "offset 1")
			if status := p.Stop(); status == 0 {
				t.Error("the exit status is 0")
			}
			if n := b.Committed(b.group, b.in); n != 1 {
				t.Errorf("%d records are committed; want 1", n)
			}
			fnEqual(t, "standard output", []string{p.Stdout()}, []string{"a\n"})
			fnWaitGone(t, b.notes("inits")...)
		})
	}
}

func TestFunctionStoppedInACall(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("hang", "b")
	p := b.run(fnInput + fnPipeline("timeout: 1h") + fnOutput + "shutdown_timeout: 3s")
	b.waitNotes("calls", 1)
	if status := p.Stop(); status == 0 {
		t.Error("the exit status is 0")
	}
	if committed, written := b.Committed(b.group, b.in), b.Count(b.out); committed+written != 0 {
		t.Errorf("%d records are committed and %d written; want none", committed, written)
	}
	fnWaitGone(t, b.notes("inits")...)
}

func TestFunctionBehindHTTPServer(t *testing.T) {
	t.Parallel()
	for place := range fnPlaces {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			b := fnNewBed(t)
			p := b.run("input: { http_server: { path: /post, timeout: 60s } }\n" + fnPlaced(place) + fnOutput)
			p.WaitReady(http.StatusOK)
			for _, value := range []string{"a", "error", "b", "exit", "show"} {
				request, err := http.NewRequest(http.MethodPost, "http://"+p.Address+"/post", strings.NewReader(value))
				rig.Check(t, err)
				request.Header = http.Header{"Authorization": {"Bearer secret"}, "Cookie": {"session=secret"}, "X-Shop": {"7"}}
				response, err := http.DefaultClient.Do(request)
				rig.Check(t, err)
				body, _ := io.ReadAll(response.Body) // only for the report
				response.Body.Close()
				if bad := value == "error" || value == "exit"; (response.StatusCode >= 500) != bad {
					t.Fatalf("%s gives %s %s", value, response.Status, body)
				}
			}
			records := b.Read(b.out, 3)
			fnEqual(t, "values", []string{string(records[0].Value), string(records[1].Value)}, []string{"a", "b"})
			if seen := string(records[2].Value); !strings.Contains(seen, "X-Shop:7") || strings.Contains(seen, "secret") {
				t.Fatalf("the function's headers are %s", seen)
			}
			p.WaitReady(http.StatusOK)
			fnSucceeds(t, p.Stop())
		})
	}
}

func TestFunctionResourceInABatchingPolicy(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	p := b.run(`
input: { http_server: { path: /post, timeout: 10s } }
processor_resources: [ { label: shared, go_function: { file: '${PROBE}', dlq: dead } } ]
output: { kafka_franz: { topic: '${OUT}', batching: { count: 1, processors: [ resource: shared ] } } }
` + fnDead)
	p.WaitReady(http.StatusOK)
	for _, want := range []struct {
		value  string
		status int
	}{{"error", http.StatusBadGateway}, {"a", http.StatusOK}} {
		response, err := http.Post("http://"+p.Address+"/post", "text/plain", strings.NewReader(want.value))
		rig.Check(t, err)
		if response.Body.Close(); response.StatusCode != want.status {
			t.Fatalf("%s gives %s", want.value, response.Status)
		}
	}
	b.want(b.out, "a")
}

func TestFunctionFaultAfterDedupe(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("a", "b", "error", "c")
	p := b.run(fnInput + fnOutput + `
cache_resources: [ { label: seen, memory: {} } ]
pipeline:
  processors:
    - dedupe: { cache: seen, key: '${! content() }' }
    - go_function: { file: '${PROBE}' }
`)
	p.WaitReady(http.StatusServiceUnavailable, "offset 2")
	b.waitNotes("calls", 9)
	b.raise("fixed")
	b.WaitCommitted(b.group, b.in)
	b.want(b.out, "a", "b", "error", "c")
}

func TestFunctionBehindABufferBlocks(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	p := b.run("input: { http_server: { path: /post } }\nbuffer: { memory: {} }\n" + fnPipeline("") + fnOutput)
	p.WaitReady(http.StatusOK)
	for _, value := range []string{"error", "b"} {
		response, err := http.Post("http://"+p.Address+"/post", "text/plain", strings.NewReader(value))
		rig.Check(t, err)
		response.Body.Close()
	}
	p.WaitReady(http.StatusServiceUnavailable, "no such customer")
	b.raise("fixed")
	b.want(b.out, "error", "b")
}
