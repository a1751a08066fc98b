// Package postgres applies change events to PostgreSQL tables, with the result
// of applying them one by one.
//
// A [Writer] parses messages into events, finds or makes their tables (bind.go)
// and encodes each as a row that its columns hold exactly (row.go). It chooses
// the fewest statements that give the same result (plan.go), and runs them in one
// transaction (transaction.go) with the positions that they reach (positions.go).
// When that fails, it finds out which row is to blame (attempt.go).
package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/client/pgdsn"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// Config is a writer's settings.
type Config struct {
	tables.Config
	DSN        string
	ReplaceNUL bool
	// ReplicaRole turns off ordinary triggers and foreign keys.
	ReplicaRole bool
	// AllowUnlogged accepts tables that a crash empties.
	AllowUnlogged bool
	// AllowSkips takes a write that a trigger or a rule skips for applied.
	AllowSkips bool
	// Timeout bounds one attempt at a batch.
	Timeout time.Duration
}

// Writer applies messages over one connection. It is not safe for concurrent use.
type Writer struct {
	conf     Config
	dial     *pgx.ConnConfig
	log      *service.Logger
	reporter *tables.Reporter

	conn *pgx.Conn
	// server changes when the server restarts or is another.
	server    string
	lost      *lostCommit
	catalog   catalog
	positions positions
	ledger    *tables.Ledger
	located   map[tables.Name]uint32 // for the ledger
	parser    message.ChangeParser
	arena     arena
	rows      []row
	planner   planner
}

// NewWriter returns a writer that connects when first used.
func NewWriter(res *service.Resources, conf Config) (*Writer, error) {
	dial, err := pgdsn.Parse(conf.DSN)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		conf:     conf,
		dial:     dial,
		log:      res.Logger(),
		reporter: tables.NewReporter(res),
		parser:   conf.Parser(),
		planner:  planner{sizes: defaultSizes},
	}
	w.ledger = tables.NewLedger(res, conf.Config, w, conf.Timeout, false)
	return w, nil
}

// Connect opens the connection if it isn't open.
func (w *Writer) Connect(ctx context.Context) error {
	if w.conn != nil && !w.conn.IsClosed() {
		return nil
	}
	conn, err := pgx.ConnectConfig(ctx, w.dial)
	if err != nil {
		return err
	}
	w.conn, w.catalog, w.positions.sql = conn, newCatalog(w.conf), "" // it may be another server now
	w.located = map[tables.Name]uint32{}
	if err = conn.QueryRow(ctx, serverSQL).Scan(&w.server); err != nil {
		w.Close(ctx)
	}
	return err
}

// Close closes the connection.
func (w *Writer) Close(ctx context.Context) {
	if w.conn != nil {
		_ = w.conn.Close(ctx) // nothing is open on it
	}
}
