// Package elastic writes messages to Elasticsearch or OpenSearch as bulk requests.
//
// A [Writer] makes an item of each message, sends as many as fit in a request, and
// judges each answer: done, the message's own fault, or anyone else's. Waiting,
// dead letters and holding the line are left to package failure.
package elastic

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/elastic/elastic-transport-go/v8/elastictransport"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The rest of an answer is four times as long, and tells us nothing.
const bulkPath = "/_bulk?filter_path=error,items.*.status,items.*.result,items.*.error,items.*.failure_store"

// maxAnswer is generous, as an item's error can quote its document.
const maxAnswer = 256 << 20

// Cluster says how to reach the servers.
type Cluster struct {
	URLs                       []*url.URL
	Username, Password, APIKey string
	Gzip                       bool
	Timeout                    time.Duration
	Transport                  http.RoundTripper
}

type client struct {
	transport *elastictransport.Client
	timeout   time.Duration
}

func newClient(c Cluster) (*client, error) {
	options := []elastictransport.Option{
		elastictransport.WithURLs(c.URLs...),
		elastictransport.WithTransport(c.Transport),
		elastictransport.WithUserAgent("foz"),
		elastictransport.WithBasicAuth(c.Username, c.Password),
		elastictransport.WithAPIKey(c.APIKey),
		// It may only try the next node for one that it can't reach. No answer has status 0.
		elastictransport.WithRetry(len(c.URLs), 0),
		elastictransport.WithRetryOnError(func(_ *http.Request, err error) bool {
			op, ok := errors.AsType[*net.OpError](err)
			return ok && op.Op == "dial" && len(c.URLs) > 1
		}),
	}
	if c.Gzip {
		options = append(options, elastictransport.WithCompression(gzip.BestSpeed))
	}
	transport, err := elastictransport.NewClient(options...)
	return &client{transport: transport, timeout: c.Timeout}, err
}

// statusError is the refusal of a whole request.
type statusError struct {
	status int
	cause  *problem // nil if the answer has none, as a proxy's doesn't
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%d %s", e.status, http.StatusText(e.status))
	if e.cause != nil && e.cause.Type != "" {
		text += ": " + e.cause.String()
	}
	if e.status == http.StatusUnauthorized {
		text += " (check basic_auth or api_key)"
	}
	return text
}

// refusalOf is zero for an error that is not a refusal.
func refusalOf(err error) outcome {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return outcome{Status: refusal.status, Error: refusal.cause}
	}
	return outcome{}
}

// ping takes other refusals for success: a user who may write need not be allowed to ask this.
func (c *client) ping(ctx context.Context) error {
	err := c.do(ctx, http.MethodGet, "/", nil, func(io.Reader) error { return nil })
	if status := refusalOf(err).Status; status > http.StatusUnauthorized && status < http.StatusInternalServerError {
		return nil
	}
	return err
}

// bulk returns the outcome of each of the body's n items. The body must not be
// reused: net/http may still be reading it after an early answer.
func (c *client) bulk(ctx context.Context, body []byte, n int) (outcomes []outcome, err error) {
	err = c.do(ctx, http.MethodPost, bulkPath, body, func(r io.Reader) error {
		var answer struct {
			Items []struct {
				Index  outcome `json:"index"`
				Create outcome `json:"create"`
				Delete outcome `json:"delete"`
			} `json:"items"`
		}
		if err := decode(r, &answer); err != nil {
			return fmt.Errorf("reading the answer to a bulk request: %w", err)
		}
		if len(answer.Items) != n {
			return fmt.Errorf("the answer to a bulk request has %d items for the %d sent", len(answer.Items), n)
		}
		outcomes = make([]outcome, n)
		for i, item := range answer.Items {
			outcomes[i] = cmp.Or(item.Index, item.Create, item.Delete)
		}
		return nil
	})
	return outcomes, err
}

// decode is lenient, as the server cuts the text that it quotes at any byte.
func decode(r io.Reader, into any) error {
	return json.UnmarshalRead(io.LimitReader(r, maxAnswer), into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// do follows no redirect, so neither documents nor credentials go to another host.
func (c *client) do(ctx context.Context, method, path string, body []byte, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no answer within the timeout of %v", c.timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if path == bulkPath {
		request.Header.Set("Content-Type", "application/x-ndjson")
	} else if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.transport.Perform(request)
	if err == nil {
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK {
			err = read(response.Body)
		} else {
			var answer outcome
			_ = decode(response.Body, &answer) // the status is enough
			err = &statusError{response.StatusCode, answer.Error}
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", request.URL.Host, err) // the transport has filled in its choice
	}
	return nil
}
