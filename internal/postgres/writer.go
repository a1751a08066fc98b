// Package postgres applies change events to PostgreSQL tables, with the result
// of applying them one by one.
//
// A [Writer] parses messages into events, finds or makes their tables (bind.go),
// encodes each as a row that its columns hold exactly (row.go), and runs the
// rows in one transaction (transaction.go).
package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/change"
	"github.com/foz-stream/foz/internal/failure"
)

// Config is a writer's settings.
type Config struct {
	DSN          string
	Route        change.Route
	KeyColumns   []string
	CreateTables bool
	AddColumns   bool
	// DeletedColumn marks deleted rows; if it is "", they are removed.
	DeletedColumn string
	ReplaceNUL    bool
	// Timeout bounds one attempt at a batch.
	Timeout time.Duration
}

// Writer applies messages over one connection. It is not safe for concurrent use.
type Writer struct {
	conf    Config
	dial    *pgx.ConnConfig
	log     *service.Logger
	applied *service.MetricCounter

	conn    *pgx.Conn
	catalog catalog
	parser  change.Parser
	arena   arena
	rows    []row
	// limit is how many messages go in a transaction. It shrinks at a bad row,
	// as all the work behind one is done again.
	limit int
}

const (
	noLimit = 1 << 30
	// minLimit keeps a few round trips from being spent on a few rows.
	minLimit = 32
)

// NewWriter returns a writer that connects when first used.
func NewWriter(res *service.Resources, conf Config) (*Writer, error) {
	dial, err := pgx.ParseConfig(conf.DSN)
	if err != nil { // its text can hold the password
		return nil, errors.New("dsn is not a PostgreSQL URL or key=value list, or names a file or an option that doesn't exist")
	}
	// Nothing is left on the session, so a pooler may change it between transactions.
	dial.DefaultQueryExecMode = pgx.QueryExecModeExec
	dial.RuntimeParams["client_encoding"] = "UTF8"
	if dial.RuntimeParams["application_name"] == "" {
		dial.RuntimeParams["application_name"] = "foz"
	}
	if dial.ConnectTimeout == 0 {
		dial.ConnectTimeout = 10 * time.Second
	}
	return &Writer{
		conf:    conf,
		dial:    dial,
		log:     res.Logger(),
		applied: res.Metrics().NewCounter("foz_rows_applied", "table", "op"),
		catalog: newCatalog(),
		parser:  change.Parser{Route: conf.Route, IgnoreOddKeys: len(conf.KeyColumns) > 0},
		limit:   noLimit,
	}, nil
}

// Connect opens the connection if it isn't open.
func (w *Writer) Connect(ctx context.Context) (err error) {
	if w.conn == nil || w.conn.IsClosed() {
		w.catalog = newCatalog() // it may be another server now
		w.conn, err = pgx.ConnectConfig(ctx, w.dial)
	}
	return err
}

// Close closes the connection.
func (w *Writer) Close(ctx context.Context) {
	if w.conn != nil {
		_ = w.conn.Close(ctx) // nothing is open on it
	}
}

// Apply is a [failure.Attempt]: it commits a leading part of msgs, all of them
// if it can, and says why the next one failed.
func (w *Writer) Apply(ctx context.Context, msgs service.MessageBatch) (rest service.MessageBatch, err error) {
	ctx, cancel := context.WithTimeout(ctx, w.conf.Timeout)
	defer cancel()
	if err := w.Connect(ctx); err != nil {
		return msgs, err
	}
	done, err := w.applyLeading(ctx, msgs[:min(len(msgs), w.limit)])
	switch {
	case errors.Is(err, errAltered):
		w.log.Infof("Reading the catalog again: %v", err)
		return msgs[done:], nil
	case err == nil:
		w.limit = min(2*w.limit, noLimit)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		w.limit = max(min(len(msgs), w.limit)/2, 1)
		err = fmt.Errorf("PostgreSQL did not finish a batch within the timeout of %v: %w", w.conf.Timeout, err)
	case failure.IsBad(err):
		w.limit = max(2*done, minLimit)
	}
	return msgs[done:], err
}

func (w *Writer) applyLeading(ctx context.Context, msgs service.MessageBatch) (done int, cause error) {
	rows, cause := w.bind(ctx, msgs)
	if cause != nil && (w.conn.IsClosed() || errors.Is(cause, errAltered)) {
		return 0, cause
	}
	// Commit the longest run of rows that will go in.
	for len(rows) > 0 {
		failed, err := w.transact(ctx, rows)
		if err == nil {
			break
		}
		if !failure.IsBad(err) && failed <= 0 || w.conn.IsClosed() {
			return 0, err
		}
		if failed < 0 && len(rows) > 1 { // a deferred constraint doesn't say which
			rows, cause = rows[:len(rows)/2], nil
			continue
		}
		rows, cause = rows[:max(failed, 0)], err
	}
	return len(rows), cause
}
