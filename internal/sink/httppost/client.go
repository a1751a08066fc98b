// Package httppost sends a message as one POST, and classifies the response as a success, a bad
// message or a retriable error. Package failure does the retries and the dead letters.
package httppost

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/message"
)

const (
	maxRedirects = 5
	// maxKept is how much of an error response is searched for its reason.
	maxKept = 16 << 10
	// largeBody may not fit a socket's buffer.
	largeBody = 256 << 10
)

// Config is the output's settings, except those for failures.
type Config struct {
	// URL may hold interpolations in its path and query.
	URL     string
	Headers map[string]string
	// KeepHeader, if set, filters a message's headers.
	KeepHeader func(name string) bool
	Auth       Auth
	TLS        *tls.Config
	// MustEncrypt refuses an http URL.
	MustEncrypt bool
	// Connections is how many idle connections are kept.
	Connections int

	Timeout, MaxRetryAfter time.Duration
	MaxReply               int
	// RetryStatuses are the 4xx statuses that are retriable. The others mean a bad message.
	RetryStatuses []int
}

// Client posts to one origin. It is safe for concurrent use.
type Client struct {
	conf    Config
	http    *http.Client
	target  *target
	headers *headers
	auth    *authorizer
	pause   pause
}

// New checks the settings. It doesn't connect.
func New(res *service.Resources, conf Config) (*Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = conf.TLS
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, conf.Connections
	transport.MaxResponseHeaderBytes = 1 << 20
	transport.DisableCompression = true // responses are hardly read
	// A timeout leaves an HTTP/2 connection in use, so only a ping finds that it is dead.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: conf.Timeout, PingTimeout: conf.Timeout}
	c := &Client{conf: conf, http: &http.Client{Transport: transport, CheckRedirect: checkRedirect}}

	var err error
	if c.target, err = parseTarget(conf.URL); err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	if conf.MustEncrypt && c.target.base.Scheme != "https" {
		return nil, errors.New("tls is enabled, but url starts with http://, so nothing would be encrypted")
	}
	if c.headers, err = newHeaders(res, conf.Headers, conf.KeepHeader); err != nil {
		return nil, fmt.Errorf("headers: %w", err)
	}
	if c.auth, err = newAuthorizer(conf.Auth, c.target.user, c.headers.configured["Authorization"] != nil, c.http); err != nil {
		return nil, err
	}
	return c, nil
}

// checkRedirect follows only redirects that repeat the same request at the same origin. net/http would turn the others
// into a GET, and posting again would be no better, as a 302 often leads to a login page that returns 200.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if next.Method != http.MethodPost || !sameOrigin(next.URL, earlier[0].URL) || len(earlier) > maxRedirects {
		return http.ErrUseLastResponse
	}
	if earlier[0].Header["Referer"] == nil {
		next.Header.Del("Referer") // it would hold our query
	}
	if next.Header.Get("Expect") != "" {
		expectContinue(next)
	}
	return nil
}

// expectContinue delays a request's body until the server asks for it. net/http waits only if the request names its
// protocol, and after an error status it still sends the body unless the connection is to be closed.
func expectContinue(req *http.Request) {
	req.Header.Set("Expect", "100-continue")
	req.ProtoMajor, req.ProtoMinor, req.Close = 1, 1, true
}

// Post is a [failure.Try]. It returns nil only for a 2xx.
func (c *Client) Post(ctx context.Context, m *service.Message) error {
	body := message.Value(m)
	req, err := c.request(m, body)
	if err != nil {
		return err
	}
	if err := c.pause.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.conf.Timeout)
	defer cancel()
	for again := false; ; again = true {
		invalidate, err := c.auth.authorize(ctx, req.Header)
		if err != nil {
			return c.tokenError(req, err)
		}
		resp, reply, err := c.send(ctx, req, body) //nolint:bodyclose // send closes it
		if err != nil && len(body) > largeBody && ctx.Err() == nil {
			// A server that refuses a body unread closes the connection. With Expect: 100-continue, it can say why.
			asking, hungUp := req.Clone(ctx), err
			expectContinue(asking)
			resp, reply, err = c.send(ctx, asking, body) //nolint:bodyclose // send closes it
			if err == nil && resp.StatusCode == http.StatusExpectationFailed {
				err = hungUp // the server refuses the Expect header, not the message
			}
		}
		if err != nil {
			return c.transportError(req, body, err)
		}
		if resp.StatusCode/100 == 2 {
			return nil
		}
		// An expired token is routine, and must not fail a message.
		if resp.StatusCode == http.StatusUnauthorized && invalidate() && !again && resp.Header.Get("Retry-After") == "" {
			req.Header = req.Header.Clone() // the transport may still be reading it
			continue
		}
		return c.statusError(req, body, resp, reply)
	}
}

func (c *Client) request(m *service.Message, body []byte) (*http.Request, error) {
	u, err := c.target.of(m)
	if err != nil {
		return nil, err
	}
	header, err := c.headers.of(m, body)
	if err != nil {
		return nil, failure.Bad(err)
	}
	// With no value, this header isn't sent. It makes net/http retry on a new connection when an idle one
	// turns out to be closed, which would otherwise count as a failure.
	if header["Idempotency-Key"] == nil {
		header["Idempotency-Key"] = nil
	}
	return &http.Request{Method: http.MethodPost, URL: u, Host: c.headers.host, Header: header}, nil
}

// send returns the start of the response's body, unless the status is a 2xx.
func (c *Client) send(ctx context.Context, req *http.Request, body []byte) (resp *http.Response, reply []byte, err error) {
	req = req.WithContext(ctx)
	if len(body) > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	if resp, err = c.http.Do(req); err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols { // no timeout covers its body
		return resp, nil, nil
	}
	// The status decides, even if reading the body fails. The connection is reused only if the end of the
	// body is seen, which takes a read past the last byte.
	rest := io.LimitReader(resp.Body, int64(c.conf.MaxReply)+1)
	if resp.StatusCode/100 != 2 {
		reply, _ = io.ReadAll(io.LimitReader(rest, maxKept))
	}
	_, _ = io.Copy(io.Discard, rest)
	return resp, reply, nil
}

// Close closes the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }
