package elastic

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
)

// script answers the nth request with the nth text: a status for each item, with "noop" or
// "bad" among them. It returns each request as the values in it, with ? after one that can't be stored.
func script(t *testing.T, c Config, values string, answers ...string) string {
	var requests []string
	server := func(r *http.Request) (*http.Response, error) {
		if len(requests) == len(answers) {
			t.Fatalf("a request after %q", requests)
		}
		var sent, items []string
		for lines := strings.Fields(string(must(io.ReadAll(r.Body)))); len(lines) > 0; lines = lines[2:] {
			sent = append(sent, lines[1][6:8]+strings.Repeat("?", strings.Count(lines[0], "if_seq_no")))
		}
		for status := range strings.FieldsSeq(answers[len(requests)]) {
			item, special := map[string]string{
				"noop": `200,"result":"noop"`,
				"bad":  `400,"error":{"type":"mapper_parsing_exception"}`,
				"409":  `409,"error":{"type":"version_conflict_engine_exception"}`,
			}[status]
			if !special {
				item = status
			}
			items = append(items, `{"index":{"status":`+item+`}}`)
		}
		requests = append(requests, strings.Join(sent, " "))
		return answer(http.StatusOK, `{"items":[`+strings.Join(items, ",")+`]}`)
	}
	var batch service.MessageBatch
	for value := range strings.FieldsSeq(values) {
		batch = append(batch, service.NewMessage(fmt.Appendf(nil, `{"v":%q}`, value)))
	}
	c.ID, c.MaxItems, c.MaxBytes = must(service.NewInterpolatedString(`${! json("v").slice(0, 1) }`)), 3, 1000
	if err := testWriter(failure.Retry, server, c).WriteBatch(t.Context(), batch); err != nil {
		t.Fatal(err)
	}
	return strings.Join(requests, ", ")
}

func TestRequests(t *testing.T) {
	version := must(service.NewInterpolatedString(`${! json("v") }`))
	for name, c := range map[string]struct {
		Config
		values, answers, want string
	}{
		"one id's writes share a request": {Config{}, "a1 a2 a3 a4", "200 200 200, 200", "a1 a2 a3, a4"},
		"only what failed goes again":     {Config{}, "a1 b1 c1 d1", "429 200 503, 200 200, 200", "a1 b1 c1, a1 c1, d1"},
		"a bad one blocks the rest":       {Config{}, "a1 b1 c1 d1", "bad 429 200, bad, 200, 200, 200", "a1 b1 c1, a1, a1, b1, d1"},
		"an overtaken write is only judged": {
			Config{}, "a1 a2 a3", "429 200 429, 409 200", "a1 a2 a3, a1? a3",
		},
		"a dropped write overtakes nothing":   {Config{}, "a1 a2", "429 noop, 200", "a1 a2, a1"},
		"a pipeline may send them apart":      {Config{Pipeline: version}, "a1 b1 a2", "200 200, 200", "a1 b1, a2"},
		"and so may a routing":                {Config{Routing: version}, "a1 b1 a2", "200 200, 200", "a1 b1, a2"},
		"an answer that is short is no proof": {Config{}, "a1 b1", "200, 200, 200", "a1 b1, a1, b1"},
		"nor is a conflict we didn't ask for": {Config{}, "a1", "409, 200", "a1, a1"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := script(t, c.Config, c.values, strings.Split(c.answers, ",")...); got != c.want {
					t.Errorf("the requests are %q; want %q", got, c.want)
				}
			})
		})
	}
}

func TestRefusedRequestsAreRetriable(t *testing.T) {
	for want, server := range map[string]roundTrip{
		"127.0.0.1: 302 Found": func(*http.Request) (*http.Response, error) { return answer(302, "") },
		"400 Bad Request":      func(*http.Request) (*http.Response, error) { return answer(400, `{"error":"text"}`) },
		"403 Forbidden: security_exception: no right": func(*http.Request) (*http.Response, error) {
			return answer(403, `{"error":{"type":"security_exception","reason":"no right"}}`)
		},
		"reading the response": func(*http.Request) (*http.Response, error) { return answer(200, "<html>") },
		"status 0":             func(*http.Request) (*http.Response, error) { return answer(200, `{"items":[{}]}`) },
		"timeout of 1m0s": func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, context.Cause(r.Context())
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			writer := testWriter(failure.Reject, server, Config{MaxItems: 1})
			err := writer.WriteBatch(t.Context(), service.MessageBatch{service.NewMessage([]byte("{}"))})
			if err == nil || failure.IsBad(errors.Unwrap(err)) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v; want a retriable error with %q", err, want)
			}
		})
	}
}

// A server that is short of memory refuses a large request for ever.
func TestABusyServerGetsSmallerRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := func(r *http.Request) (*http.Response, error) {
			n := strings.Count(string(must(io.ReadAll(r.Body))), "\n") / 2
			if n > 2 {
				return answer(http.StatusTooManyRequests, "")
			}
			return answer(http.StatusOK, `{"items":[`+strings.Repeat(`,{"index":{"status":201}}`, n)[1:]+`]}`)
		}
		var batch service.MessageBatch
		for range 20 {
			batch = append(batch, service.NewMessage([]byte("{}")))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := testWriter(failure.Retry, server, Config{MaxItems: 20, MaxBytes: 1 << 20}).WriteBatch(ctx, batch); err != nil {
			t.Fatal(err)
		}
	})
}

// These are the ones that the tests against OpenSearch don't bring about.
func TestWhoIsToBlame(t *testing.T) {
	for text, own := range map[string]bool{
		`400,"error":{"type":"document_parsing_exception","reason":"[1:6] failed to parse field [n]"}`:                true,
		`400,"error":{"type":"illegal_argument_exception","reason":"Limit of total fields [1000] has been exceeded"}`: true,
		`400,"error":{"type":"illegal_argument_exception","reason":"any","header":{"processor_type":["a","b"]}}`:      true,
		`400,"error":{"type":"illegal_argument_exception","reason":"unknown index sort field:[zz]"}`:                  false,
		`400,"error":{"type":"mapper_parsing_exception","reason":"Failed to parse mapping [_doc]: no analyzer"}`:      false,
		`400,"error":{"type":"validation_exception","reason":"this action would add [2] total shards"}`:               false,
		`429,"error":{"type":"document_parsing_exception","caused_by":{"type":"circuit_breaking_exception"}}`:         false,
		`429,"error":{"type":"cluster_block_exception","reason":"disk usage exceeded flood-stage watermark"}`:         false,
		`403,"error":{"type":"security_exception"}`:                                                                   false,
	} {
		var o outcome
		if err := decode(strings.NewReader(`{"status":`+text+`}`), &o); err != nil || o.isBadDocument() != own {
			t.Errorf("%s: the document's fault is %v (%v)", text, !own, err)
		}
	}
}
