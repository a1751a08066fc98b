package elasticsearch

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/sink/elastic"
)

func clusterFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewObjectField("basic_auth",
			service.NewBoolField("enabled").Description("Set it to `false` to leave the two fields unused.").Default(true).Advanced(),
			service.NewStringField("username").Description("The username.").Default(""),
			service.NewStringField("password").Description("The user's password.").Default("").Secret(),
		).Description("Authenticate with a username and a password."),
		service.NewStringField("api_key").Description("Authenticate with an API key, in its `encoded` form.").Default("").Secret(),
		service.NewTLSToggledField("tls").Description("Settings for `https` URLs. Certificates are verified unless `skip_cert_verify` is set."),
		service.NewStringEnumField("compression", "none", "gzip").Description("How requests are compressed.").Default("none").Advanced(),
		// The server itself waits a minute for a shard, and a request that we abandon may still be applied.
		service.NewDurationField("timeout").Description("How long a request may take before it counts as stuck and is sent again.").Default("90s").Advanced(),
	}
}

func readCluster(f *fields.Reader, conf *service.ParsedConfig) elastic.Cluster {
	c := elastic.Cluster{
		APIKey:  strings.TrimSpace(f.String("api_key")),
		Gzip:    f.Option("compression", "none", "gzip") == "gzip",
		Timeout: f.Duration("timeout"),
	}
	if basic := fields.Read(conf.Namespace("basic_auth")); basic.Bool("enabled") {
		c.Username, c.Password = basic.String("username"), basic.String("password")
	}
	if (c.Username == "") != (c.Password == "") {
		f.Check(errors.New("basic_auth needs both username and password: are their environment variables set?"))
	}
	if c.Username != "" && c.APIKey != "" {
		f.Check(errors.New("set basic_auth or api_key, not both"))
	}

	transport := &http.Transport{}
	if usual, ok := http.DefaultTransport.(*http.Transport); ok {
		transport = usual.Clone()
	}
	var err error
	transport.TLSClientConfig, err = conf.FieldTLS("tls") // the scheme turns it on, so enabled is not needed
	f.Check(err)
	c.Transport = transport

	mustEncrypt := fields.Read(conf.Namespace("tls")).Bool("enabled")
	for i, text := range f.List("urls") {
		node, err := parseURL(text, mustEncrypt)
		if err != nil {
			f.Check(fmt.Errorf("urls: number %d %w", i+1, err)) // not shown, as it may hold a password
		}
		c.URLs = append(c.URLs, node)
	}
	if len(c.URLs) == 0 {
		f.Check(errors.New("urls is empty: is its environment variable set?"))
	}
	return c
}

func parseURL(text string, mustEncrypt bool) (*url.URL, error) {
	node, err := url.Parse(text)
	switch {
	case err != nil || node.Hostname() == "" || node.Scheme != "http" && node.Scheme != "https" || node.RawQuery+node.Fragment != "":
		return nil, errors.New("must be like https://host:9200, with a path or without")
	case node.User != nil:
		return nil, errors.New("holds credentials, which go in basic_auth")
	case mustEncrypt && node.Scheme != "https":
		return nil, errors.New("is not https, though tls is enabled")
	}
	node.Path = strings.TrimRight(node.Path, "/")
	return node, nil
}
