package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	oauthbearer "github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/foz-stream/foz/internal/client/oauth"
	"github.com/foz-stream/foz/internal/config/fields"
)

const fieldSASL = "sasl"

var mechanismNames = []string{"none", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}

func saslField() *service.ConfigField {
	return service.NewObjectListField(fieldSASL,
		service.NewStringEnumField("mechanism", mechanismNames...).Description("The SASL mechanism. OAUTHBEARER takes one of `token`, `token_file` and `token_url`."),
		service.NewStringField("username").Description("For PLAIN and SCRAM.").Default(""),
		service.NewStringField("password").Description("For PLAIN and SCRAM.").Default("").Secret(),
		service.NewStringField("token").Description("For OAUTHBEARER: a fixed token.").Default("").Secret(),
		service.NewStringField("token_file").Description("For OAUTHBEARER: a file that holds the token, read again at each authentication.").Default(""),
		service.NewStringField("token_url").Description("For OAUTHBEARER: where to get tokens by the client credentials grant.").Default(""),
		service.NewStringField("client_id").Description("For `token_url`.").Default(""),
		service.NewStringField("client_secret").Description("For `token_url`.").Default("").Secret(),
		service.NewStringListField("scopes").Description("For `token_url`.").Default([]string{}),
		service.NewStringMapField("extensions").Description("For OAUTHBEARER: SASL extensions to send with the token.").Optional(),
	).Description("SASL authentication. The first mechanism that the broker offers is used.").Optional().Advanced()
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
			mechanisms = append(mechanisms, oauthbearer.Oauth(func(ctx context.Context) (oauthbearer.Auth, error) {
				text, err := token(ctx)
				if err != nil {
					return oauthbearer.Auth{}, tokenError{err}
				}
				return oauthbearer.Auth{Token: text, Extensions: extensions}, nil
			}))
		}
		if err := f.Err(); err != nil {
			return nil, fmt.Errorf("sasl: %w", err)
		}
	}
	return mechanisms, nil
}

// tokenError is a failure to get an OAuth token, as opposed to an error from the broker.
type tokenError struct{ error }

func tokenSource(f *fields.Reader) func(context.Context) (string, error) {
	fixed, file, tokenURL := f.String("token"), f.String("token_file"), f.String("token_url")
	var source *oauth.Source
	var doing string
	switch {
	case fixed != "" && file+tokenURL == "":
		return func(context.Context) (string, error) { return fixed, nil }
	case file != "" && fixed+tokenURL == "":
		source, doing = oauth.FromFile(file), "reading token_file"
	case tokenURL != "" && fixed+file == "":
		grant := &clientcredentials.Config{TokenURL: tokenURL, ClientID: f.String("client_id"), ClientSecret: f.String("client_secret"), Scopes: f.Strings("scopes")}
		source, doing = oauth.FromClientCredentials(grant, &http.Client{Timeout: 10 * time.Second}), "requesting it from token_url"
	default:
		f.Check(errors.New("OAUTHBEARER needs exactly one of token, token_file and token_url"))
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
