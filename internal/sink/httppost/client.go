// Package httppost sends a message as one POST, and says what the answer means:
// done, the message's own fault, or one to wait out. Package failure does the rest.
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
	// maxKept is how much of a refusal is searched for its reason.
	maxKept = 16 << 10
	// largeBody may not fit a socket's buffer.
	largeBody = 256 << 10
)

// Config is the output's settings, less those for failures.
type Config struct {
	// URL may hold interpolations in its path and query.
	URL     string
	Headers map[string]string
	// KeepHeader, if set, chooses among a message's headers.
	KeepHeader func(name string) bool
	Auth       Auth
	TLS        *tls.Config
	// MustEncrypt refuses an http URL.
	MustEncrypt bool
	// Connections is how many calls of Post may overlap without one being closed.
	Connections int

	Timeout, MaxRetryAfter time.Duration
	MaxReply               int
	// RetryStatuses are the 4xx that are not the message's fault.
	RetryStatuses []int
}

// Client posts to one origin. It is safe for concurrent use.
type Client struct {
	conf    Config
	http    *http.Client
	target  *target
	headers *headers
	signer  *signer
	pause   pause
}

// New checks the settings. It doesn't connect.
func New(res *service.Resources, conf Config) (*Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = conf.TLS
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, conf.Connections
	transport.MaxResponseHeaderBytes = 1 << 20
	transport.DisableCompression = true // replies are hardly read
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
	if c.signer, err = newSigner(conf.Auth, c.target.user, c.headers.configured["Authorization"] != nil, c.http); err != nil {
		return nil, err
	}
	return c, nil
}

// checkRedirect follows only those that ask for the same request again, at the
// same origin. net/http would turn the others into a GET; and posting again would
// be no better, as a 302 often leads to a sign-in page that answers 200.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if next.Method != http.MethodPost || !sameOrigin(next.URL, earlier[0].URL) || len(earlier) > maxRedirects {
		return http.ErrUseLastResponse
	}
	if earlier[0].Header["Referer"] == nil {
		next.Header.Del("Referer") // it would hold our query
	}
	if next.Header.Get("Expect") != "" {
		askFirst(next)
	}
	return nil
}

// askFirst holds a request's body back until the server asks for it. net/http
// waits only if the request names its protocol, and after a refusal it still
// sends the body unless the connection is to be closed.
func askFirst(req *http.Request) {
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
		token, fresh, err := c.signer.sign(ctx, req.Header)
		if err != nil {
			return c.unsigned(req, err)
		}
		resp, reply, err := c.send(ctx, req, body) //nolint:bodyclose // send closes it
		if err != nil && len(body) > largeBody && ctx.Err() == nil {
			// A server that refuses a body unread hangs up on it. Asked first, it can say why.
			asking, hungUp := req.Clone(ctx), err
			askFirst(asking)
			resp, reply, err = c.send(ctx, asking, body) //nolint:bodyclose // send closes it
			if err == nil && resp.StatusCode == http.StatusExpectationFailed {
				err = hungUp // it refuses the question, not the message
			}
		}
		if err != nil {
			return c.unreached(req, body, err)
		}
		if resp.StatusCode/100 == 2 {
			return nil
		}
		if resp.StatusCode == http.StatusUnauthorized {
			// An old token that ran out is routine: it must not reject a message.
			if c.signer.forget(token); !fresh && !again && resp.Header.Get("Retry-After") == "" {
				req.Header = req.Header.Clone() // the transport may still be reading it
				continue
			}
		}
		return c.refused(req, body, resp, reply)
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
	// With no value this isn't sent. It has net/http try a new connection when a
	// kept one turns out closed, which would otherwise count as a fault.
	if header["Idempotency-Key"] == nil {
		header["Idempotency-Key"] = nil
	}
	return &http.Request{Method: http.MethodPost, URL: u, Host: c.headers.host, Header: header}, nil
}

// send returns the start of the reply, unless that is a 2xx.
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
	// The status is the verdict, whatever becomes of the rest. The connection is
	// kept only if the end is seen, which takes a read past the last byte.
	rest := io.LimitReader(resp.Body, int64(c.conf.MaxReply)+1)
	if resp.StatusCode/100 != 2 {
		reply, _ = io.ReadAll(io.LimitReader(rest, maxKept))
	}
	_, _ = io.Copy(io.Discard, rest)
	return resp, reply, nil
}

// Close closes the kept connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }
