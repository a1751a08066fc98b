package httppost

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

// newMessage makes a message as the Kafka input does. Headers are name, value pairs.
func newMessage(value string, headers ...string) *service.Message {
	var list []message.Header
	for i := 0; i < len(headers); i += 2 {
		list = append(list, message.Header{Name: headers[i], Value: headers[i+1]})
	}
	m, origin := service.NewMessage([]byte(value)), &message.Origin{}
	message.SetHeaders(m, origin, list)
	return message.WithOrigin(m, origin)
}

func byName(pairs ...string) map[string]string {
	fields := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		fields[pairs[i]] = pairs[i+1]
	}
	return fields
}

func newClient(t *testing.T, conf Config) *Client {
	t.Helper()
	conf.Timeout, conf.MaxReply, conf.Connections = cmp.Or(conf.Timeout, time.Minute), cmp.Or(conf.MaxReply, 1<<20), 4
	conf.MaxRetryAfter, conf.RetryStatuses = 5*time.Minute, []int{401, 429}
	c, err := New(service.MockResources(), conf)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// inMemory is a server with no socket, as a fake clock needs.
type inMemory http.HandlerFunc

func (handle inMemory) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	handle(w, req)
	resp := w.Result()
	resp.Request = req
	return resp, req.Context().Err()
}

func inMemoryClient(t *testing.T, conf Config, handle inMemory) *Client {
	t.Helper()
	conf.URL = cmp.Or(conf.URL, "http://127.0.0.1:1/hook")
	c := newClient(t, conf)
	c.http.Transport = handle
	return c
}

// serve starts a server of HTTP/1, or of HTTP/2 over TLS, and points conf at it.
func serve(t *testing.T, http2 bool, conf *Config, handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handle)
	server.Config.MaxHeaderBytes = 64 << 10
	if server.EnableHTTP2 = http2; http2 {
		server.StartTLS()
		conf.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		conf.TLS.NextProtos = nil
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	conf.URL = server.URL
	return server
}
