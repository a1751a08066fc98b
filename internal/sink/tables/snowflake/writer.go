// Package snowflake applies change events to Snowflake tables, with the result
// of applying them one by one.
//
// A [Writer] parses messages into events, finds or makes their tables (bind.go)
// and spells each value so that its column holds it exactly (encode.go). It folds
// them to one row a key, and loads those of all tables as one file (load.go). Then
// it runs one MERGE a table (merge.go) and one for the positions (positions.go), checks
// the tables (verify.go) and commits (transaction.go). When that fails, it finds the row
// to blame (attempt.go).
package snowflake

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// defaultSchema is the one that every new database has.
const defaultSchema = "PUBLIC"

// Config is a writer's settings.
type Config struct {
	tables.Config
	Dial Dial
	// NUL is "error", "replace" or "keep".
	NUL string
	// AllowTransient accepts tables that have no Fail-safe.
	AllowTransient bool
	// Timeout bounds one attempt at a batch.
	Timeout time.Duration
}

// Writer applies messages in one session. It is not safe for concurrent use.
type Writer struct {
	conf     Config
	log      *service.Logger
	reporter *tables.Reporter
	ledger   *tables.Ledger
	parser   message.ChangeParser
	folder   change.Folder

	// What follows lasts as long as the session.
	session Session
	// home is the schema of the positions and of the temporary table.
	home      string
	positions string                 // the table's quoted name; "" until it is found
	rows      map[string]tables.Rows // our copy of it, by reader
	known     map[tables.Name]*table
	load      load
}

// NewWriter returns a writer that connects when first used.
func NewWriter(res *service.Resources, conf Config) *Writer {
	w := &Writer{conf: conf, log: res.Logger(), reporter: tables.NewReporter(res), parser: conf.Parser()}
	w.ledger = tables.NewLedger(res, conf.Config, w, conf.Timeout, true)
	return w
}

// Connect opens the session if none is open. It wakes no warehouse.
func (w *Writer) Connect(ctx context.Context) (err error) {
	if w.session != nil {
		return nil
	}
	if w.session, err = w.conf.Dial(ctx, parameters); err != nil {
		return err
	}
	w.positions, w.load = "", load{}
	w.forget()
	name := cmp.Or(w.conf.Positions.Schema, defaultSchema)
	if w.home, err = w.findSchema(ctx, name); err == nil && w.home == "" {
		w.home, err = w.createSchema(ctx, name)
	}
	if err == nil {
		err = w.emptyLoadTable(ctx)
	}
	if err != nil {
		w.Close()
		// Not wrapped: it is never a message's own fault.
		return fmt.Errorf("making a temporary table in schema %s: %s: allow it, or set positions_table to a schema.table in another", name, err.Error())
	}
	return nil
}

// forget drops all that others may have changed.
func (w *Writer) forget() {
	w.rows, w.known = map[string]tables.Rows{}, map[tables.Name]*table{}
}

// Close ends the session, and with it an open transaction and the temporary table.
func (w *Writer) Close() {
	if w.session != nil {
		w.session.Close()
		w.session = nil
	}
}
