package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestElasticsearchKeepsBytes(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	const exact = `{"n":9007199254740993, "total":12345678901234567.890,"text":"<é\u00e9\ud800\n>","e":1E2}`
	b.send("", exact, "", "", "", "\uFEFF{\r\n  \"text\": \"a  <b>\",\n  \"total\": 1.10\n}\n", "", exact)
	foz := b.run()
	b.wantValues(exact, exact, `{"text":"a  <b>","total":1.10}`)
	if n := pgMetric(foz, `reason="empty"`); n != 1 {
		t.Errorf("%d empty values were counted; want 1", n)
	}
}

func TestElasticsearchIDsAndDeletes(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	const odd = "\"}}\n{\"delete\":{\"_id\":\"a\"}} \\ é/?"
	b.run(esByKey, "deletes: true")
	b.send("never", "") // before there is an index
	b.WaitCommitted(b.topic, b.topic)
	b.send("a", `{"n":1}`, "b", `{"n":2}`, "a", "", "c", `{"n":3}`, "a", `{"n":4}`, "b", "", "never", "", "c", `{"m":5}`, odd, `{"n":6}`)
	b.want(map[string]string{"a": `{"n":4}`, "c": `{"m":5}`, odd: `{"n":6}`})
}

func TestElasticsearchBadMessagesAreDeadLetters(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	b.put(b.index, esNumbers)
	var causes []string
	want := map[string]string{}
	for i, c := range []struct{ key, value, cause string }{
		{"k", `{"n":"s3cret"}`, "failed to parse field [n] of type [long]"},
		{"k", `{"word":{"a":"s3cret"}}`, "failed to parse field [word]"},
		{"k", `{"closed":{"x":1}}`, "strict_dynamic_mapping_exception"},
		{"k", `{"word":"` + strings.Repeat("x", 40_000) + `"}`, "immense term"},
		{"k", `{"list":[1.5,"a"]}`, "mapper [list] cannot be changed"},
		{"k", `{"n":1,"n":2}`, "Duplicate field 'n'"},
		{"k", `{"s3cret":`, "not a JSON object"},
		{"k", `["s3cret"]`, "not a JSON object"},
		{"k", "{}\n{}", "not a JSON object"},
		{"k", "{\"a\":\"\xff\"}", "not UTF-8"},
		{"", `{}`, "id gives 0 bytes"},
		{strings.Repeat("k", 513), `{}`, "id gives 513 bytes"},
		{"\xff", `{}`, "id gives bytes that are not UTF-8"},
	} {
		b.send(c.key, c.value, strconv.Itoa(i), `{"n":1}`)
		causes, want[strconv.Itoa(i)] = append(causes, c.cause), `{"n":1}`
	}
	b.run(esByKey, esDLQ, "max_dead_in_a_row: 1") // none is next to another
	b.want(want)
	b.wantDead(causes...)
}

func TestElasticsearchInterpolatedIndex(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	one, two := b.index+"_1", b.index+"_2"
	const first, second = `{"id":9007199254740993}`, `{"id":9007199254740993,"n":2}`
	b.send(one, first, "<"+one+"-{now/d}>", first, two, second, one+","+two, first, strings.ToUpper(one), first, one, `{}`)
	b.index = `${! @kafka_key }`
	b.run(`id: '${! json("id") }'`, esDLQ)
	b.wantDead("not a valid index name", "not a valid index name", "must be lowercase", "the message lacks what it reads")
	b.index = one
	b.want(map[string]string{"9007199254740993": first})
	b.index = two
	b.want(map[string]string{"9007199254740993": second})
}

func TestElasticsearchBlocksAndNeverGoesBack(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	b.put(b.index, esNumbers)
	const bad = `{"closed":{"x":1}}`
	b.send("a", bad, "b", bad, "c", bad, "a", `{"n":2}`, "c", "")
	foz := b.run(esByKey, "deletes: true")
	foz.WaitReady(http.StatusServiceUnavailable, "offset 0", b.index, "strict_dynamic_mapping_exception")
	b.send("later", `{}`)
	esWaitRetries(t, foz, 3)
	if got := b.server.Documents(t, b.index); len(got) != 1 || b.Committed(b.topic, b.topic) != 0 {
		t.Fatalf("the index has %q, and %d offsets are committed", got, b.Committed(b.topic, b.topic))
	}

	b.put(b.index+"/_mapping", `{"properties": {"closed": {"properties": {"x": {"type": "long"}}}}}`)
	b.want(map[string]string{"a": `{"n":2}`, "b": bad, "later": `{}`})
	foz.WaitReady(http.StatusOK)
	if n := pgMetric(foz, `reason="superseded"`); n != 2 {
		t.Errorf("%d writes were counted as superseded; want 2", n)
	}
}

func esWaitRetries(t *testing.T, foz *rig.Process, more int) {
	t.Helper()
	want := pgMetric(foz, "foz_retries") + more
	rig.Eventually(t, func() error {
		if n := pgMetric(foz, "foz_retries"); n < want {
			return fmt.Errorf("%d retries; want %d", n, want)
		}
		return nil
	})
}

func TestElasticsearchFaultsAreNeverDeadLetters(t *testing.T) {
	t.Parallel()
	for cause, breakIt := range map[string]func(*esBed) (fields string, fix func()){
		"403 cluster_block_exception": func(b *esBed) (string, func()) {
			b.put(b.index, `{"settings": {"index.blocks.write": true}}`)
			return "", func() { b.put(b.index+"/_settings", `{"index.blocks.write": null}`) }
		},
		"index_not_found_exception": func(b *esBed) (string, func()) {
			b.index = "manual_" + b.index
			return "", func() { b.put(b.index, "") }
		},
		"index_closed_exception": func(b *esBed) (string, func()) {
			b.put(b.index, "")
			b.server.Do(b.t, http.MethodPost, "/"+b.index+"/_close", "")
			return "", func() { b.server.Do(b.t, http.MethodPost, "/"+b.index+"/_open", "") }
		},
		"does not exist": func(b *esBed) (string, func()) {
			return "pipeline: " + b.index, func() { b.put("_ingest/pipeline/"+b.index, `{"processors": []}`) }
		},
		"no write index": func(b *esBed) (string, func()) {
			alias := b.index + "_1/_alias/" + b.index
			b.put(b.index+"_1", "")
			b.put(alias, `{"is_write_index": false}`)
			return "", func() { b.put(alias, `{"is_write_index": true}`) }
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			b := esNewBed(t, 1)
			fields, fix := breakIt(b)
			b.send("a", `{"n":1}`, "b", `{"n":2}`, "a", `{"n":3}`)
			foz := b.run(esByKey, esDLQ, fields)
			foz.WaitReady(http.StatusServiceUnavailable, cause, "offset 0")
			fix()
			b.want(map[string]string{"a": `{"n":3}`, "b": `{"n":2}`})
			b.wantDead()
		})
	}
}

func TestElasticsearchSplitsWhatIsTooLarge(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	b.put(b.index, `{"mappings": {"enabled": false}}`)
	want := map[string]string{}
	for i := range 30 {
		value := fmt.Sprintf(`{"n":%d,"text":"%s"}`, i, strings.Repeat("x", 100_000))
		b.send(strconv.Itoa(i%20), value)
		if want[strconv.Itoa(i%20)] = value; i == 25 {
			b.send("huge", "{}")
		}
	}
	// Neither topic would take a record that is over the server's limit.
	foz := kafkaRun(t, b.Kafka, kafkaInput(b.topic), "output_resources: [{label: dead, drop: {}}]",
		`pipeline: {processors: [{mapping: 'root = if @kafka_key == "huge" { {"text": range(0, 200000)} }'}]}`,
		fmt.Sprintf("output: {elasticsearch: {urls: [%q], index: %s, %s, %s, batching: {period: 500ms}}}", b.url, b.index, esByKey, esDLQ))
	b.want(want)
	foz.WaitLog("so it is split")
	foz.WaitLog("Dead-lettered", "offset 26", "413")
}

func TestElasticsearchPipelineAndRouting(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	b.put(b.index, `{"settings": {"number_of_shards": 2}, "mappings": {"_routing": {"required": true}}}`)
	b.put("_ingest/pipeline/"+b.index, `{"processors": [{"drop": {"if": "ctx.n == 'drop'"}}, {"fail": {"if": "ctx.n == 'fail'", "message": "not wanted"}},
		{"convert": {"field": "n", "type": "integer"}}]}`)
	b.send("a", `{"n":"1"}`, "a", `{"n":"drop"}`, "b", `{"n":"fail"}`, "b", `{"n":"one"}`, "b", `{}`, "c", `{"n":"2"}`, "c", "", "unrouted", `{"n":"3"}`)
	b.run(esByKey, esDLQ, "deletes: true", "pipeline: "+b.index, `routing: '${! @kafka_key.replace_all("unrouted", "") }'`)
	b.want(map[string]string{"a": `{"n":1}`})
	b.wantDead("not wanted", "unable to convert", "field [n] not present", "routing is required")
}

func TestElasticsearchRejectsOnlyWhatFailed(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	b.put(b.index, esNumbers)
	b.send("", `{"n":1}`, "", `{"n":"two"}`, "", `{"n":3}`)
	kafkaRun(t, b.Kafka, kafkaInput(b.topic), fmt.Sprintf("output: {fallback: [{elasticsearch: {urls: [%q], index: %s, on_error: reject}}, {kafka_franz: {topic: %s}}]}",
		b.url, b.index, b.dead))
	b.wantValues(`{"n":1}`, `{"n":3}`)
	kafkaEqual(t, kafkaValues(b.Read(b.dead, 1)), `{"n":"two"}`)
}

func TestElasticsearchKnowsABatchThatBenthosOffersAgain(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	var requests atomic.Int64
	b.front(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPost && requests.Add(1) == 1 { // stored, but the answer is lost
			server.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		server.ServeHTTP(w, r)
	}).Start()
	b.send("", `{"n":1}`, "", `{"n":2}`)
	kafkaRun(t, b.Kafka, kafkaInput(b.topic), fmt.Sprintf("output: {retry: {output: {elasticsearch: {urls: [%q], index: %s, on_error: reject}}}}", b.url, b.index))
	b.wantValues(`{"n":1}`, `{"n":2}`)
}

func TestElasticsearchBlamesWhatAnIngestProcessorRefuses(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	cases := [][4]string{ // a processor, its settings, a value and the cause
		{"dissect", `"pattern": "%{a}-%{b}"`, `"x"`, "find_match"},
		{"json", ``, `"{"`, "end-of-input"},
		{"json", ``, `"nope"`, "Unrecognized token"},
		{"csv", `"target_fields": ["a"]`, `"\"x"`, "Unmatched quote"},
		{"csv", `"target_fields": ["a"]`, `"x\"y"`, "Illegal character"},
		{"urldecode", ``, `"%zz"`, "URLDecoder"},
		{"convert", `"type": "ip"`, `"x"`, "ipv4/ipv6"},
		{"bytes", ``, `"x"`, "failed to parse setting"},
		{"sort", ``, `[1,"x"]`, "class_cast_exception"},
		{"lowercase", ``, `1`, "cannot be cast"},
		{"noop", ``, `1,"f":2`, "Failed to parse content to map"},
	}
	var processors, causes []string
	for i, c := range cases {
		if c[0] != "noop" {
			processors = append(processors, fmt.Sprintf(`{%q: {%s}}`, c[0], strings.TrimSuffix(fmt.Sprintf(`"if": "ctx.n == %d", "field": "f", %s`, i, c[1]), ", ")))
		}
		b.send("", fmt.Sprintf(`{"n":%d,"f":%s}`, i, c[2]))
		causes = append(causes, c[3])
	}
	b.put("_ingest/pipeline/"+b.index, `{"processors": [`+strings.Join(processors, ",")+`]}`)
	b.send("", `{"n":-1}`)
	foz := b.run(esDLQ, "pipeline: "+b.index)
	b.wantValues(`{"n":-1}`)
	b.wantDead(make([]string, len(causes))...)
	for _, cause := range causes { // the server mixes up whose is whose
		foz.WaitLog("Dead-lettered", cause)
	}
}

// The server has no security plugin, so a proxy does TLS and authentication.
func TestElasticsearchConnection(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	var zipped atomic.Int64
	front := b.front(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		user, password, _ := r.BasicAuth()
		switch {
		case user+":"+password != "ana:"+kafkaSecret && !strings.EqualFold(r.Header.Get("Authorization"), "ApiKey "+kafkaSecret):
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path != "/search/_bulk": // the user may only write
			w.WriteHeader(http.StatusForbidden)
		default:
			if r.Header.Get("Content-Encoding") == "gzip" {
				zipped.Add(1)
			}
			http.StripPrefix("/search", server).ServeHTTP(w, r)
		}
	})
	front.StartTLS()
	b.url = front.URL + "/search/"
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	trusting := "tls: {root_cas_file: " + rig.WriteFile(t, t.TempDir(), "ca.pem", string(ca)) + "}"
	run := func(fields ...string) *rig.Process {
		return kafkaRun(t, b.Kafka, "logger: {level: trace}", `input: {generate: {count: 1, interval: "", mapping: 'root = {}'}}`, b.output(fields...))
	}

	for _, c := range [][]string{
		{"certificate", "api_key: " + kafkaSecret},
		{"401 Unauthorized", trusting, "api_key: " + kafkaWrongSecret},
		{"401 Unauthorized", trusting, "basic_auth: {username: ana, password: " + kafkaWrongSecret + "}"},
	} {
		foz := run(append(c[1:], esDLQ)...)
		foz.WaitReady(http.StatusServiceUnavailable, c[0], front.Listener.Addr().String())
		kafkaNoSecrets(t, foz)
		foz.Kill()
	}

	b.url = "https://" + rig.FreeAddress(t) + "," + b.url // a node that is down fails nothing
	for _, fields := range [][]string{
		{trusting, "api_key: " + kafkaSecret, "compression: gzip"},
		{"tls: {enabled: true, skip_cert_verify: true}", "basic_auth: {username: ana, password: " + kafkaSecret + "}"},
	} {
		foz := run(fields...)
		if status := foz.Wait(); status != 0 || strings.Contains(foz.Log(), "Stuck") {
			t.Errorf("exit status %d, or it was stuck", status)
		}
		kafkaNoSecrets(t, foz)
	}
	if b.wantValues(`{}`, `{}`); zipped.Load() != 1 {
		t.Errorf("%d requests were compressed; want 1", zipped.Load())
	}
	b.wantDead()
}

func TestElasticsearchBehindHTTP(t *testing.T) {
	t.Parallel()
	b := esNewBed(t, 1)
	b.put(b.index, esNumbers)
	foz := kafkaRun(t, b.Kafka, "input: {http_server: {path: /in, timeout: 90s}}", b.output())
	foz.WaitReady(http.StatusOK)
	for _, value := range []string{`{"n":1}`, `{"n":"two"}`, `{"n":1}`} {
		response, err := http.Post("http://"+foz.Address+"/in", "application/json", strings.NewReader(value))
		rig.Check(t, err)
		if _ = response.Body.Close(); (response.StatusCode == http.StatusOK) != (value == `{"n":1}`) {
			t.Errorf("%s gets %s", value, response.Status)
		}
	}
	b.wantValues(`{"n":1}`, `{"n":1}`)
}
