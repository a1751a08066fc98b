package fields

import (
	"fmt"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func TestReader(t *testing.T) {
	defaults := service.BatchPolicy{Count: 10, ByteSize: 20, Period: "1s"}
	spec := service.NewConfigSpec().Fields(BatchingField(defaults),
		service.NewStringField("s").Optional(), service.NewStringListField("l").Optional())
	size := func(r *Reader) any { return r.Size("s") }
	duration := func(r *Reader) any { return r.Duration("s") }
	option := func(r *Reader) any { return r.Option("s", "hard", "soft") }
	batching := func(r *Reader) any {
		p := r.Batching(defaults, true)
		return []any{p.Count, p.ByteSize, p.Period}
	}
	for _, c := range []struct {
		yaml string
		read func(*Reader) any
		want string
	}{
		{"s: 4MiB", size, "4194304"},
		{"s: 100", size, "100"},
		{"{}", size, "0"},
		{"s: 2GiB", size, `s is "2GiB"; it must be a size under 2GiB, such as 4MiB`},
		{"s: 0", size, `s is "0"; it must be a size under 2GiB, such as 4MiB`},
		{"s: 90s", duration, "1m30s"},
		{"{}", duration, "0s"},
		{"s: 0s", duration, "s must be more than zero"},
		{"s: SOFT", option, "soft"},
		{"{}", option, ""},
		{"s: x", option, `s is "x"; it must be one of hard, soft`},
		{"s: x", func(r *Reader) any { return []any{option(r), size(r)} }, `s is "x"; it must be one of hard, soft`},
		{`l: ["a, b", "", "c,"]`, func(r *Reader) any { return r.List("l") }, "[a b c]"},
		{"{}", batching, "[10 20 1s]"},
		{"batching: {count: 3, period: 0s}", batching, "[3 20 1s]"},
		{"batching: {byte_size: 5, period: 2s}", batching, "[10 5 2s]"},
	} {
		conf, err := spec.ParseYAML(c.yaml, nil)
		if err != nil {
			t.Fatal(err)
		}
		r := Read(conf)
		got := c.read(r)
		if r.Err() != nil {
			got = r.Err()
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", c.yaml, got, c.want)
		}
	}
}
