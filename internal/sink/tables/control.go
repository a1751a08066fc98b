package tables

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/control"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// receiver is the output's part in package control. It shares the writer's connection.
type receiver[R any] struct{ w *Writer[R] }

// coordinator is a receiver that stores positions.
type coordinator[R any] struct{ receiver[R] }

func (w *Writer[R]) registerReceiver(res *service.Resources) (leave func()) {
	if w.rules.Dedup == nil {
		return control.Register(res, receiver[R]{w})
	}
	return control.Register(res, coordinator[R]{receiver[R]{w}})
}

// stores reports whether there are positions for a source.
func (r *rules) stores(key dedup.Key) bool {
	return r.Dedup != nil && key.Group != "" && key.Source.ID != ""
}

// controlBatch returns a batch with no messages, which commits only if the partition's control mark is still as it was read.
func (w *Writer[R]) controlBatch(ctx context.Context, key dedup.Key, log string) (b *Batch[R], err error) {
	b = &Batch[R]{w: w, settled: dedup.StoredOffsets{}, onlyMetadata: PositionRows{}}
	if err := w.connect(ctx); err != nil || !w.rules.stores(key) {
		return b, err
	}
	d := w.rules.Dedup
	b.Partitions, b.markKeys = []dedup.Key{key}, []PositionKey{d.controlKey(key, log), d.stagedKey(key)}
	if b.stored, b.marks, err = w.store.readOffsets(ctx, b.Partitions, b.markKeys); err != nil {
		return b, w.dialect.Recover(ctx, err)
	}
	return b, nil
}

// reached is the control mark of a [Writer.controlBatch].
func (b *Batch[R]) reached(log string) message.Order {
	if len(b.Partitions) == 0 {
		return message.Order{}
	}
	return b.marks[b.w.rules.Dedup.controlKey(b.Partitions[0], log)].order()
}

// run commits a script together with a batch that has no messages.
func (w *Writer[R]) run(ctx context.Context, b *Batch[R], s Script[R]) error {
	if len(s.Statements) == 0 && len(b.onlyMetadata) == 0 {
		return nil
	}
	err := w.commit(ctx, b, func(ctx context.Context, b *Batch[R]) error { return w.dialect.Run(ctx, s, b) })
	for _, t := range s.Tables {
		t.Description().Invalidate()
	}
	if err != nil && !errors.As(err, new(Refusal)) && !errors.Is(err, ErrTableAltered) {
		w.clearCaches()
		return w.dialect.Recover(ctx, err)
	}
	return err
}

// Apply implements [control.Receiver].
func (r receiver[R]) Apply(ctx context.Context, from control.From, record control.Record) error {
	w := r.w
	return w.store.do(ctx, func() (err error) {
		w.input = from.Input
		for range 5 { // a lost race, or a connection that was dropped while idle, is no reason to wait
			if err = w.applyControl(ctx, from.Key, record); err == nil || w.dialect.Connected() && !errors.Is(err, ErrTableAltered) && !errors.Is(err, ErrPositionsMoved) {
				break
			}
		}
		if err != nil && record.Table != "" {
			return fmt.Errorf("table %.200s: %w", record.Name(), err)
		}
		return err
	})
}

func (w *Writer[R]) applyControl(ctx context.Context, key dedup.Key, r control.Record) error {
	if err := w.flushBefore(ctx, key, r); err != nil || r.Kind == control.Commit {
		return err
	}
	w.catalog.startAttempt()
	w.store.tables.startAttempt()
	c := &controlRun[R]{Writer: w, Record: r, source: key}
	var err error
	if c.batch, err = w.controlBatch(ctx, key, r.Stamp.Log); err != nil || c.batch.reached(r.Stamp.Log).Compare(control.Done(r.Stamp)) >= 0 {
		return err
	}
	switch r.Kind {
	case control.Create:
		err = c.create(ctx)
	case control.Alter:
		err = c.alter(ctx)
	case control.Start:
		err = c.start(ctx)
	case control.Sweep:
		err = c.sweep(ctx)
	case control.Incomplete:
		return c.abandon(ctx) // it has no place in the order
	default:
	}
	if err != nil || c.done {
		return err
	}
	return c.finish(ctx, Script[R]{})
}

// controlRun is one try at a control record.
type controlRun[R any] struct {
	*Writer[R]
	control.Record
	source dedup.Key
	batch  *Batch[R]
	done   bool
	// unrecorded is set by targets: see [controlRun.unknownFeeds].
	unrecorded string
}

// finish runs the last statements, and with them stores that the record has been applied.
func (c *controlRun[R]) finish(ctx context.Context, s Script[R]) error {
	if c.rules.stores(c.source) && (c.Ordered() || len(s.Statements) > 0) {
		c.batch.onlyMetadata[c.rules.Dedup.controlKey(c.source, c.Stamp.Log)] = orderValues(control.Done(c.Stamp))
	}
	err := c.run(ctx, c.batch, s)
	c.done = err == nil
	return err
}

// routed returns the table that the source table's events go to, if the record alone shows that.
func (c *controlRun[R]) routed() (name Name, ok bool) {
	if c.Processed || c.Routed {
		return name, false
	}
	e, err := c.parser.Parse(c.Message(control.From{Key: c.source}))
	return Name{e.Schema, e.Table}, err == nil
}

// create makes a table that has no rows yet.
func (c *controlRun[R]) create(ctx context.Context) error {
	name, ok := c.routed()
	if !ok || !c.rules.CreateTables {
		return nil
	}
	t, err := c.catalog.describe(ctx, name)
	if err == nil && !t.Exists() && !t.Reserved {
		if err = c.store.checkNotLost(ctx, name, tableRef{}); err != nil {
			return err
		}
		e := &change.Event{Schema: name.Schema, Table: name.Table, Types: c.Types(), Logged: true}
		for _, column := range c.Key {
			e.Key = append(e.Key, change.Field{Name: column, Value: change.Value{Kind: change.Null}})
		}
		err = c.createTable(ctx, t.Table, e)
	}
	if err != nil && (failure.IsBad(err) || c.dialect.Connected() && c.dialect.Refuses(err)) { // its first row will meet that too
		c.log.Warnf("Table %.200s has no rows yet, and was not created: %v", name, err)
		return nil
	}
	return err
}

// stop records that the source table needs an operator. With skip, its changes are dropped until it has been re-read.
func (c *controlRun[R]) stop(skip bool, format string, args ...any) error {
	cause := fmt.Sprintf(format, args...)
	if !c.rules.stores(c.source) {
		return errors.New(cause)
	}
	key, values := c.rules.Dedup.stopRow(c.source, c.Source, skip, c.Name()+" "+cause)
	c.batch.onlyMetadata[key] = values
	return nil
}

// advice is a script as an operator would run it.
func advice(statements []string) string { return strings.Join(statements, "; ") + ";" }
