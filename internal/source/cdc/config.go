package cdc

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/inflight"
)

// Config is the settings that every input of changes has.
type Config struct {
	Tables                                 []Name
	Snapshot, IgnoreDeletes, SkipTruncates bool
	// SkipGaps goes on although a destination doesn't end where the checkpoint resumes.
	SkipGaps bool
	Limits   inflight.Limits
}

// Fields are those that [ReadConfig] reads.
func Fields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringListField("tables").Description("The tables to follow, as `schema.table`. An item may hold several, with commas between. " +
			"A name matches exactly, else ignoring case. Put a part that has a dot in `\"quotes\"` or `[brackets]`.").
			Example([]string{"sales.orders"}),
		service.NewBoolField("snapshot").Description("Read the rows that a table has when it is first followed.").Default(true),
		service.NewBoolField("ignore_deletes").Description("Send no deletes, not even for the old key of a row whose key changed.").Default(false),
		service.NewStringEnumField("truncates", "emit", "skip").
			Description("Whether to send truncates; if unset, `emit`, or `skip` with `ignore_deletes`. Use `skip` before a topic with several partitions.").Optional(),
		service.NewStringAnnotatedEnumField("on_gap", map[string]string{
			"stop": "Name the gap, and exit with status 1.",
			"skip": "Log the gap, and go on from the checkpoint. Set it for one start.",
		}).Description("What to do when the destination doesn't end where the checkpoint resumes, and the source can't go back for it.").Default("stop").Advanced(),
		service.NewIntField("max_batch_count").Description("The most messages in a batch.").Default(1000).Advanced(),
		service.NewStringField("max_buffered_bytes").
			Description("No more is read while unacknowledged messages take this much, counting 1 KiB for each beside its bytes.").Default("64MiB").Advanced(),
	}
}

// ReadConfig reads [Fields].
func ReadConfig(f *fields.Reader, res *service.Resources) Config {
	c := Config{
		Snapshot:      f.Bool("snapshot"),
		IgnoreDeletes: f.Bool("ignore_deletes"),
		SkipGaps:      f.Option("on_gap", "stop", "skip") == "skip",
		Limits: inflight.Limits{
			BatchCount: f.Int("max_batch_count"), BatchCost: 8 << 20, Budget: f.Size("max_buffered_bytes"),
			OneAtATime: !graph.ShapeOf(res).InOrder,
		},
	}
	truncates := f.Option("truncates", "emit", "skip")
	c.SkipTruncates = truncates == "skip" || truncates == "" && c.IgnoreDeletes
	for _, text := range f.List("tables") {
		name, err := ParseName(text)
		f.Check(err)
		c.Tables = append(c.Tables, name)
	}
	if len(c.Tables) == 0 {
		f.Check(errors.New("tables is empty"))
	}
	if c.Limits.BatchCount < 1 {
		f.Check(errors.New("max_batch_count must be at least 1"))
	}
	return c
}
