package cli

import (
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/graph"
)

func TestAnAPIThatRunsConfigsNeedsAuthenticationOrLoopback(t *testing.T) {
	spec := service.NewConfigSpec().Field(service.NewObjectField("http",
		service.NewBoolField("enabled").Default(true),
		service.NewStringField("address").Default("0.0.0.0:4195"),
		service.NewObjectField("basic_auth", service.NewBoolField("enabled").Default(false)),
	))
	for _, c := range []struct {
		config       string
		api, refused bool
	}{
		{"{}", true, true},
		{"http: {address: ':4195'}", true, true},
		{"http: {address: '[::]:4195'}", true, true},
		{"http: {address: 'localhost.example.com:4195'}", true, true},
		{"http: {address: 'localhost:4195'}", true, false},
		{"http: {address: '127.0.0.1:4195'}", true, false},
		{"http: {address: '[::1]:4195'}", true, false},
		{"http: {basic_auth: {enabled: true}}", true, false},
		{"http: {enabled: false}", true, false},
		{"input: {dynamic: {}}", false, true},
		{"output: {broker: {outputs: [dynamic: {}]}}", false, true},
		{"output: {http_client: {headers: {dynamic: yes}}}", false, false},
	} {
		conf, err := spec.ParseYAML(c.config, nil)
		if err != nil {
			t.Fatal(err)
		}
		root, _ := configfile.Parse(c.config) // it has been parsed once
		if err := checkAuthentication(conf, c.api, graph.Build(root)); (err != nil) != c.refused {
			t.Errorf("%s: got %v", c.config, err)
		}
	}
}
