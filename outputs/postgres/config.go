// Package postgres registers the postgres output, which applies change events
// to tables.
package postgres

import (
	"errors"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/change"
	"github.com/foz-stream/foz/internal/engine"
	"github.com/foz-stream/foz/internal/failure"
	"github.com/foz-stream/foz/internal/fence"
	"github.com/foz-stream/foz/internal/fields"
	"github.com/foz-stream/foz/internal/host"
	"github.com/foz-stream/foz/internal/postgres"
)

const name = "postgres"

var batchDefaults = service.BatchPolicy{Count: 10_000, ByteSize: 16 << 20, Period: "25ms"}

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Services").
		Summary("Applies inserts, updates, deletes and truncates to PostgreSQL tables.").
		Description("After each commit the tables are what applying the events one by one, in order, would give. "+
			"An event's key is a JSON object of its key columns, its value is the row, and its headers `op`, `schema` and `table` say what to do and where.").
		Fields(
			service.NewStringField("dsn").Description("The server, as a URL or a key=value list. `PG*` environment variables fill in what it leaves out.").
				Example("postgres://foz:secret@localhost:5432/replica").Secret(),
			service.NewInterpolatedStringField("schema").Description("The target schema; the event's if unset.").Optional(),
			service.NewInterpolatedStringField("table").Description("The target table; the event's if unset.").Example("${! @table }_copy").Optional(),
			service.NewStringListField("key_columns").
				Description("For messages with no key: the key's columns, read from the value. If unset, the table's primary key.").Default([]string{}).Advanced(),
			service.NewBoolField("create_tables").Description("Create missing tables and schemas.").Default(true),
			service.NewBoolField("add_columns").Description("Add missing columns.").Default(true),
			service.NewStringAnnotatedEnumField("deletes", map[string]string{
				"hard": "Remove the row.",
				"soft": "Keep the row, and set `soft_delete_column`.",
			}).Description("What a delete does.").Default("hard"),
			service.NewStringField("soft_delete_column").Description("The boolean column that marks a deleted row.").Default("_foz_deleted").Advanced(),
			service.NewStringAnnotatedEnumField("nul_bytes", map[string]string{
				"error":   "It is a bad row.",
				"replace": "Store U+FFFD in its place, except in a key.",
			}).Description("What to do with a NUL character, which PostgreSQL can't store.").Default("error").Advanced(),
			service.NewBoolField("fence").
				Description("Store each partition's position with the data, and skip what was applied before.").Default(true).Advanced(),
			service.NewStringField("positions_table").
				Description("Where the fence keeps positions: `table` or `schema.table`. With no schema it is in a fixed `schema`, or else the connection's current one.").
				Default("_foz_positions").Advanced(),
			service.NewDurationField("constraint_wait").
				Description("How long a row that breaks a foreign key, a unique index or an exclusion waits for other partitions before it follows `on_error`. With `0s` it follows it at once.").
				Default("30s").Advanced(),
			service.NewStringAnnotatedEnumField("session_replication_role", map[string]string{
				"origin":  "Triggers fire and foreign keys are checked.",
				"replica": "Ordinary triggers don't fire, and foreign keys are neither checked nor cascaded.",
			}).Description("The role in which Foz's transactions run.").Default("origin").Advanced(),
			service.NewDurationField("timeout").Description("How long one try at a batch may take before it is tried again on a new connection.").Default("5m").Advanced(),
			fields.BatchingField(batchDefaults),
		).
		Fields(failure.OutputFields()...).
		LintRule(failure.OutputLint)
}

func init() {
	host.RetriesInPlace(name)
	service.MustRegisterBatchOutput(name, spec(), newOutput)
}

func newOutput(conf *service.ParsedConfig, res *service.Resources) (_ service.BatchOutput, batching service.BatchPolicy, maxInFlight int, err error) {
	f := fields.Read(conf)
	settings := postgres.Config{
		DSN:          f.Required("dsn"), // the driver would take an empty one for a local server
		Route:        change.Route{Schema: f.Interpolated("schema"), Table: f.Interpolated("table")},
		KeyColumns:   f.List("key_columns"),
		CreateTables: f.Bool("create_tables"),
		AddColumns:   f.Bool("add_columns"),
		ReplaceNUL:   f.Option("nul_bytes", "error", "replace") == "replace",
		ReplicaRole:  f.Option("session_replication_role", "origin", "replica") == "replica",
		Timeout:      f.Duration("timeout"),
	}
	if f.Option("deletes", "hard", "soft") == "soft" {
		if settings.DeletedColumn = f.String("soft_delete_column"); settings.DeletedColumn == "" {
			f.Check(errors.New("soft_delete_column is empty"))
		}
	}
	merges := host.ShapeOf(res).Merges
	if merges {
		res.Logger().Warn("The fence and constraint_wait are off: a processor may merge messages, which then have no position of their own")
	}
	if f.Bool("fence") && !merges {
		settings.Fence = readFence(f, res, settings.Route)
	}
	policy, err := failure.ForOutput(conf, res)
	f.Check(err)
	writer, err := postgres.NewWriter(res, settings)
	f.Check(err)
	patience := f.DurationOrZero("constraint_wait")
	if merges {
		patience = 0
	}
	if batching = f.Batching(batchDefaults, policy.Mode != failure.Reject); f.Err() != nil {
		return nil, batching, 0, f.Err()
	}
	return fields.Batched(start(res, policy, writer, settings.Fence, patience), batching, res)
}

func readFence(f *fields.Reader, res *service.Resources, route change.Route) *postgres.Fence {
	found := &postgres.Fence{
		Tracker: fence.NewTracker(host.ShapeOf(res).Sequential),
		Table:   f.String("positions_table"),
		Output:  engine.Name(res),
	}
	// A path among several outputs may come to mean another: it must not then
	// inherit positions for messages that it never got.
	if path := engine.Path(res); res.Label() == "" && len(path) > 1 {
		if path[0] == "output_resources" {
			f.Check(errors.New("give this output a label, under which to store its positions"))
		} else if routing := host.ShapeOf(res).Routing; routing != "" {
			found.Output += " routing=" + routing
		}
	}
	// What went to other tables has not been applied to these.
	for _, field := range []string{"schema", "table"} {
		if text := f.String(field); text != "" {
			found.Output += " " + field + "=" + text
		}
	}
	if schema, table, ok := strings.Cut(found.Table, "."); ok {
		found.Schema, found.Table = schema, table
	} else if route.Schema != nil {
		found.Schema, _ = route.Schema.Static()
	}
	if found.Table == "" {
		f.Check(errors.New("positions_table is empty; to store no positions, set fence: false"))
	}
	return found
}
