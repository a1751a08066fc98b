// Package tables is what the outputs that apply change events to tables share,
// beyond the model in package change: their settings, keys and reports.
package tables

import (
	"errors"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// Config is the settings of [Spec].
type Config struct {
	Route        message.Route
	KeyColumns   []string
	CreateTables bool
	AddColumns   bool
	// DeletedColumn marks deleted rows; if it is "", they are removed.
	DeletedColumn string
	// Positions is where the fence's marks are. Its Schema is "" for the target's default.
	Positions Name
	// Fence is nil if positions are not stored.
	Fence *Fence
}

// Name is a table's name as an event or a config spells it.
type Name struct{ Schema, Table string }

// String is for messages.
func (n Name) String() string { return strings.TrimPrefix(n.Schema+"."+n.Table, ".") }

// Fence says which positions to store.
type Fence struct {
	Tracker *dedup.Tracker
	// Output tells this output from others that read through the same group.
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
			service.NewBoolField("add_columns").Description("Add missing columns. Otherwise a value for one is a bad row.").Default(true),
			service.NewStringAnnotatedEnumField("deletes", map[string]string{
				"hard": "Remove the row.",
				"soft": "Keep the row, and set `soft_delete_column`.",
			}).Description("What a delete does.").Default("hard"),
			service.NewStringField("soft_delete_column").Description("The boolean column that marks a deleted row.").Default("_foz_deleted").Advanced(),
			service.NewBoolField("fence").
				Description("Store each partition's position with the data, and skip what was applied before.").Default(true).Advanced(),
			service.NewStringField("positions_table").
				Description("Where the fence keeps positions: `table` or `schema.table`. With no schema it is in a fixed `schema`, or else "+defaultSchema+".").
				Default("_foz_positions").Advanced(),
		)
}

// Read reads the fields of [Spec].
func Read(f *fields.Reader, res *service.Resources) Config {
	c := Config{
		Route:        message.Route{Schema: f.Name("schema"), Table: f.Name("table")},
		KeyColumns:   f.List("key_columns"),
		CreateTables: f.Bool("create_tables"),
		AddColumns:   f.Bool("add_columns"),
		Positions:    Name{Table: f.String("positions_table")},
	}
	if f.Option("deletes", "hard", "soft") == "soft" {
		if c.DeletedColumn = f.String("soft_delete_column"); c.DeletedColumn == "" {
			f.Check(errors.New("soft_delete_column is empty"))
		}
	}
	if schema, table, ok := strings.Cut(c.Positions.Table, "."); ok {
		c.Positions = Name{schema, table}
	} else if c.Route.Schema != nil {
		c.Positions.Schema, _ = c.Route.Schema.Static()
	}
	if f.Bool("fence") && !graph.ShapeOf(res).Merges {
		if c.Fence = readFence(f, res); c.Positions.Table == "" {
			f.Check(errors.New("positions_table is empty; to store no positions, set fence: false"))
		}
	}
	return c
}

func readFence(f *fields.Reader, res *service.Resources) *Fence {
	found := &Fence{Tracker: dedup.NewTracker(graph.ShapeOf(res).Sequential), Output: engine.Name(res)}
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

// Parser returns a parser of events for these settings.
func (c *Config) Parser() message.ChangeParser {
	return message.ChangeParser{Route: c.Route, IgnoreOddKeys: len(c.KeyColumns) > 0}
}

// Missing lists what an event, and soft deletes, would add to the columns that exist.
func (c *Config) Missing(naming change.Naming, e *change.Event, existing []change.Named) ([]change.NewColumn, error) {
	missing, err := naming.Missing(e, existing)
	if i, _ := naming.Match(c.DeletedColumn, existing); err != nil || i >= 0 || c.DeletedColumn == "" {
		return missing, failure.Bad(err)
	}
	name, err := naming.New(c.DeletedColumn)
	if slices.ContainsFunc(missing, func(other change.NewColumn) bool { return other.Name == name.Name }) {
		return nil, HasTheMark(name.Name)
	}
	return append(missing, change.NewColumn{Named: name, From: name.Name, Mark: true}), err
}
