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
	"golang.org/x/oauth2"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/retry"
)

const (
	// maxReason is how many characters of a reply an error quotes.
	maxReason = 200
	// minSecret keeps such values as the 1 of ?v=1 from being blanked out of every word.
	minSecret = 4
)

// reasonFields are where JSON APIs explain a refusal. The rest of such a reply often repeats the row.
var reasonFields = []string{"detail", "message", "error.message", "error_description", "error", "errors.0.message", "errors.0.detail", "errors.0", "detail.0.msg", "title"}

// wantsTLS matches the 400 with which Go, nginx, Apache and Tomcat answer any plain request on a TLS port.
var wantsTLS = regexp.MustCompile(`HTTP request (was sent )?to (an )?HTTPS|plain HTTP to an SSL|port requires TLS`)

// refused is the error for a reply that is not a 2xx.
func (c *Client) refused(req *http.Request, body []byte, resp *http.Response, reply []byte) error {
	text := fmt.Sprintf("%s answered %s", origin(req.URL), status(resp))
	code := resp.StatusCode
	if to, err := resp.Location(); err == nil && code/100 == 3 {
		text += fmt.Sprintf(", to a URL at %s, which was not followed: set url to where the messages should go", origin(to))
	} else if reason := reasonOf(resp, reply); reason != "" {
		text += fmt.Sprintf(": %.*s", maxReason, strings.Join(strings.Fields(c.hide(reason, req, body)), " "))
	}
	wait := retryAfter(resp.Header, c.conf.MaxRetryAfter)
	if code/100 == 4 && !wantsTLS.Match(reply) && !slices.Contains(c.conf.RetryStatuses, code) {
		return failure.Bad(retry.After(errors.New(text), wait))
	}
	return c.pause.begin(errors.New(text), wait)
}

// status leaves out the server's own phrase, which may be anything.
func status(resp *http.Response) string {
	return strings.TrimSpace(strconv.Itoa(resp.StatusCode) + " " + http.StatusText(resp.StatusCode))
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

// hide takes out of a text what the server may have repeated of the request.
func (c *Client) hide(text string, req *http.Request, body []byte) string {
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
	secrets := slices.Concat(c.signer.secrets, slices.DeleteFunc(maybe, func(s string) bool { return len(s) < minSecret }))
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // one may hold another
	for _, secret := range secrets {
		if quoted := strconv.Quote(secret); secret != "" {
			text = strings.NewReplacer(secret, "***", quoted[1:len(quoted)-1], "***").Replace(text)
		}
	}
	return text
}

// unreached is the error for a request that got no reply.
func (c *Client) unreached(req *http.Request, body []byte, err error) error {
	text := c.describe(err)
	err = fmt.Errorf("posting to %s: %s", origin(req.URL), c.hide(text, req, body))
	// HTTP/2 refuses by itself what HTTP/1 leaves to a 431, and exports no error for it.
	if strings.Contains(text, "request header list larger than") {
		return failure.Bad(err)
	}
	return err
}

// unsigned is the error for a token that could not be had, which is never the message's fault.
func (c *Client) unsigned(req *http.Request, err error) error {
	if c.conf.Auth.OAuth2 == nil {
		return err
	}
	var refused *oauth2.RetrieveError
	if !errors.As(err, &refused) {
		return fmt.Errorf("asking token_url: %s", c.hide(c.describe(err), req, nil))
	}
	// Its own text has the reply, which may repeat the secret.
	text := fmt.Sprintf("token_url answered %s %.64s", status(refused.Response), c.hide(refused.ErrorCode, req, nil))
	return c.pause.begin(errors.New(strings.TrimSpace(text)), retryAfter(refused.Response.Header, c.conf.MaxRetryAfter))
}

// describe is an error of net/http without the URLs that it quotes.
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
