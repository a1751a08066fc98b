package snowflake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// binder makes rows of messages, and first their tables and columns if need be.
type binder struct {
	*Writer
	// started is when the work began. No row is refused by an older description.
	started time.Time
	stored  dedup.StoredOffsets
	scratch []byte
}

// batch is the rows of a run of messages.
type batch struct {
	msgs service.MessageBatch
	rows []row
	// skipped indexes those that the fence says were applied before.
	skipped []int
	stored  dedup.StoredOffsets
}

func (b batch) first(n int) batch {
	skips, _ := slices.BinarySearch(b.skipped, n)
	return batch{b.msgs[:n], b.rows[:n], b.skipped[:skips], b.stored}
}

// bind makes rows until a message can't have one, and says why.
func (b *binder) bind(ctx context.Context, msgs service.MessageBatch) (bound batch, err error) {
	bound.stored = b.stored
	applied := dedup.Filter{Stored: b.stored}
	for i, m := range msgs {
		var r row
		if applied.IsDuplicate(m) {
			bound.skipped = append(bound.skipped, i)
		} else if r, err = b.bindMessage(ctx, m); err != nil {
			break
		}
		bound.rows = append(bound.rows, r)
	}
	if slices.ContainsFunc(bound.rows, b.outdated) {
		return b.bind(ctx, msgs)
	}
	bound.msgs = msgs[:len(bound.rows)]
	return bound, err
}

// outdated reports whether a row may lack a null for a column that someone else has added.
func (b *binder) outdated(r row) bool {
	return r.layout != nil && r.layout.table.outdated && !b.fresh(r.layout.table)
}

func (b *binder) bindMessage(ctx context.Context, m *service.Message) (r row, err error) {
	b.parser.Reset() // a row has its own copy
	e, err := b.parser.Parse(m)
	if err = failure.Bad(err); err == nil && e.Op != change.Ignore {
		r, err = b.bindEvent(ctx, m, &e)
	}
	if err != nil {
		return r, tables.InTable(&e, err)
	}
	return r, nil
}

// errLookAgain means that the table may not be as we know it.
var errLookAgain = errors.New("it can't be created or altered: a view may have its name, or the role may not see it")

func (b *binder) bindEvent(ctx context.Context, m *service.Message, e *change.Event) (r row, err error) {
	name, since := tables.Name{Schema: e.Schema, Table: e.Table}, b.started.Add(-trustedFor)
	// Each round but the last finds its description old, or changes the table.
	for range 4 {
		t, err := b.find(ctx, name, since)
		if err != nil {
			return r, err
		}
		if err := b.admit(ctx, m, e, t); err != nil {
			return r, err
		}
		r, err = b.bindTo(ctx, t, e)
		if err == nil || !errors.Is(err, errLookAgain) && b.fresh(t) {
			return r, err
		}
		since = t.readAt.Add(1)
	}
	return r, errLookAgain
}

func (b *binder) admit(ctx context.Context, m *service.Message, e *change.Event, t *table) error {
	if t.sql == "" && b.fresh(t) {
		return b.ledger.Admit(ctx, m, e, nil)
	} else if t.sql == "" || b.ledger.Admitted(m, e, tables.Located{Ref: t.sql}) {
		return nil
	}
	return b.ledger.Admit(ctx, m, e, &tables.Located{Ref: t.sql})
}

func (b *binder) fresh(t *table) bool { return !t.readAt.Before(b.started) }

func (b *binder) bindTo(ctx context.Context, t *table, e *change.Event) (row, error) {
	switch {
	case t.schema == "INFORMATION_SCHEMA" || t.schema == b.home && b.isOurs(e.Table):
		return row{}, failure.Badf("it is not a table for events")
	case t.sql != "":
	case !b.fresh(t):
		return row{}, errLookAgain
	case !b.conf.CreateTables:
		return row{}, errors.New("it does not exist or the role can't see it, and create_tables is false")
	case !e.Op.IsUpsert():
		return row{}, nil // no row to remove
	default:
		return row{}, b.defined(b.createTable(ctx, e, t.schema))
	}

	l, err := b.layoutOf(t, e)
	if err != nil {
		return row{}, err
	}
	// Before any DDL: a bad row adds no column.
	data, err := l.encode(b.scratch, e, b.conf.NUL)
	if err != nil {
		return row{}, err
	}
	if b.scratch = data; !l.incomplete && l.unknownField(e) < 0 {
		return row{op: e.Op, layout: l, data: bytes.Clone(data)}, nil
	}
	return row{}, b.widen(ctx, l, e)
}

func (b *binder) isOurs(table string) bool {
	return strings.EqualFold(table, loadTable) || strings.EqualFold(table, b.conf.Positions.Table)
}

// defined follows DDL. Another spelling may have been noted as a missing table.
func (b *binder) defined(err error) error {
	if err != nil {
		return err
	}
	for name, t := range b.known {
		if t.sql == "" {
			delete(b.known, name)
		}
	}
	return errLookAgain
}

func (b *binder) widen(ctx context.Context, l *layout, e *change.Event) error {
	switch {
	case !b.fresh(l.table):
		return errLookAgain
	case !b.conf.AddColumns && l.incomplete:
		return fmt.Errorf("it has no boolean column %s to mark soft deletes, and add_columns is false", b.conf.DeletedColumn)
	case !b.conf.AddColumns:
		return failure.Badf("it has no column %.70q, and add_columns is false", e.Row[l.unknownField(e)].Name)
	case !e.Op.IsUpsert():
		e = &change.Event{} // only the mark of soft deletes
	}
	missing, err := b.missingColumns(e, l.table.Names)
	if err == nil {
		err = b.wouldHold(e, missing)
	}
	if err != nil {
		return err
	}
	return b.defined(b.addColumns(ctx, l.table, missing))
}
