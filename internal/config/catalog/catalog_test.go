package catalog_test

import (
	"strings"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/catalog"
	"github.com/foz-stream/foz/internal/config/fields"
)

func read(t *testing.T, env *service.Environment) catalog.Catalog {
	c, err := catalog.Of(env.FullConfigSchema("", ""))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestClosedFieldsAreThoseWhoseOptionsAreLinted(t *testing.T) {
	seen := map[bool]bool{}
	var check func(path string, f catalog.Field)
	check = func(path string, f catalog.Field) {
		if len(f.Choices()) > 0 {
			if seen[f.Closed()] = true; f.Closed() != strings.Contains(f.Linter, "is not a valid option") {
				t.Errorf("%s has the rule %q", path, f.Linter)
			}
		}
		for _, child := range f.Children {
			check(path+"."+child.Name, child)
		}
	}
	for _, components := range read(t, service.GlobalEnvironment()).Components {
		for _, c := range components {
			check(c.Name, c.Config)
		}
	}
	if len(seen) != 2 {
		t.Errorf("found only %v", seen)
	}
}

func TestBatchingShowsTheDefaultsOfAFozOutput(t *testing.T) {
	env := service.NewEmptyEnvironment()
	spec := service.NewConfigSpec().Fields(fields.BatchingField(service.BatchPolicy{Count: 7, ByteSize: 8 << 20, Period: "9s"}), service.NewStringField("on_error"))
	if err := env.RegisterBatchOutput("ours", spec, nil); err != nil {
		t.Fatal(err)
	}
	got := ""
	for _, f := range read(t, env).Components["output"][0].Config.Children[0].Children[:3] {
		got += f.Name + "=" + string(f.Default) + " "
	}
	if got != `count=7 byte_size=8388608 period="9s" ` {
		t.Error(got)
	}
}
