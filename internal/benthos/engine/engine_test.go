package engine

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// failsOnce fails its first batch, and marks the messages of later ones.
type failsOnce struct{ failed bool }

func (p *failsOnce) ProcessBatch(_ context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	if !p.failed {
		p.failed = true
		return nil, errors.New("not yet")
	}
	batch[0].SetBytes([]byte("processed"))
	return []service.MessageBatch{batch}, nil
}

func (*failsOnce) Close(context.Context) error { return nil }

type readsSeen []string

func (r *readsSeen) Succeeded()   { *r = append(*r, "succeeded") }
func (r *readsSeen) Failed(error) { *r = append(*r, "failed") }
func (r *readsSeen) Ended()       { *r = append(*r, "ended") }

type mux struct{ *http.ServeMux }

func (m mux) HandleFunc(path string, handler func(http.ResponseWriter, *http.Request)) {
	if path == "/ours" {
		m.ServeMux.HandleFunc(path, handler)
	}
}

func TestWhatWeReachForIsStillThere(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	env := service.NewEnvironment()
	check(env.RegisterBatchProcessor("fails_once", service.NewConfigSpec(), func(_ *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
		if name := Name(res); name != "pipeline.processors.0" {
			t.Errorf("the processor is called %q", name)
		}
		WrapEndpoints(res, func(endpoints Endpoints) Endpoints {
			endpoints.RegisterEndpoint("/ours", "", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
			return endpoints
		})
		return Nacking(&failsOnce{}, res), nil
	}))
	var reads readsSeen
	WatchReads(env, func(string, *service.Resources) Reads { return &reads })
	builder, routes := env.NewStreamBuilder(), mux{http.NewServeMux()}
	builder.SetHTTPMux(routes)
	check(builder.SetLoggerYAML("level: none"))
	check(builder.AddInputYAML(`generate: {count: 1, interval: "", mapping: 'root = if counter() == 1 { throw("no") } else { "raw" }'}`))
	check(builder.AddProcessorYAML("fails_once: {}"))
	var written []string
	check(builder.AddConsumerFunc(func(_ context.Context, m *service.Message) error {
		value, err := m.AsBytes()
		written = append(written, string(value))
		return err
	}))
	stream, err := builder.Build()
	check(err)
	check(stream.Run(t.Context()))

	if !slices.Equal(written, []string{"processed"}) {
		t.Errorf("the output got %q; the failed batch should have been sent again", written)
	}
	if !slices.Equal(slices.Compact(reads), []string{"failed", "succeeded", "ended"}) { // the message is read twice
		t.Errorf("the reads were %q", reads)
	}
	answer := httptest.NewRecorder()
	if routes.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/ours", nil)); answer.Code != http.StatusTeapot {
		t.Errorf("our endpoint gives %d", answer.Code)
	}
}
