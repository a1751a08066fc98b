package httppost

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2/clientcredentials"

	"github.com/foz-stream/foz/internal/client/oauth"
)

// Auth has the credentials. At most one kind may be set.
type Auth struct {
	Basic     *url.Userinfo
	Token     string
	TokenFile string
	OAuth2    *clientcredentials.Config
}

// authorizer supplies the Authorization header.
type authorizer struct {
	fixed string
	// tokens is set if the token can be refreshed.
	tokens *oauth.Source
	// secrets are the settings that no error may repeat.
	secrets []string
}

func newAuthorizer(auth Auth, inURL *url.Userinfo, inHeaders bool, client *http.Client) (*authorizer, error) {
	kinds := 0
	for _, set := range []bool{auth.Basic != nil, auth.Token != "", auth.TokenFile != "", auth.OAuth2 != nil, inURL != nil, inHeaders} {
		if set {
			kinds++
		}
	}
	a := &authorizer{}
	switch basic := cmp.Or(auth.Basic, inURL); {
	case kinds > 1:
		return nil, errors.New("set only one of basic_auth, bearer_token, bearer_token_file, oauth2, a user in url and an Authorization header")
	case basic != nil:
		if strings.Contains(basic.Username(), ":") {
			return nil, errors.New("basic authentication allows no colon in the username")
		}
		password, _ := basic.Password()
		a.fixed = "Basic " + base64.StdEncoding.EncodeToString([]byte(basic.Username()+":"+password))
		a.secrets = []string{cmp.Or(password, basic.Username())} // an API key is often passed as the username
	case auth.Token != "":
		token, err := oauth.Parse(auth.Token)
		if err != nil {
			return nil, fmt.Errorf("bearer_token: %w", err)
		}
		a.fixed = "Bearer " + token.AccessToken
	case auth.TokenFile != "":
		a.tokens = oauth.FromFile(auth.TokenFile)
	case auth.OAuth2 != nil:
		if _, err := parseURL(auth.OAuth2.TokenURL); err != nil {
			return nil, fmt.Errorf("oauth2: token_url: %w", err)
		}
		a.tokens, a.secrets = oauth.FromClientCredentials(auth.OAuth2, client), []string{auth.OAuth2.ClientSecret}
	}
	return a, nil
}

// authorize sets the header. After a 401, call invalidate. It reports whether the
// token came from the cache, and so may have been revoked since it was fetched.
func (a *authorizer) authorize(ctx context.Context, header http.Header) (invalidate func() (cached bool), err error) {
	if a.tokens == nil {
		if a.fixed != "" {
			header.Set("Authorization", a.fixed)
		}
		return func() bool { return false }, nil
	}
	token, cached, err := a.tokens.Token(ctx)
	if err != nil {
		return nil, err
	}
	header.Set("Authorization", "Bearer "+token.AccessToken)
	return func() bool {
		a.tokens.Invalidate(token)
		return cached
	}, nil
}
