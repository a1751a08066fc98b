// Package oauth supplies bearer tokens, from a file or by the client credentials grant.
// Its errors hold no URL, file name or response body, as each of those may contain a secret.
package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"
)

// Source caches a token until it is about to expire, or is invalidated. It is safe for concurrent use.
type Source struct {
	fetch    func(context.Context) (*oauth2.Token, error)
	fetching *semaphore.Weighted
	token    atomic.Pointer[oauth2.Token]
}

// Parse reads a token from a setting or a file's content.
func Parse(text string) (*oauth2.Token, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	if text == "" || !httpguts.ValidHeaderFieldValue(text) {
		return nil, errors.New("the token must be one line of text")
	}
	return &oauth2.Token{AccessToken: text}, nil
}

// FromFile reads tokens from a file.
func FromFile(name string) *Source {
	return &Source{fetching: semaphore.NewWeighted(1), fetch: func(context.Context) (*oauth2.Token, error) {
		text, err := os.ReadFile(name)
		if err != nil {
			return nil, errors.Unwrap(err) // the name may be a misplaced token
		}
		return Parse(string(text))
	}}
}

// RefusedError is an error response from the token endpoint.
type RefusedError struct {
	error
	Header http.Header
}

// FromClientCredentials requests tokens from a token endpoint.
func FromClientCredentials(grant *clientcredentials.Config, client *http.Client) *Source {
	return &Source{fetching: semaphore.NewWeighted(1), fetch: func(ctx context.Context) (*oauth2.Token, error) {
		token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			status, code := refused.Response.StatusCode, refused.ErrorCode
			if grant.ClientSecret != "" {
				code = strings.ReplaceAll(code, grant.ClientSecret, "***")
			}
			text := fmt.Sprintf("token_url answered %d %s %.64s", status, http.StatusText(status), code)
			return nil, &RefusedError{errors.New(strings.TrimSpace(text)), refused.Response.Header}
		} else if failed, ok := errors.AsType[*url.Error](err); ok {
			return nil, failed.Err
		}
		return token, err
	}}
}

// Token returns a valid token, and whether it was in the cache when the call began.
func (s *Source) Token(ctx context.Context) (token *oauth2.Token, cached bool, err error) {
	if token = s.token.Load(); token.Valid() {
		return token, true, nil
	}
	if err := s.fetching.Acquire(ctx, 1); err != nil {
		return nil, false, err
	}
	defer s.fetching.Release(1)
	if token = s.token.Load(); !token.Valid() { // another caller may have fetched it meanwhile
		token, err = s.fetch(ctx)
		s.token.Store(token)
	}
	return token, false, err
}

// Invalidate drops a token from the cache, unless it has been replaced already.
func (s *Source) Invalidate(token *oauth2.Token) { s.token.CompareAndSwap(token, nil) }
