package httppost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/foz-stream/foz/internal/client/oauth"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/retry"
)

const (
	// maxReason is how many characters of a response an error quotes.
	maxReason = 200
	// minSecret keeps short values, such as the 1 of ?v=1, from being redacted out of every word.
	minSecret = 4
)

// reasonFields are where JSON APIs explain an error. The rest of such a response often repeats the row.
var reasonFields = []string{"detail", "message", "error.message", "error_description", "error", "errors.0.message", "errors.0.detail", "errors.0", "detail.0.msg", "title"}

// wantsTLS matches the 400 with which Go, nginx, Apache and Tomcat answer any plain request on a TLS port.
var wantsTLS = regexp.MustCompile(`HTTP request (was sent )?to (an )?HTTPS|plain HTTP to an SSL|port requires TLS`)

// statusError is the error for a response that is not a 2xx.
func (c *Client) statusError(req *http.Request, body []byte, resp *http.Response, reply []byte) error {
	code := resp.StatusCode // the server's own reason phrase may be anything
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", origin(req.URL), code, http.StatusText(code)))
	if to, err := resp.Location(); err == nil && code/100 == 3 {
		text += fmt.Sprintf(", to a URL at %s, which was not followed: set url to where the messages should go", origin(to))
	} else if reason := reasonOf(resp, reply); reason != "" {
		text += fmt.Sprintf(": %.*s", maxReason, strings.Join(strings.Fields(c.redact(reason, req, body)), " "))
	}
	wait := retryAfter(resp.Header, c.conf.MaxRetryAfter)
	if code/100 == 4 && !wantsTLS.Match(reply) && !slices.Contains(c.conf.RetryStatuses, code) {
		return failure.Bad(retry.After(errors.New(text), wait))
	}
	return c.pause.begin(errors.New(text), wait)
}

func reasonOf(resp *http.Response, reply []byte) string {
	switch resp.StatusCode {
	case http.StatusUnauthorized, http.StatusProxyAuthRequired: // it may quote a part of the credentials
		return ""
	}
	text := strings.TrimSpace(string(reply))
	if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		for _, field := range reasonFields {
			if found := gjson.Get(text, field); found.Type == gjson.String {
				return found.Str
			}
		}
		return ""
	}
	if strings.HasPrefix(text, "<") || !utf8.ValidString(text) {
		return ""
	}
	return text
}

// redact removes from a text whatever the server may have repeated of the request.
func (c *Client) redact(text string, req *http.Request, body []byte) string {
	maybe := []string{strings.TrimSpace(string(body)), req.URL.EscapedPath(), req.URL.Path}
	for pair := range strings.SplitSeq(req.URL.RawQuery, "&") {
		value := pair[strings.Index(pair, "=")+1:]
		plain, _ := url.QueryUnescape(value) // parseURL has checked it
		maybe = append(maybe, value, plain)
	}
	for name, values := range req.Header {
		if len(values) > 0 && (name == "Authorization" || c.headers.configured[name] != nil && name != "Content-Type") {
			maybe = append(maybe, values[0], values[0][strings.LastIndex(values[0], " ")+1:])
		}
	}
	secrets := slices.Concat(c.auth.secrets, slices.DeleteFunc(maybe, func(s string) bool { return len(s) < minSecret }))
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // one may hold another
	for _, secret := range secrets {
		if quoted := strconv.Quote(secret); secret != "" {
			text = strings.NewReplacer(secret, "***", quoted[1:len(quoted)-1], "***").Replace(text)
		}
	}
	return text
}

// transportError is the error for a request that got no response.
func (c *Client) transportError(req *http.Request, body []byte, err error) error {
	text := c.describe(err)
	err = fmt.Errorf("posting to %s: %s", origin(req.URL), c.redact(text, req, body))
	// The HTTP/2 client itself refuses headers that HTTP/1 leaves to a 431, and exports no error for that.
	if strings.Contains(text, "request header list larger than") {
		return failure.Bad(err)
	}
	return err
}

// tokenError is the error for a token that could not be fetched. It is always retriable.
func (c *Client) tokenError(req *http.Request, err error) error {
	if c.conf.Auth.OAuth2 == nil {
		return fmt.Errorf("bearer_token_file: %w", err)
	} else if refused, ok := errors.AsType[*oauth.RefusedError](err); ok {
		return c.pause.begin(errors.New(c.redact(err.Error(), req, nil)), retryAfter(refused.Header, c.conf.MaxRetryAfter))
	}
	return fmt.Errorf("requesting a token from token_url: %s", c.redact(c.describe(err), req, nil))
}

// describe returns the text of a net/http error without the URLs that it quotes.
func (c *Client) describe(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("no answer within the timeout of %v", c.conf.Timeout)
	}
	if failed := (*url.Error)(nil); errors.As(err, &failed) {
		err = failed.Err
	}
	if strings.HasPrefix(err.Error(), "failed to parse Location") {
		return "it redirects to an invalid URL"
	}
	return err.Error()
}
