package httppost

import (
	"context"
	"encoding/base64"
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

	"github.com/foz-stream/foz/internal/delivery/turn"
)

// Auth is how to sign in. At most one way may be set.
type Auth struct {
	Basic     *url.Userinfo
	Token     string
	TokenFile string
	OAuth2    *clientcredentials.Config
}

// signer supplies the Authorization header.
type signer struct {
	fixed string
	// fetch is set for a token that can be had anew.
	fetch    func(context.Context) (*oauth2.Token, error)
	fetching turn.Lock
	token    atomic.Pointer[oauth2.Token]
	// secrets are the settings that no error may repeat.
	secrets []string
}

func newSigner(auth Auth, inURL *url.Userinfo, inHeaders bool, client *http.Client) (*signer, error) {
	ways := 0
	for _, set := range []bool{auth.Basic != nil, auth.Token != "", auth.TokenFile != "", auth.OAuth2 != nil, inURL != nil, inHeaders} {
		if set {
			ways++
		}
	}
	if ways > 1 {
		return nil, errors.New("set only one of basic_auth, bearer_token, bearer_token_file, oauth2, a user in url and an Authorization header")
	}
	if inURL != nil {
		auth.Basic = inURL
	}

	s := &signer{fetching: turn.New()}
	switch {
	case auth.Basic != nil:
		if strings.Contains(auth.Basic.Username(), ":") {
			return nil, errors.New("basic authentication allows no colon in the user's name")
		}
		password, _ := auth.Basic.Password()
		s.fixed = "Basic " + base64.StdEncoding.EncodeToString([]byte(auth.Basic.Username()+":"+password))
		if s.secrets = []string{password}; password == "" { // an API key often goes in as the name
			s.secrets = []string{auth.Basic.Username()}
		}
	case auth.Token != "":
		token, err := tokenOf(auth.Token)
		if err != nil {
			return nil, fmt.Errorf("bearer_token: %w", err)
		}
		s.fixed = "Bearer " + token.AccessToken
	case auth.TokenFile != "":
		s.fetch = func(context.Context) (*oauth2.Token, error) { return readToken(auth.TokenFile) }
	case auth.OAuth2 != nil:
		if _, err := parseURL(auth.OAuth2.TokenURL); err != nil {
			return nil, fmt.Errorf("oauth2: token_url: %w", err)
		}
		s.secrets = []string{auth.OAuth2.ClientSecret}
		s.fetch = func(ctx context.Context) (*oauth2.Token, error) {
			return auth.OAuth2.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		}
	}
	return s, nil
}

func readToken(file string) (*oauth2.Token, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("bearer_token_file: %w", errors.Unwrap(err)) // its name may be a misplaced token
	}
	token, err := tokenOf(string(text))
	if err != nil {
		return nil, fmt.Errorf("bearer_token_file: %w", err)
	}
	return token, nil
}

func tokenOf(text string) (*oauth2.Token, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	if text == "" || !httpguts.ValidHeaderFieldValue(text) {
		return nil, errors.New("the token must be one line of text")
	}
	return &oauth2.Token{AccessToken: text}, nil
}

// sign sets the header. Credentials that are not fresh are a token that was
// fetched earlier, and may have been revoked since.
func (s *signer) sign(ctx context.Context, header http.Header) (used *oauth2.Token, fresh bool, err error) {
	if s.fetch == nil {
		if s.fixed != "" {
			header.Set("Authorization", s.fixed)
		}
		return nil, true, nil
	}
	if used = s.token.Load(); !used.Valid() {
		fresh = true
		err = s.fetching.Do(ctx, func() (err error) {
			if used = s.token.Load(); used.Valid() { // another worker has fetched it
				return nil
			}
			used, err = s.fetch(ctx)
			s.token.Store(used)
			return err
		})
		if err != nil {
			return nil, false, err
		}
	}
	header.Set("Authorization", "Bearer "+used.AccessToken)
	return used, fresh, nil
}

// forget drops a token that was refused, unless it has been replaced already.
func (s *signer) forget(token *oauth2.Token) { s.token.CompareAndSwap(token, nil) }
