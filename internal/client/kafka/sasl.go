package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/foz-stream/foz/internal/config/fields"
)

const fieldSASL = "sasl"

var mechanismNames = []string{"none", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}

func saslField() *service.ConfigField {
	return service.NewObjectListField(fieldSASL,
		service.NewStringEnumField("mechanism", mechanismNames...).Description("How to sign in. OAUTHBEARER takes one of `token`, `token_file` and `token_url`."),
		service.NewStringField("username").Description("For PLAIN and SCRAM.").Default(""),
		service.NewStringField("password").Description("For PLAIN and SCRAM.").Default("").Secret(),
		service.NewStringField("token").Description("For OAUTHBEARER: a fixed token.").Default("").Secret(),
		service.NewStringField("token_file").Description("For OAUTHBEARER: a file that holds the token, read again at each sign-in.").Default(""),
		service.NewStringField("token_url").Description("For OAUTHBEARER: where to get tokens by the client credentials grant.").Default(""),
		service.NewStringField("client_id").Description("For `token_url`.").Default(""),
		service.NewStringField("client_secret").Description("For `token_url`.").Default("").Secret(),
		service.NewStringListField("scopes").Description("For `token_url`.").Default([]string{}),
		service.NewStringMapField("extensions").Description("For OAUTHBEARER: pairs sent with the token.").Optional(),
	).Description("Ways to sign in. The first that the broker offers is used.").Optional().Advanced()
}

func parseSASL(entries []*service.ParsedConfig) ([]sasl.Mechanism, error) {
	var mechanisms []sasl.Mechanism
	for _, entry := range entries {
		f := fields.Read(entry)
		name, user, pass := f.Option("mechanism", mechanismNames...), f.String("username"), f.String("password")
		if name != "none" && name != "OAUTHBEARER" && (user == "" || pass == "") {
			f.Check(fmt.Errorf("%s needs username and password", name))
		}
		switch name {
		case "PLAIN":
			mechanisms = append(mechanisms, plain.Auth{User: user, Pass: pass}.AsMechanism())
		case "SCRAM-SHA-256":
			mechanisms = append(mechanisms, scram.Auth{User: user, Pass: pass}.AsSha256Mechanism())
		case "SCRAM-SHA-512":
			mechanisms = append(mechanisms, scram.Auth{User: user, Pass: pass}.AsSha512Mechanism())
		case "OAUTHBEARER":
			token, extensions := tokenSource(f), f.StringMap("extensions")
			mechanisms = append(mechanisms, oauth.Oauth(func(context.Context) (oauth.Auth, error) {
				text, err := token()
				if err != nil {
					return oauth.Auth{}, tokenError{err}
				}
				return oauth.Auth{Token: text, Extensions: extensions}, nil
			}))
		}
		if err := f.Err(); err != nil {
			return nil, fmt.Errorf("sasl: %w", err)
		}
	}
	return mechanisms, nil
}

// tokenError is a failure to get a token, which is not the broker's.
type tokenError struct{ error }

func tokenSource(f *fields.Reader) func() (string, error) {
	token, file, tokenURL := f.String("token"), f.String("token_file"), f.String("token_url")
	switch {
	case token != "" && file+tokenURL == "":
		return func() (string, error) { return token, nil }
	case file != "" && token+tokenURL == "":
		return func() (string, error) {
			text, err := os.ReadFile(file)
			return strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")), err
		}
	case tokenURL != "" && token+file == "":
		grant := clientcredentials.Config{TokenURL: tokenURL, ClientID: f.String("client_id"), ClientSecret: f.String("client_secret"), Scopes: f.Strings("scopes")}
		source := grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 10 * time.Second}))
		return func() (string, error) {
			t, err := source.Token()
			if refused := (*oauth2.RetrieveError)(nil); errors.As(err, &refused) {
				// Its own text has the reply's body, which may repeat the secret.
				return "", fmt.Errorf("token_url answered %s %s", refused.Response.Status, refused.ErrorCode)
			} else if failed := (*url.Error)(nil); errors.As(err, &failed) {
				return "", fmt.Errorf("asking token_url: %w", failed.Err) // the URL may hold a secret
			} else if err != nil {
				return "", err
			}
			return t.AccessToken, nil
		}
	}
	f.Check(errors.New("OAUTHBEARER needs exactly one of token, token_file and token_url"))
	return nil
}
