package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/foz-stream/foz/tests/rig"
)

func TestMetricsOfAStuckReplica(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "create table t (id int primary key, v text check (v <> 'bad'))")
	foz := kafkaRun(t, b.Kafka, kafkaInput(b.topic), b.output())
	b.sendRows("fine", 1, 2)
	b.WaitCommitted(b.topic, b.topic)
	foz.WaitMetric(2, "foz_rows_applied", `op="update"`, `table="public.t"`)
	b.sendRows("bad", 3)
	b.sendRows("fine", 4, 5)
	foz.WaitReady(http.StatusServiceUnavailable, `"component":"output"`, "partition 0 offset 2", "t_v_check")
	foz.WaitMetric(1, "foz_stuck", `path="root.output"`)
	foz.WaitMetric(3, "foz_kafka_lag", `partition="0"`, `topic="`+b.topic+`"`)
	for _, name := range []string{"foz_oldest_unacknowledged_ms", "foz_retries", "go_goroutines", "output_latency_ns_count"} {
		if foz.Metric(name) == 0 {
			t.Errorf("%s is 0", name)
		}
	}

	foz.WaitAlert("root.output of " + foz.Address + " is stuck")

	b.sql.Exec(t, "alter table t drop constraint t_v_check")
	foz.WaitMetric(5, "foz_rows_applied")
	for _, name := range []string{"foz_stuck", "foz_kafka_lag", "foz_oldest_unacknowledged_ms"} {
		foz.WaitMetric(0, name)
	}
}

func TestDeadLettersAreCountedByReason(t *testing.T) {
	t.Parallel()
	foz := rig.Run(t, filesLines([]string{`{"a":1}`, `"flag"`, `[]`, `[]`, `{"a":"x"}`, `{"a":"y"}`, `{"a":"z"}`}, nil)+fmt.Sprintf(`
shutdown_delay: 1h
pipeline: {processors: [{mapping: 'if this == "flag" { root = throw("no") }'}]}
output: {file_roll: {directory: %q, format: parquet, columns: {a: bigint}, on_error: dlq, dlq: dead}}
output_resources: [{label: dead, drop: {}}]`, t.TempDir()))
	for reason, n := range map[string]float64{"errored": 1, "not_object": 2, "refused": 3, "function": 0} {
		foz.WaitMetric(n, "foz_dead_letters", `reason="`+reason+`"`)
	}
	foz.WaitMetric(1, "foz_files_published")
}

func TestOddMetricsSpareTheOthers(t *testing.T) {
	t.Parallel()
	foz := rig.Run(t, `
shutdown_delay: 1h
input: {generate: {count: 1, mapping: 'meta odd = "ff".decode("hex")'}}
pipeline:
  processors:
    - metric: {type: counter, name: same, labels: {a: x}}
    - metric: {type: counter, name: same, labels: {b: y}}
    - metric: {type: counter, name: bytes, labels: {a: '${! @odd }'}}
    - metric: {type: gauge, name: input_received, value: "1"}
    - metric: {type: timing, name: wait, value: "5", labels: {quantile: q}}
output: {drop: {}}`)
	foz.WaitMetric(2, "same")
	foz.WaitMetric(5, "wait_sum", `exported_quantile="q"`)
	foz.WaitMetric(1, "output_sent")
}

// An alert on a misspelled metric would never fire.
func TestAlertsAndDocsNameMetricsThatExist(t *testing.T) {
	t.Parallel()
	names := func(text string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`\bfoz_[a-z_]+`).FindAllString(text, -1))))
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(rig.Root(), name))
		rig.Check(t, err)
		return string(text)
	}
	var made string
	rig.Check(t, filepath.WalkDir(rig.Root(), func(path string, _ os.DirEntry, err error) error {
		if name, _ := filepath.Rel(rig.Root(), path); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			made += strings.Join(regexp.MustCompile(`(New(Counter|Gauge)\(|Metric = )"foz_\w+`).FindAllString(read(name), -1), " ") + " "
		}
		return err
	}))
	kafkaEqual(t, names(read("docs/monitoring.md")), names(made)...)
	kafkaEqual(t, names(read("deploy/alerts.yaml")+made), names(made)...)
}

func TestTraces(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	spans := map[string][]string{} // by trace
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collector.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &request) != nil {
			t.Errorf("%s is no export: %v", r.URL, err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, resource := range request.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				for _, span := range scope.Spans {
					id := hex.EncodeToString(span.TraceId)
					spans[id] = append(spans[id], span.Name)
				}
			}
		}
	}))
	defer server.Close()

	const trace = "0af7651916cd43dd8448eb211c80319c"
	b := fnNewBed(t)
	b.Produce(b.in, rig.Record("k", "a", "traceparent", "00-"+trace+"-b7ad6b7169203331-01"), rig.Record("k", "b"))
	foz := b.run(fnInput + fnPipeline("") + fnOutput + fmt.Sprintf(
		"\ntracer: {open_telemetry_collector: {http: [{address: %q, secure: false}], sampling: {enabled: true, ratio: 0}}}", server.Listener.Addr()))
	b.want(b.out, "a", "b")
	fnSucceeds(t, foz.Stop())
	mu.Lock()
	defer mu.Unlock()
	kafkaEqual(t, slices.Collect(maps.Keys(spans)), trace)
	kafkaEqual(t, slices.Sorted(slices.Values(spans[trace])), "input_kafka_franz", "output", "probe")
}

func TestOpenEndpoints(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	dir := t.TempDir()
	config := rig.WriteFile(t, dir, "s.yaml", "input: {generate: {mapping: root = 1}}\noutput: {postgres: {dsn: 'postgres://u:"+secret+"@127.0.0.1:1/d'}}")
	path := regexp.MustCompile(`"(/[^"]*)":`)
	open := func(foz *rig.Process) (paths []string) {
		foz.WaitReady(http.StatusServiceUnavailable, "refused")
		_, list := foz.Get("/endpoints")
		for _, found := range path.FindAllStringSubmatch(list, -1) {
			paths = append(paths, found[1])
		}
		return paths
	}
	run, streams := rig.RunFile(t, config), cliStreams(t, "", dir)
	for foz, more := range map[*rig.Process][]string{run: nil, streams: {"/s/ready"}} {
		paths := open(foz)
		kafkaEqual(t, paths, slices.Concat(strings.Fields("/endpoints /metrics /ping /ready"), more, strings.Fields("/stats /version"))...)
		for _, path := range paths {
			if _, body := foz.Get(path); strings.Contains(body+foz.Log(), secret) {
				t.Errorf("%s or the log shows the password", path)
			}
		}
	}

	address := rig.FreeAddress(t)
	withAPI := rig.Start(t, nil, "streams", "--streams-api", "--set", "http.address="+address, dir)
	if withAPI.Address = address; !slices.Contains(open(withAPI), "/streams") {
		t.Error("--streams-api doesn't open /streams")
	}
}

func TestCausesShowNoSecretOfAURL(t *testing.T) {
	t.Parallel()
	const url, shown = "http://u:hunter2@127.0.0.1:1/x?key=hunter2", "http://***@127.0.0.1:1/x?***"
	failing := fmt.Sprintf("input: {generate: {count: 1, mapping: root = 1}}\npipeline: {processors: [{http: {url: %q, retries: 0}}]}\n", url)
	stuck := rig.Run(t, failing+fmt.Sprintf("output: {file_roll: {directory: %q}}", t.TempDir()))
	stuck.WaitReady(http.StatusServiceUnavailable, shown)
	_, ready := stuck.Get("/ready")
	letters := rig.Run(t, failing+fmt.Sprintf(`logger: {level: none}
output: {file_roll: {directory: %q, on_error: dlq, dlq: dead}}
output_resources: [{label: dead, stdout: {}, processors: [{mapping: root = @foz_error}]}]`, t.TempDir()))
	letters.WaitLog(shown)
	if shown := ready + letters.Stdout(); strings.Contains(shown, "hunter2") {
		t.Error(shown)
	}
}

func TestTheLogShowsNoPasswordOfAURL(t *testing.T) {
	t.Parallel()
	const generate, drop = "input: {generate: {mapping: root = 1}}\n", "output: {drop: {}}\n"
	for name, config := range map[string]string{
		"input":     "input: {http_client: {url: 'http://u:hunter2@127.0.0.1:1/', retries: 0}}\n" + drop,
		"output":    generate + "output: {http_client: {url: 'http://u:hunter2@127.0.0.1:1/?key=hunter2', retries: 0}}",
		"malformed": generate + "output: {http_client: {url: 'http://u:hunter2/ hunter2@127.0.0.1:1/', retries: 0}}",
		"field":     generate + drop + `pipeline: {processors: [log: {message: a, fields_mapping: 'root.to = "ws://u:hunter2@127.0.0.1:1"'}]}`,
		"start":     generate + "output: {websocket: {url: 'ws://u:hunter2 hunter2@127.0.0.1:1/'}}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			foz := rig.Run(t, "logger: {level: trace, format: json}\n"+config)
			if foz.WaitLog("@127.0.0.1:1"); strings.Contains(foz.Log(), "hunter2") {
				t.Error("the log shows the password")
			}
		})
	}
}

const stuckOnAFlag = "input: {generate: {mapping: root = 1}}\npipeline: {processors: [mapping: 'root = throw(\"no good\")']}\noutput: {file_roll: {directory: %q}}"

func TestReadyStillKnowsWhatIsStuckAfterAReload(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	foz := cliServe(t, "run", "--watcher", rig.WriteFile(t, dir, "c.yaml", "input: {generate: {mapping: root = 1}}\noutput: {drop: {}}"))
	foz.WaitReady(http.StatusOK)
	waitForOurReady(t, foz)
	rig.WriteFile(t, dir, "c.yaml", fmt.Sprintf(stuckOnAFlag, t.TempDir()))
	foz.WaitReady(http.StatusServiceUnavailable, "no good")
}

func TestAStreamsOwnReadyKnowsWhatIsStuck(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rig.WriteFile(t, dir, "bad.yaml", fmt.Sprintf(stuckOnAFlag, t.TempDir()))
	rig.WriteFile(t, dir, "good.yaml", "input: {generate: {mapping: root = 1}}\noutput: {drop: {}}")
	foz := cliStreams(t, "", dir)
	foz.WaitReady(http.StatusServiceUnavailable, "no good")
	for path, want := range map[string]int{"/bad/ready": http.StatusServiceUnavailable, "/good/ready": http.StatusOK} {
		rig.Eventually(t, func() error {
			if status, body := foz.Get(path); status != want || !strings.Contains(body, `"connected":true`) {
				return fmt.Errorf("%s gives %d %s", path, status, body)
			}
			return nil
		})
	}
}

func TestStopWithAMessageHandedBackFails(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.Produce(b.in, rig.Record("k", "a"))
	foz := b.run(fnInput + "\noutput: {reject: never}")
	foz.WaitReady(http.StatusServiceUnavailable, "never")
	if status := foz.Stop(); status != 1 || strings.Contains(foz.Log(), "Moving again") {
		t.Errorf("the status is %d:\n%s", status, foz.Log())
	}
}

func TestCollectorThatIsDownSparesTheStop(t *testing.T) {
	t.Parallel()
	foz := rig.Run(t, `
input: {generate: {mapping: root = 1, interval: 100ms}}
output: {drop: {}}
tracer: {open_telemetry_collector: {http: [{address: "127.0.0.1:1", secure: false}]}}`, "OTEL_BSP_SCHEDULE_DELAY=100")
	foz.WaitLog("Spans could not be exported")
	fnSucceeds(t, foz.Stop())
}

// Nothing here is Foz's own, so nothing is on record as stuck.
func TestStopThatCannotDrainFails(t *testing.T) {
	t.Parallel()
	foz := rig.Run(t, `
shutdown_timeout: 2s
input: {generate: {mapping: root = 1}}
pipeline: {processors: [{log: {message: taken}}, {sleep: {duration: 1h}}]}
output: {drop: {}}`)
	foz.WaitLog("taken")
	waitForOurReady(t, foz)
	if status := foz.Stop(); status != 1 {
		t.Errorf("the status is %d", status)
	}
	foz.WaitLog("did not finish its messages")
}

// waitForOurReady waits out the start: stock components run before signals are listened for and files watched.
func waitForOurReady(t *testing.T, foz *rig.Process) {
	t.Helper()
	rig.Eventually(t, func() error {
		if _, endpoints := foz.Get("/endpoints"); !strings.Contains(endpoints, "nothing is stuck") {
			return fmt.Errorf("/ready is not yet Foz's own: %s", endpoints)
		}
		return nil
	})
}
