package tables

import (
	"errors"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// Config is the settings that table outputs share.
type Config struct {
	Route        message.Route
	KeyColumns   []string
	CreateTables bool
	AddColumns   bool
	// AlterTables allows the DDL that loses nothing, beyond adding columns.
	AlterTables, DropColumns bool
	// SoftDeleteColumn is set in deleted rows. If it is "", they are removed.
	SoftDeleteColumn string
	NUL              change.NULPolicy
	// Timeout bounds one try at a batch.
	Timeout time.Duration
	// ConstraintWait is how long a row may wait for other partitions, in an [Interleaver].
	ConstraintWait time.Duration
	// Positions is the table of stored offsets. Its Schema is "" for the database's default.
	Positions Name
	// Dedup is nil if no offsets are stored.
	Dedup *Dedup
}

// Dedup says which offsets to store, and under what name.
type Dedup struct {
	Tracker *dedup.Tracker
	// Output tells this output from others that read through the same consumer group.
	Output string
	// Route is the part of that which the schema and table settings make.
	Route string
}

// Spec starts an output's spec with its own fields, and adds those of [Config].
func Spec(target, defaultSchema string, own ...*service.ConfigField) *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Applies inserts, updates, deletes and truncates to "+target+" tables.").
		Description("After each commit the tables are what applying the events one by one, in order, would give. "+
			"An event's key is a JSON object of its key columns, its value is the row, and its headers `op`, `schema` and `table` say what to do and where.").
		Fields(own...).
		Fields(
			service.NewInterpolatedStringField("schema").Description("The target schema. If unset, the event's, or else "+defaultSchema+".").Optional(),
			service.NewInterpolatedStringField("table").Description("The target table; the event's if unset.").Example("${! @table }_copy").Optional(),
			service.NewStringListField("key_columns").
				Description("For messages with no key: the key's columns, read from the value. If unset, the table's primary key.").Default([]string{}).Advanced(),
			service.NewBoolField("create_tables").Description("Create missing tables and schemas.").Default(true),
			service.NewBoolField("add_columns").Description("Add missing columns. Otherwise a row with a value for one is a bad message.").Default(true),
			service.NewBoolField("alter_tables").
				Description("Follow the source's other changes: widen a column, drop `NOT NULL`, add an enum label, rename a column and change the key. If unset, the value of `add_columns`.").Optional(),
			service.NewBoolField("drop_columns").Description("Drop a column that a CDC input's source has dropped. Otherwise it is kept, and no longer written.").Default(false),
			service.NewStringAnnotatedEnumField("deletes", map[string]string{
				"hard": "Remove the row.",
				"soft": "Keep the row, and set `soft_delete_column`.",
			}).Description("What a delete does.").Default("hard"),
			service.NewStringField("soft_delete_column").Description("The boolean column that marks a deleted row.").Default("_foz_deleted").Advanced(),
			service.NewBoolField("fence").
				Description("Deduplicate, for exactly-once delivery: store each partition's offset in the same transaction as the data, and skip what was applied before.").Default(true).Advanced(),
			service.NewStringField("positions_table").
				Description("The table of stored offsets: `table` or `schema.table`. With no schema it is in a fixed `schema`, or else "+defaultSchema+".").
				Default("_foz_positions").Advanced(),
		)
}

// Read reads the fields of [Spec], and nul_bytes and timeout, which each output describes itself. nul lists the values of nul_bytes.
func Read(conf *service.ParsedConfig, f *fields.Reader, res *service.Resources, nul ...string) Config {
	c := Config{
		Route:        message.Route{Schema: f.Name("schema"), Table: f.Name("table")},
		KeyColumns:   f.List("key_columns"),
		CreateTables: f.Bool("create_tables"),
		AddColumns:   f.Bool("add_columns"),
		NUL:          change.NULPolicy(f.Option("nul_bytes", nul...)),
		Timeout:      f.Duration("timeout"),
		Positions:    Name{Table: f.String("positions_table")},
	}
	if c.AlterTables, c.DropColumns = c.AddColumns, f.Bool("drop_columns"); conf.Contains("alter_tables") {
		c.AlterTables = f.Bool("alter_tables")
	}
	if f.Option("deletes", "hard", "soft") == "soft" {
		if c.SoftDeleteColumn = f.String("soft_delete_column"); c.SoftDeleteColumn == "" {
			f.Check(errors.New("soft_delete_column is empty"))
		}
	}
	if schema, table, ok := strings.Cut(c.Positions.Table, "."); ok {
		c.Positions = Name{schema, table}
	} else if c.Route.Schema != nil {
		c.Positions.Schema, _ = c.Route.Schema.Static()
	}
	if f.Bool("fence") && !graph.ShapeOf(res).Merges {
		if c.Dedup = readDedup(f, res); c.Positions.Table == "" {
			f.Check(errors.New("positions_table is empty; to store no positions, set fence: false"))
		}
	}
	return c
}

func readDedup(f *fields.Reader, res *service.Resources) *Dedup {
	found := &Dedup{Tracker: dedup.NewTracker(graph.ShapeOf(res).Sequential), Output: engine.Name(res)}
	// A path among several outputs may come to mean another: it must not then
	// inherit positions for messages that it never got.
	if path := engine.Path(res); res.Label() == "" && len(path) > 1 {
		if path[0] == "output_resources" {
			f.Check(errors.New("give this output a label, under which to store its positions"))
		} else if routing := graph.ShapeOf(res).Routing; routing != "" {
			found.Output += " routing=" + routing
		}
	}
	// What went to other tables has not been applied to these.
	for _, field := range []string{"schema", "table"} {
		if text := f.String(field); text != "" {
			found.Route += " " + field + "=" + text
		}
	}
	found.Output += found.Route
	return found
}
