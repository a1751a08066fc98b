package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/foz-stream/foz/internal/config/fields"
)

// Fields are the ways to get a token. lead starts the descriptions of the three, if it is not "".
func Fields(lead string) []*service.ConfigField {
	describe := func(text string) string {
		if lead == "" {
			return strings.ToUpper(text[:1]) + text[1:]
		}
		return lead + text
	}
	return []*service.ConfigField{
		service.NewStringField("token").Description(describe("a fixed token.")).Default("").Secret(),
		service.NewStringField("token_file").Description(describe("a file that holds the token, read again at each authentication.")).Default(""),
		service.NewStringField("token_url").Description(describe("where to get tokens by the client credentials grant.")).Default(""),
		service.NewStringField("client_id").Description("For `token_url`.").Default(""),
		service.NewStringField("client_secret").Description("For `token_url`.").Default("").Secret(),
		service.NewStringListField("scopes").Description("For `token_url`.").Default([]string{}),
	}
}

// Read returns what gives the token of [Fields], or nil if none of them is set.
func Read(f *fields.Reader, client *http.Client) func(context.Context) (string, error) {
	fixed, file, tokenURL := f.String("token"), f.String("token_file"), f.String("token_url")
	var source *Source
	var doing string
	switch {
	case fixed+file+tokenURL == "":
		return nil
	case file+tokenURL == "":
		return func(context.Context) (string, error) { return fixed, nil }
	case fixed+tokenURL == "":
		source, doing = FromFile(file), "reading token_file"
	case fixed+file == "":
		grant := &clientcredentials.Config{TokenURL: tokenURL, ClientID: f.String("client_id"), ClientSecret: f.String("client_secret"), Scopes: f.Strings("scopes")}
		source, doing = FromClientCredentials(grant, client), "requesting it from token_url"
	default:
		f.Check(ErrNotOne)
	}
	return func(ctx context.Context) (string, error) {
		token, _, err := source.Token(ctx)
		if err != nil {
			return "", fmt.Errorf("%s: %w", doing, err)
		} else if file != "" {
			source.Invalidate(token) // the file is read at each authentication
		}
		return token.AccessToken, nil
	}
}

// ErrNotOne is the error of settings that give no token, or several.
var ErrNotOne = errors.New("a bearer token needs exactly one of token, token_file and token_url")
