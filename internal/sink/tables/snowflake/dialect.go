// Package snowflake is the Snowflake dialect of package tables.
//
// It describes tables (catalog.go) and encodes each value so that its column holds it exactly
// (encode.go). It folds a batch to one row for each key (fold.go), and loads those of all tables
// as one file (load.go). Then it runs one MERGE for each table (merge.go) and one for the offsets
// (positions.go), checks the tables and commits (apply.go).
package snowflake

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	client "github.com/foz-stream/foz/internal/client/snowflake"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// defaultSchema is the one that every new database has.
const defaultSchema = "PUBLIC"

// parameters override what an account or a user may have set.
var parameters = map[string]string{
	"autocommit":                      "false", // if Snowflake aborts a transaction, no later statement commits by itself
	"lock_timeout":                    "60",    // a wait must end to be reported; the default is 12 hours
	"abort_detached_query":            "true",
	"quoted_identifiers_ignore_case":  "false",
	"error_on_nondeterministic_merge": "true",
	"date_input_format":               "AUTO",
	"time_input_format":               "AUTO",
	"timestamp_input_format":          "AUTO",
	"rows_per_resultset":              "0",
}

// Config is a writer's settings.
type Config struct {
	tables.Config
	Dial func(ctx context.Context, parameters map[string]string) (client.Session, error)
	// AllowTransient accepts tables that have no Fail-safe.
	AllowTransient bool
}

type dialect struct {
	conf    Config
	folder  change.Folder
	scratch []byte
	// readOnly is set if it needs no temporary table.
	readOnly bool

	// What follows lasts as long as the session.
	session client.Session
	// workSchema has the positions table and the temporary table.
	workSchema string
	// loads and loadedBytes count what the temporary table holds.
	loads, loadedBytes int
}

// NewWriter returns a writer that connects when first used.
func NewWriter(res *service.Resources, conf Config) *tables.Writer[row] {
	return tables.NewWriter(res, conf.Config, &dialect{conf: conf})
}

func (*dialect) Traits() tables.Traits {
	return tables.Traits{
		Name: "Snowflake", Metered: true, SlowAfter: 2 * time.Minute,
		TableNaming: naming, ColumnNaming: columnNaming, MaxNameLength: 255, MaxColumns: maxColumns,
		Literal: tables.Literal, OutputColumn: `"OUTPUT"`,
	}
}

// Connect wakes no warehouse.
func (d *dialect) Connect(ctx context.Context) (err error) {
	if d.session, err = d.conf.Dial(ctx, parameters); err != nil || d.readOnly {
		return err
	}
	name := cmp.Or(d.conf.Positions.Schema, defaultSchema)
	schema, exists, err := d.search(ctx, "schemas", name, "database")
	if d.workSchema = schema.Name; err == nil && !exists {
		err = d.createSchema(ctx, schema)
	}
	if err == nil {
		err = d.emptyLoadTable(ctx)
	}
	if err != nil {
		d.Close(ctx)
		// It is not wrapped, as it is never a bad message.
		return fmt.Errorf("creating a temporary table in schema %s: %s: grant the privilege, or set positions_table to a schema.table in another", name, err.Error())
	}
	return nil
}

func (d *dialect) Connected() bool { return d.session != nil }

// Recover always ends the session, which may have expired, or lost its temporary table.
func (d *dialect) Recover(ctx context.Context, cause error) error {
	d.rollBack(ctx)
	d.Close(ctx)
	return cause
}

// Close ends the session, and with it an open transaction and the temporary table.
func (d *dialect) Close(context.Context) {
	if d.session != nil {
		d.session.Close()
		d.session = nil
	}
}
