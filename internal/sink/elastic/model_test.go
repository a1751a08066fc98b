package elastic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/message"
)

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func answer(status int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// testWriter writes to the index "i". Dead letters go to the message's feed.
func testWriter(mode failure.Mode, server roundTrip, c Config) *Writer {
	res := service.MockResources()
	policy := must(failure.ForOutput(must(service.NewConfigSpec().Fields(failure.OutputFields()...).ParseYAML("{}", nil)), res))
	policy.Mode = mode
	c.Cluster = Cluster{URLs: []*url.URL{{Scheme: "http", Host: "127.0.0.1"}}, Timeout: time.Minute, Transport: server}
	c.Index = must(service.NewInterpolatedString("i"))
	return must(NewWriter(res, policy, c))
}

// event is a message, whose value carries its number.
type event struct {
	key  string
	kind string // good, empty, unmapped, broken, huge, or poison to its whole request
}

const fakeLimit = 1500

func (e event) value(n int) []byte {
	switch e.kind {
	case "empty":
		return nil
	case "broken":
		return []byte(`{"n":`)
	case "huge":
		return fmt.Appendf(nil, `{"n":%d,"pad":"%0*d"}`, n, fakeLimit, 0)
	}
	return fmt.Appendf(nil, `{"n":%d,%q:"%0*d"}`, n, e.kind, n%3*100, 0)
}

// fake is a server that applies items in order, and fails in every way that one can.
type fake struct {
	t      *rapid.T
	config *Config
	events []event
	// faults are used up one a request or an item; "" is none.
	faults []string
	// fixAfter is how many more times it refuses an unmapped document.
	fixAfter int
	requests int

	stored map[string]int
	// newest is the last event applied to each id, since an answer that had the id was lost.
	newest map[string]int
}

func (f *fake) fault() (fault string) {
	if len(f.faults) > 0 {
		fault, f.faults = f.faults[0], f.faults[1:]
	}
	return fault
}

func (f *fake) serve(r *http.Request) (*http.Response, error) {
	body := must(io.ReadAll(r.Body))
	var items []string
	var ids []string
	fault := f.fault()
	switch f.requests++; {
	case f.requests > 5000: // no timeout ends a loop that never waits
		f.t.Fatalf("the writer gets nowhere")
	case len(body) > fakeLimit:
		return answer(http.StatusRequestEntityTooLarge, "")
	case bytes.Contains(body, []byte("poison")):
		return answer(http.StatusBadRequest, `{"error":{"type":"x_content_parse_exception"}}`)
	case fault == "busy":
		return answer(http.StatusTooManyRequests, `{"error":{"type":"circuit_breaking_exception"}}`)
	case fault == "down":
		return nil, errors.New("connection refused")
	}
	for lines := bytes.Split(body, []byte("\n")); len(lines) > 1; lines = lines[1:] {
		var action map[string]struct {
			ID      string `json:"_id"`
			Version *int   `json:"if_seq_no"`
		}
		if err := json.Unmarshal(lines[0], &action); err != nil {
			f.t.Fatalf("%v in %s", err, body)
		}
		for op, meta := range action {
			n := -1
			if op != "delete" {
				lines = lines[1:]
				var document struct{ N int }
				_ = json.Unmarshal(lines[0], &document)
				if n = document.N; !bytes.Equal(lines[0], f.events[n].value(n)) {
					f.t.Fatalf("the document is %s", lines[0])
				}
			}
			status, serverError := f.apply(op, meta.ID, n, meta.Version != nil)
			if ids = append(ids, meta.ID); serverError != "" {
				serverError = `,"error":{"type":"` + serverError + `"}`
			}
			items = append(items, fmt.Sprintf(`{%q:{"status":%d%s}}`, op, status, serverError))
		}
	}
	if len(items) > f.config.MaxItems || len(items) > 1 && len(body) > f.config.MaxBytes {
		f.t.Fatalf("a request has %d items in %d bytes", len(items), len(body))
	}
	if fault == "lost" {
		for _, id := range ids {
			delete(f.newest, id) // they must be sent again
		}
		return answer(http.StatusOK, `{"items":[`+items[0])
	}
	return answer(http.StatusOK, `{"items":[`+strings.Join(items, ",")+`]}`)
}

func (f *fake) apply(op, id string, n int, conditional bool) (status int, serverError string) {
	_, exists := f.stored[id]
	switch fault := f.fault(); {
	case fault == "busy":
		return 429, "es_rejected_execution_exception"
	case fault == "down":
		return 503, "unavailable_shards_exception"
	case fault == "lost":
		return 400, "index_closed_exception"
	case n >= 0 && f.events[n].kind == "unmapped" && f.fixAfter > 0:
		f.fixAfter--
		return 400, "document_parsing_exception"
	case conditional, op == "create" && exists:
		return 409, "version_conflict_engine_exception"
	case op == "delete":
		delete(f.stored, id)
		if !exists {
			return 404, ""
		}
		return 200, ""
	}
	if newest, known := f.newest[id]; known && n <= newest {
		f.t.Fatalf("id %s gets event %d after %d", id, n, newest)
	}
	f.stored[id], f.newest[id] = n, n
	return 201, ""
}

// Whatever fails, the index ends as if the good messages were written one by one, no id
// goes back to an older write, and exactly the bad messages are dead letters.
func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			mode := rapid.SampledFrom([]failure.Mode{failure.Retry, failure.DLQ}).Draw(t, "mode")
			c := Config{MaxItems: rapid.IntRange(1, 20).Draw(t, "items"), MaxBytes: rapid.IntRange(100, 3*fakeLimit).Draw(t, "bytes"), Replay: SamePosition}
			c.Create = rapid.IntRange(0, 3).Draw(t, "create") == 3
			if rapid.IntRange(0, 3).Draw(t, "ids") < 3 {
				c.ID, c.Deletes = must(service.NewInterpolatedString("${! @key }")), !c.Create && rapid.Bool().Draw(t, "deletes")
			}
			kinds, fixAfter := []string{"good", "good", "good", "empty", "unmapped"}, rapid.IntRange(0, 6).Draw(t, "fixAfter")
			if mode == failure.DLQ {
				kinds, fixAfter = append(kinds, "broken", "huge", "poison"), 1<<30
			}
			batches := rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) event {
				return event{strconv.Itoa(rapid.IntRange(0, 3).Draw(t, "key")), rapid.SampledFrom(kinds).Draw(t, "kind")}
			}), 3, 25), 1, 3).Draw(t, "batches")
			server := &fake{
				t: t, config: &c, events: slices.Concat(batches...), fixAfter: fixAfter, stored: map[string]int{}, newest: map[string]int{},
				faults: rapid.SliceOfN(rapid.SampledFrom([]string{"", "", "", "", "busy", "down", "lost"}), 20, 100).Draw(t, "faults"),
			}

			var dead, wantDead []int
			feed := &message.Input{DeadLetters: func(_ context.Context, _ string, letter *service.Message) error {
				dead = append(dead, int(message.OriginOf(letter).Position.Offset))
				return nil
			}}
			writer, want, n := testWriter(mode, server.serve, c), map[string]int{}, 0
			for _, events := range batches {
				var batch service.MessageBatch
				from := &delivery{}
				for _, e := range events {
					m := service.NewMessage(e.value(n))
					m.MetaSetMut("key", e.key)
					position := message.Position{Source: message.Source{ID: "s"}, Offset: int64(n)}
					batch = append(batch, message.WithOrigin(m, &message.Origin{Input: feed, Delivery: from, Position: position}))

					if c.ID == nil {
						e.key = strconv.Itoa(n)
					}
					switch _, exists := want[e.key]; {
					case e.kind == "empty" && c.Deletes:
						delete(want, e.key)
					case e.kind == "empty":
					case e.kind != "good" && mode == failure.DLQ:
						wantDead = append(wantDead, n)
					case !exists || !c.Create:
						want[e.key] = n
					}
					n++
				}
				ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
				err := writer.WriteBatch(ctx, batch)
				if cancel(); err != nil {
					t.Fatal(err)
				}
				if !slices.Equal(slices.Sorted(maps.Values(server.stored)), slices.Sorted(maps.Values(want))) || !slices.Equal(dead, wantDead) {
					t.Fatalf("stored %v, dead %v; want %v and %v", server.stored, dead, want, wantDead)
				}
			}
		})
	})
}
