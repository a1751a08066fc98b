package kafka

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	awssasl "github.com/twmb/franz-go/pkg/sasl/aws"
	oauthbearer "github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/foz-stream/foz/internal/client/oauth"
	"github.com/foz-stream/foz/internal/config/fields"
)

const fieldSASL = "sasl"

var mechanismNames = []string{"none", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"}

func saslField() *service.ConfigField {
	return service.NewObjectListField(fieldSASL, slices.Concat([]*service.ConfigField{
		service.NewStringEnumField("mechanism", mechanismNames...).Description("The SASL mechanism. OAUTHBEARER takes one of `token`, `token_file` and `token_url`."),
		service.NewStringField("username").Description("For PLAIN and SCRAM.").Default(""),
		service.NewStringField("password").Description("For PLAIN and SCRAM.").Default("").Secret(),
	}, oauth.Fields("For OAUTHBEARER: "), []*service.ConfigField{
		service.NewStringMapField("extensions").Description("For OAUTHBEARER: SASL extensions to send with the token.").Optional(),
		service.NewStringField("profile").Description("For AWS_MSK_IAM: a profile of the AWS config files, which may assume a role. Without one, AWS's default credential chain is used.").Default(""),
	})...).Description("SASL authentication. The first mechanism that the broker offers is used.").Optional().Advanced()
}

func parseSASL(entries []*service.ParsedConfig) ([]sasl.Mechanism, error) {
	var mechanisms []sasl.Mechanism
	for _, entry := range entries {
		f := fields.Read(entry)
		name, user, pass := f.Option("mechanism", mechanismNames...), f.String("username"), f.String("password")
		if (name == "PLAIN" || strings.HasPrefix(name, "SCRAM")) && (user == "" || pass == "") {
			f.Check(fmt.Errorf("%s needs username and password", name))
		}
		switch name {
		case "PLAIN":
			mechanisms = append(mechanisms, plain.Auth{User: user, Pass: pass}.AsMechanism())
		case "SCRAM-SHA-256":
			mechanisms = append(mechanisms, scram.Auth{User: user, Pass: pass}.AsSha256Mechanism())
		case "SCRAM-SHA-512":
			mechanisms = append(mechanisms, scram.Auth{User: user, Pass: pass}.AsSha512Mechanism())
		case "AWS_MSK_IAM":
			mechanisms = append(mechanisms, mskIAM(f.String("profile")))
		case "OAUTHBEARER":
			token, extensions := oauth.Read(f, &http.Client{Timeout: 10 * time.Second}), f.StringMap("extensions")
			if token == nil {
				f.Check(oauth.ErrNotOne)
			}
			mechanisms = append(mechanisms, oauthbearer.Oauth(func(ctx context.Context) (oauthbearer.Auth, error) {
				text, err := token(ctx)
				if err != nil {
					return oauthbearer.Auth{}, credentialError{err, "OAUTHBEARER token"}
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

// credentialError is a failure to get a token or AWS credentials, as opposed to an error from the broker.
type credentialError struct {
	error
	what string
}

// mskIAM signs in with AWS credentials, which are first looked for when it connects. The region is that in the broker's name, or AWS_REGION.
func mskIAM(profile string) sasl.Mechanism {
	load := sync.OnceValues(func() (aws.Config, error) {
		return awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithSharedConfigProfile(profile))
	})
	return awssasl.ManagedStreamingIAM(func(ctx context.Context) (awssasl.Auth, error) {
		var found aws.Credentials
		conf, err := load()
		if err == nil {
			found, err = conf.Credentials.Retrieve(ctx)
		}
		if err != nil {
			return awssasl.Auth{}, credentialError{err, "AWS credentials"}
		}
		return awssasl.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken, UserAgent: "foz"}, nil
	})
}
