package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/model/redact"
)

type connectionStatus struct {
	Label     string `json:"label"`
	Path      string `json:"path"`
	Connected bool   `json:"connected"`
	Error     string `json:"error,omitempty"`
}

type readyBody struct {
	// Error says that a stream has ended.
	Error    string             `json:"error,omitempty"`
	Stuck    []health.Record    `json:"stuck,omitempty"`
	Statuses []connectionStatus `json:"statuses"`
	// Command is the one that says more, if something is wrong.
	Command string `json:"command,omitempty"`
}

func (b readyBody) write(w http.ResponseWriter, connected bool, config string) {
	for i, status := range b.Statuses {
		b.Statuses[i].Error = redact.Text(status.Error)
	}
	w.Header().Set("Content-Type", "application/json")
	if !connected || len(b.Stuck) > 0 {
		if w.WriteHeader(http.StatusServiceUnavailable); config != "" {
			b.Command = "foz status " + host.Argument(config)
		}
	}
	_ = json.NewEncoder(w).Encode(b) // the caller has gone
}

// readiness replaces Benthos's /ready and /ID/ready, which know only of connections.
type readiness struct {
	endpoints engine.Endpoints
	res       *service.Resources
	board     *health.Registry
	streams   bool
	serving   atomic.Bool
}

func newReadiness(res *service.Resources, streams bool) *readiness {
	r := &readiness{res: res, board: health.RegistryOf(res), streams: streams}
	engine.WrapEndpoints(res, func(endpoints engine.Endpoints) engine.Endpoints {
		r.endpoints = endpoints
		return r
	})
	return r
}

// RegisterEndpoint sees what a stream registers, at its start and at each reload.
func (r *readiness) RegisterEndpoint(path, description string, handler http.HandlerFunc) {
	if path == "/ready" && r.serving.Load() {
		return
	}
	if id, isReady := strings.CutSuffix(strings.TrimPrefix(path, "/"), "/ready"); isReady && r.streams && !strings.Contains(id, "/") {
		handler = r.ofStream(id, handler)
	}
	r.endpoints.RegisterEndpoint(path, description, handler)
}

func (r *readiness) ofStream(id string, builtIn http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		answer, body := httptest.NewRecorder(), readyBody{}
		builtIn(answer, req)
		_ = json.Unmarshal(answer.Body.Bytes(), &body) // the status says enough
		body.Stuck = slices.DeleteFunc(r.board.Records(), func(record health.Record) bool { return !strings.HasPrefix(record.Component, id+"/") })
		body.write(w, answer.Code == http.StatusOK, host.ConfigOf(r.res, id))
	}
}

func (r *readiness) serve(stream *service.RunningStreamSummary) {
	const description = "Returns 200 if all inputs and outputs are connected and nothing is stuck, and otherwise 503."
	r.serving.Store(true)
	r.endpoints.RegisterEndpoint("/ready", description, func(w http.ResponseWriter, _ *http.Request) {
		body, connected := readyBody{Stuck: r.board.Records()}, true
		for _, c := range stream.ConnectionStatuses() {
			status := connectionStatus{Label: c.Label(), Path: strings.Join(c.Path(), "."), Connected: c.Active()}
			if c.Err() != nil {
				status.Error = c.Err().Error()
			}
			// Among several streams, one that has come to its end is not an error.
			connected = connected && (status.Connected || r.streams && c.Err() == nil)
			body.Statuses = append(body.Statuses, status)
		}
		body.write(w, connected, host.ConfigOf(r.res, ""))
	})
}
