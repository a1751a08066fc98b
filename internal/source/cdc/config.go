package cdc

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/delivery/inflight"
)

// Config is the settings that every CDC input has.
type Config struct {
	Tables                                 []Name
	Snapshot, IgnoreDeletes, SkipTruncates bool
	// SkipGaps continues even if a destination doesn't end where the checkpoint resumes.
	SkipGaps bool
	Limits   inflight.Limits
}

// Fields are those that [ReadConfig] reads.
func Fields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringListField("tables").Description("The tables to capture, as `schema.table`. An item may list several, separated by commas. " +
			"A name matches exactly, or failing that case-insensitively. Put a part that has a dot in `\"quotes\"` or `[brackets]`.").
			Example([]string{"sales.orders"}),
		service.NewBoolField("snapshot").Description("Take an initial snapshot of each table's existing rows when it is first captured.").Default(true),
		service.NewBoolField("ignore_deletes").Description("Send no deletes, not even for the old key of a row whose key changed.").Default(false),
		service.NewStringEnumField("truncates", "emit", "skip").
			Description("Whether to send truncates; the default is `emit`, or `skip` with `ignore_deletes`. Use `skip` when writing to a topic with several partitions.").Optional(),
		service.NewStringAnnotatedEnumField("on_gap", map[string]string{
			"stop": "Report the gap, and exit with status 1.",
			"skip": "Log the gap, and continue from the checkpoint. Set this for one start only.",
		}).Description("What to do when the destination doesn't end where the checkpoint resumes, and the source can't rewind to fill the gap.").Default("stop").Advanced(),
		service.NewIntField("max_batch_count").Description("The maximum number of messages in a batch.").Default(1000).Advanced(),
		service.NewStringField("max_buffered_bytes").
			Description("The backpressure limit: reading pauses while unacknowledged messages take this much memory. Each counts as its bytes plus 1 KiB.").Default("64MiB").Advanced(),
	}
}

// ReadConfig reads [Fields].
func ReadConfig(f *fields.Reader, res *service.Resources) Config {
	c := Config{
		Snapshot:      f.Bool("snapshot"),
		IgnoreDeletes: f.Bool("ignore_deletes"),
		SkipGaps:      f.Option("on_gap", "stop", "skip") == "skip",
		Limits:        inflight.ReadLimits(f, res),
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
	return c
}
