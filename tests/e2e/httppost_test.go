package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestHTTPPostSendsWholeMessagesInOrderOnOneConnection(t *testing.T) {
	t.Parallel()
	k, h := rig.NewKafka(t), hookStart(t, hookAccept)
	topic := k.Topic(1)
	k.Produce(topic,
		rig.Record("a/b?c", `{"id": 9007199254740993}`, "op", "c", "tag", "1", "tag", "2", "Connection", "x-hop", "x-hop", "1", "Host", "other.test",
			"Authorization", "theirs", "Content-Length", "1", "x-source", "theirs", "bad name", "1", "binary", "\x00s3cret"),
		rig.Record("gone", "", "op", "d", "binary", "\n"),
		rig.Record("é", "\xff\x00"))
	foz := kafkaRun(t, k, kafkaInput(topic), hookOutput(h.URL+"/rows/${! @kafka_key }?v=1", "headers: {X-Source: foz}"), "metrics: {json_api: {}}")
	kafkaWaitCommit(t, k, topic, 3)

	kafkaEqual(t, h.accepted(3), `{"id": 9007199254740993}`, "", "\xff\x00")
	for i, want := range []struct {
		uri    string
		header http.Header
	}{
		{"/rows/a%2Fb%3Fc?v=1", http.Header{"Content-Length": {"24"}, "Content-Type": {"application/json"}, "Op": {"c"}, "Tag": {"1", "2"}}},
		{"/rows/gone?v=1", http.Header{"Content-Length": {"0"}, "Op": {"d"}}},
		{"/rows/%C3%A9?v=1", http.Header{"Content-Length": {"2"}, "Content-Type": {"application/octet-stream"}}},
	} {
		want.header.Set("X-Source", "foz")
		want.header.Set("User-Agent", "foz")
		if got := h.requests()[i]; got.Method != http.MethodPost || "http://"+got.Host != h.URL || got.RequestURI != want.uri || !reflect.DeepEqual(got.Header, want.header) {
			t.Errorf("got %s %s%s %q; want %v", got.Method, got.Host, got.RequestURI, got.Header, want)
		}
	}
	foz.WaitLog(`Left out header "bad name"`, "offset 0")
	foz.WaitLog(`Left out header "Binary"`, "offset 0")
	dropped := pgMetric(foz, "foz_headers_dropped")
	if log := foz.Log(); h.connections() != 1 || dropped != 3 || strings.Count(log, "Left out") != 2 || strings.Contains(log, "s3cret") {
		t.Errorf("%d connections, %d headers dropped", h.connections(), dropped)
	}
}

func TestHTTPPostJudgesEachStatus(t *testing.T) {
	t.Parallel()
	retried := strings.Fields("301 302 303 304 401 403 404 407 408 421 423 425 429 500 502 503 599")
	bad, fine := strings.Fields("400 405 409 410 413 415 422"), strings.Fields("200 202 204")
	var answered sync.Map
	k, h := rig.NewKafka(t), hookStart(t, func(reply http.Header, r hookRequest) int {
		if _, again := answered.LoadOrStore(r.body, true); again {
			return http.StatusOK
		}
		status, _ := strconv.Atoi(r.body)
		reply.Set("Location", "/elsewhere")
		reply.Set("Retry-After", "86400") // the test ends only if that is capped
		return status
	})
	topic, dead := k.Topic(1), k.Topic(1)
	k.Produce(topic, kafkaTexts(slices.Concat(retried, bad, fine)...)...)
	foz := kafkaRun(t, k, kafkaInput(topic), hookOutput(h.URL, "on_error: dlq, dlq: dead, max_retry_after: 10ms"), hookDeadLetters(dead))
	k.WaitCommitted(topic, topic)

	kafkaEqual(t, h.accepted(0), slices.Concat(retried, fine)...)
	letters := k.Read(dead, len(bad))
	kafkaEqual(t, kafkaValues(letters), bad...)
	if cause := kafkaHeaders(letters[0])[1]; !strings.HasPrefix(cause, "foz_error="+h.URL+" answered 400 Bad Request: can't take") {
		t.Errorf("the cause is %s", cause)
	}
	foz.WaitLog("Stuck at", "offset 12", "429 Too Many Requests", "waiting 10ms")
}

func TestHTTPPostBlocksAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	const row = `{"card":"s3cret-row"}`
	var fixed atomic.Bool
	h := hookStart(t, func(_ http.Header, r hookRequest) int {
		if user, password, _ := r.BasicAuth(); user != "ana" || password != "s3cret/pass" || r.body == row && !fixed.Load() {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	k := rig.NewKafka(t)
	topic := k.Topic(1)
	k.Produce(topic, kafkaTexts("first", row, "last")...)
	config := func(address string) string {
		return kafkaInput(topic, "instance_id: one") + hookOutput("http://ana:s3cret%2Fpass@"+address+"/s3cret-path?key=s3cret-query") + "logger: {level: trace}\nshutdown_timeout: 400ms"
	}
	showsNoSecret := func(foz *rig.Process) {
		_, ready := foz.Get("/ready")
		if text := foz.Log() + ready; strings.Contains(text, "s3cret") || strings.Contains(text, "YW5hOn") {
			t.Errorf("a secret shows in %s", text)
		}
	}

	down := rig.FreeAddress(t)
	foz := kafkaRun(t, k, config(down))
	foz.WaitReady(http.StatusServiceUnavailable, "offset 0", "posting to http://"+down, "refused")
	showsNoSecret(foz)
	if status := foz.Stop(); status != 1 || k.Committed(topic, topic) != 0 {
		t.Fatalf("status %d, with %d committed", status, k.Committed(topic, topic))
	}

	foz = kafkaRun(t, k, config(h.Listener.Addr().String()))
	foz.WaitReady(http.StatusServiceUnavailable, "offset 1", "422 Unprocessable Entity: can't take")
	showsNoSecret(foz)
	fixed.Store(true)
	kafkaWaitCommit(t, k, topic, 3)
	kafkaEqual(t, h.accepted(3), "first", row, "last")
	foz.WaitReady(http.StatusOK)
}

func TestHTTPPostTriesAgainAfterItsTimeout(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	h := hookStart(t, func(_ http.Header, r hookRequest) int {
		if requests.Add(1) == 1 {
			<-r.Context().Done()
			return http.StatusGatewayTimeout
		}
		return http.StatusOK
	})
	hookFinish(t, hookCount(2)+hookOutput(h.URL, "timeout: 500ms")).WaitLog("no answer within the timeout of 500ms")
	kafkaEqual(t, slices.Compact(h.accepted(2)), "1", "2")
}

func TestHTTPPostAuthenticates(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{
		"basic_auth: {username: ana, password: 'a:é'}":                          "Basic YW5hOmE6w6k=",
		"bearer_token: abc, basic_auth: {enabled: false, username: ana}":        "Bearer abc",
		"bearer_token_file: " + rig.WriteFile(t, t.TempDir(), "token", "def\n"): "Bearer def",
	} {
		h := hookStart(t, hookAccept)
		hookFinish(t, hookCount(1)+hookOutput(h.URL, fields))
		if got := h.requests()[0].Header.Get("Authorization"); got != want {
			t.Errorf("%s gives %q", fields, got)
		}
	}
}

func TestHTTPPostGetsANewTokenAfterA401(t *testing.T) {
	t.Parallel()
	var issued atomic.Int64
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "foz" || secret != "s3cret" || r.ParseForm() != nil ||
			r.PostForm.Encode() != "audience=api&grant_type=client_credentials&scope=a+b" {
			t.Errorf("%s:%s asks for %q", id, secret, r.PostForm)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"t%d","token_type":"bearer","expires_in":3600}`, issued.Add(1))
	}))
	defer tokens.Close()
	h := hookStart(t, func(_ http.Header, r hookRequest) int {
		if r.body >= "3" && r.Header.Get("Authorization") == "Bearer t1" {
			return http.StatusUnauthorized
		}
		return http.StatusOK
	})
	foz := hookFinish(t, hookCount(4)+hookOutput(h.URL,
		fmt.Sprintf("oauth2: {token_url: %q, client_id: foz, client_secret: s3cret, scopes: [a, b], endpoint_params: {audience: api}}", tokens.URL)))

	var got []string
	for _, r := range h.requests() {
		got = append(got, r.body+" "+r.Header.Get("Authorization"))
	}
	kafkaEqual(t, got, "1 Bearer t1", "2 Bearer t1", "3 Bearer t1", "3 Bearer t2", "4 Bearer t2")
	if strings.Contains(foz.Log(), "Stuck") {
		t.Error("a routine renewal counted as a failure")
	}
}

func TestHTTPPostVerifiesTheServer(t *testing.T) {
	t.Parallel()
	h := hookUnstarted(t, hookAccept)
	h.EnableHTTP2, h.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	h.StartTLS()
	foz := rig.Run(t, hookCount(1)+hookOutput(h.URL))
	foz.WaitReady(http.StatusServiceUnavailable, "unknown authority")
	foz.Kill()

	ca := rig.WriteFile(t, t.TempDir(), "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: h.Certificate().Raw})))
	hookFinish(t, hookCount(2)+hookOutput(h.URL, fmt.Sprintf("tls: {root_cas_file: %q}", ca)))
	if kafkaEqual(t, h.accepted(2), "1", "2"); h.requests()[0].ProtoMajor != 2 {
		t.Errorf("the protocol is %s", h.requests()[0].Proto)
	}
}

func TestHTTPPostRejectsToAFallback(t *testing.T) {
	t.Parallel()
	first := hookStart(t, func(_ http.Header, r hookRequest) int {
		if r.body == "3" {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	second := hookStart(t, hookAccept)
	hookFinish(t, hookCount(4)+fmt.Sprintf("output: {fallback: [http_post: {url: %q, on_error: reject}, http_post: {url: %q}]}", first.URL, second.URL))
	kafkaEqual(t, first.accepted(0), "1", "2")
	kafkaEqual(t, second.accepted(0), "3", "4")
}

func TestHTTPPostRelaysACallerButNotItsCredentials(t *testing.T) {
	t.Parallel()
	h := hookStart(t, func(_ http.Header, r hookRequest) int {
		status, _ := strconv.Atoi(r.body)
		return status
	})
	foz := rig.Run(t, "input: {http_server: {path: /in}}\n"+hookOutput(h.URL, "workers: 4, metadata: {include_patterns: ['^[^U]']}"))
	for _, body := range []string{"503", "400", "200"} {
		header := http.Header{"Authorization": {"Bearer s3cret"}, "Cookie": {"session=s3cret"}, "X-Api-Key": {"s3cret"}, "Content-Type": {"text/csv"}, "X-Trace": {"7"}}
		if status := hookCall(t, foz, "/in", body, header); (status == http.StatusOK) != (body == "200") {
			t.Errorf("the caller gets %d for a %s", status, body)
		}
	}
	want := http.Header{"Content-Type": {"text/csv"}, "X-Trace": {"7"}, "Content-Length": {"3"}, "User-Agent": {"foz"}}
	if got := h.requests(); len(got) != 3 || !reflect.DeepEqual(got[2].Header, want) {
		t.Errorf("%d requests, the first with %q", len(got), got[0].Header)
	}
}

func TestHTTPPostRefusesBadSettings(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{
		"workers: 0":            "workers must be from 1",
		"bearer_token: ''":      "bearer_token is empty",
		"retry_statuses: [200]": "retry_statuses takes 400 to 499",
		"tls: {enabled: true}":  "nothing would be encrypted",
	} {
		if foz := rig.Run(t, hookCount(1)+hookOutput("http://"+rig.FreeAddress(t), fields)); foz.Wait() == 0 || !strings.Contains(foz.Log(), want) {
			t.Errorf("%s: want %q", fields, want)
		}
	}
}

func TestHTTPExamplesTakeAnOrderThroughKafkaToAnAPI(t *testing.T) {
	t.Parallel()
	k, h := rig.NewKafka(t), hookStart(t, hookAccept)
	k.CreateTopic("shop.orders", 1)
	k.CreateTopic("shop.orders-dlq", 1)
	front := rig.RunFile(t, rig.Root()+"/config/http_to_kafka.yaml", "BROKERS="+k.Address)
	rig.RunFile(t, rig.Root()+"/config/kafka_to_http.yaml", "BROKERS="+k.Address, "API_URL="+h.URL, "API_TOKEN=abc")

	const order = `{"total":1.50, "id":9007199254740993}`
	if broken, whole := hookCall(t, front, "/orders", `{"id":`, nil), hookCall(t, front, "/orders", order, nil); broken == http.StatusOK || whole != http.StatusOK {
		t.Fatalf("the caller gets %d and %d", broken, whole)
	}
	kafkaEqual(t, kafkaHeaders(k.Read("shop.orders", 1)[0]), "op=c", "table=orders")
	kafkaEqual(t, h.accepted(1), order)
	got := h.requests()[0]
	kafkaEqual(t, []string{got.RequestURI, got.Header.Get("Authorization"), got.Header.Get("Idempotency-Key")}, "/orders/9007199254740993", "Bearer abc", "shop.orders-0-0")
}
