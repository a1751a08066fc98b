package tables

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/control"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// A re-read starts by creating a keys table beside the positions table. The key of every row that is written from then on goes
// there, in the same transaction, and the sweep removes the rows whose keys are not there. With no keys table, as for a consumer
// that has missed the start, nothing is removed.
//
// The rows of a table with no key are staged instead, and replace all others in one transaction. Its keys table stays empty.

// keysName names the keys table of the table that a source's events call name.
func (r *rules) keysName(source dedup.Key, name Name) Name {
	var output string
	if r.Dedup != nil {
		output = r.Dedup.Output
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", source.Group, source.Source.Name, output, name.Schema, name.Table))
	return Name{r.Positions.Schema, fmt.Sprintf("_foz_keys_%x", digest[:8])}
}

func sourceOf(o *message.Origin) dedup.Key {
	if o.Input == nil {
		return dedup.Key{}
	}
	return dedup.Key{Group: o.Input.Group, Source: o.Position.Source}
}

// keyOf chooses the columns by which a table's rows are told apart. It returns none if they are only counted.
func (c *controlRun[R]) keyOf(t fedTable[R]) []int {
	own, err := c.rules.findColumns(t.columnNames(), c.Key)
	if err != nil || slices.Contains(own, -1) {
		own = nil
	}
	configured, err := c.rules.findColumns(t.columnNames(), c.rules.KeyColumns)
	switch {
	case own != nil && !c.Processed:
		return own
	case configured != nil && err == nil && !slices.Contains(configured, -1):
		return configured
	case t.Primary != nil:
		return t.Primary
	}
	return own
}

func (c *controlRun[R]) start(ctx context.Context) error {
	if c.Requested && c.rules.stores(c.source) {
		if _, err := c.store.load(ctx, c.source.Group); err != nil {
			return err
		}
		for _, key := range c.store.stopped.of(c.source, c.Source) {
			c.batch.onlyMetadata[key] = PositionValues{0, metadataOffset, resumed, 0}
		}
	}
	if !c.Removes {
		return nil
	}
	targets, err := c.targets(ctx)
	if err != nil {
		return err
	}
	if len(targets) == 0 && c.Processed && c.unrecorded != "" {
		return c.stop(false, "may have extra rows in its copy, as only an earlier release has written that, and Foz learns which table it is from this re-read. If it has no copy, run `%s;`", c.unrecorded)
	}
	var script Script[R]
	for _, t := range targets {
		keys, err := c.catalog.describe(ctx, c.rules.keysName(c.source, t.name))
		if err != nil {
			return err
		} else if keys.Exists() {
			script.Statements = append(script.Statements, "drop table "+keys.SQL)
		}
		statements, err := c.prepareSweep(ctx, t, keys)
		if err != nil {
			return err
		}
		script.Statements = append(script.Statements, statements...)
	}
	defer c.catalog.clear()
	if err = c.finish(ctx, script); errors.As(err, new(Refusal)) {
		return fmt.Errorf("creating a table for the keys that its re-read brings: %w: grant the privilege, or set positions_table to a schema.table in another schema", err)
	}
	return err
}

func (c *controlRun[R]) prepareSweep(ctx context.Context, t fedTable[R], keys *cachedTable[R]) (statements []string, err error) {
	key := c.keyOf(t)
	_, stages := c.dialect.(Stager[R])
	switch {
	case key == nil && (t.shared != "" || t.doubt != "" || !stages):
		return nil, c.stop(true, "has stopped, because it has no key, and Foz can't tell which rows of %s a re-read replaces. Give it a key", t.Label)
	case t.shared != "":
		c.log.Warnf("The re-read of table %.200s removes no rows from %s, as it doesn't fill that alone: %s", c.Name(), t.Label, t.shared)
		return nil, nil
	case t.doubt != "":
		return nil, c.stop(false, "may have extra rows in %s, as %s", t.Label, t.doubt)
	}
	name, err := c.rules.TableNaming.New(c.rules.keysName(c.source, t.name).Table)
	if err != nil {
		return nil, err
	}
	sql := Quote(keys.Schema.Name, name.Name)
	if key == nil {
		staged, err := c.stagedTable(ctx)
		if err != nil {
			return nil, fmt.Errorf("creating a table for the rows that its re-read brings: %w", err)
		}
		return []string{"create table " + sql + " (unused int)", c.rules.discardSQL(staged, name.Name)}, nil
	}
	var columns []string
	for _, i := range key {
		columns = append(columns, Quote(t.Columns[i].Name))
	}
	list := strings.Join(columns, ", ")
	return []string{"create table " + sql + " as select " + list + " from " + t.SQL + " where false", "alter table " + sql + " add primary key (" + list + ")"}, nil
}

// unnotedSQL is true of a row t whose key is not in the keys table.
func unnotedSQL(keys *Table) string {
	var terms []string
	for _, c := range keys.Columns {
		terms = append(terms, fmt.Sprintf("k.%s = t.%[1]s", Quote(c.Name)))
	}
	return "not exists (select 1 from " + keys.SQL + " as k where " + strings.Join(terms, " and ") + ")"
}

func (r *rules) removeSQL(t *Table, condition string) string {
	if i, _ := r.ColumnNaming.Match(r.SoftDeleteColumn, t.columnNames()); r.SoftDeleteColumn != "" && i >= 0 {
		return fmt.Sprintf("update %s as t set %s = true where not coalesce(t.%[2]s, false) and %s", t.SQL, Quote(t.Columns[i].Name), condition)
	}
	return "delete from " + t.SQL + " as t where " + condition
}

func (c *controlRun[R]) sweep(ctx context.Context) error {
	targets, err := c.targets(ctx)
	if err != nil {
		return err
	}
	defer c.catalog.clear()
	for _, t := range targets {
		keys, err := c.catalog.describe(ctx, c.rules.keysName(c.source, t.name))
		if err != nil {
			return err
		} else if !keys.Exists() {
			continue
		}
		if c.rules.SoftDeleteColumn != "" { // no row may have come to add it
			if l, err := t.layoutOf(&change.Event{Op: change.Truncate}, &c.rules); err == nil && l.Incomplete {
				return cmp.Or(c.addColumns(ctx, t.Table, l.Layout, &change.Event{}), ErrTableAltered)
			}
		}
		script := Script[R]{Tables: []Target[R]{t.target}, Statements: []string{"drop table " + keys.SQL}}
		switch {
		case t.shared != "" || t.doubt != "": // since the start
			err = c.run(ctx, c.batch, script)
		case keys.Primary == nil:
			script.Statements = append(script.Statements, c.rules.removeSQL(t.Table, "true"))
			err = c.applyStaged(ctx, c.batch, streamOfKeys(c.rules.TableNaming, c.rules.keysName(c.source, t.name)), script)
		default:
			script.Statements = slices.Insert(script.Statements, 0, c.rules.removeSQL(t.Table, unnotedSQL(keys.Table)))
			if rekeyer, ok := c.dialect.(Rekeyer[R]); ok {
				script.Statements = append(script.Statements, rekeyer.SettleKey(t.target)...)
			}
			err = c.run(ctx, c.batch, script)
		}
		if err != nil {
			return fmt.Errorf("removing the rows that the source lacks from %s: %w", t.Label, err)
		}
		c.log.Infof("Table %s has been re-read, and has no other rows", t.Label)
	}
	return nil
}

func streamOfKeys(naming change.Naming, keys Name) string { return naming.Fold(keys.Table) }

// abandon keeps a re-read from removing any row, as one that it has brought can't be told from the others.
func (c *controlRun[R]) abandon(ctx context.Context) error {
	targets, err := c.targets(ctx)
	var script Script[R]
	for _, t := range targets {
		keys, err := c.catalog.describe(ctx, c.rules.keysName(c.source, t.name))
		if err != nil {
			return err
		} else if keys.Exists() {
			script.Statements = append(script.Statements, "drop table "+keys.SQL)
			c.Schema, c.Table = t.name.Schema, t.name.Table
		}
	}
	if err != nil || len(script.Statements) == 0 {
		return err
	}
	if err := c.stop(false, "may differ from its source, as a row of its re-read became a dead letter and Foz couldn't tell which row to keep. Fix that"); err != nil {
		c.log.Errorf("Table %.200s %v", c.Name(), err)
	}
	defer c.catalog.clear()
	return c.run(ctx, c.batch, script)
}

// errNoKey means that an event lacks a column of the keys table.
var errNoKey = errors.New("it lacks a column of the table's key, by which a re-read keeps it")

// keyRow encodes an event's key as a row of a keys table.
func (w *Writer[R]) keyRow(ctx context.Context, keys *cachedTable[R], e *change.Event) (row R, _ *change.Event, err error) {
	key := &w.keyEvent
	*key = change.Event{Op: change.Update, Types: e.Types, Row: key.Row[:0]}
	for _, c := range keys.Columns {
		matches := func(f change.Field) bool { return f.Name == c.Name }
		for _, loose := range []bool{false, true} {
			if loose {
				matches = func(f change.Field) bool {
					return strings.EqualFold(f.Name, c.Name) || f.Name == c.Full && c.Full != ""
				}
			}
			if i := slices.IndexFunc(e.Key, matches); i >= 0 {
				key.Row = append(key.Row, e.Key[i])
				break
			} else if i := slices.IndexFunc(e.Row, matches); i >= 0 {
				key.Row = append(key.Row, e.Row[i])
				break
			}
		}
	}
	if len(key.Row) < len(keys.Columns) {
		return row, key, failure.Bad(errNoKey)
	}
	l, err := keys.layoutOf(key, &w.keyRules)
	if err == nil {
		row, err = l.encode(ctx, keys.Table, key)
	}
	return row, key, err
}

// keysOf finds the keys table for an event. Unless it may ask the database, it returns errDescribeAgain when it has to.
func (w *Writer[R]) keysOf(ctx context.Context, o *message.Origin, name Name, ask bool) (keys *cachedTable[R], keysName Name, err error) {
	if last := &w.lastKeys; last.name != name || last.source != sourceOf(o) {
		last.name, last.source, last.keys = name, sourceOf(o), w.rules.keysName(sourceOf(o), name)
	}
	keysName = w.lastKeys.keys
	if keys = w.catalog.cached(keysName); keys != nil {
		return keys, keysName, nil
	} else if !ask {
		return nil, keysName, errDescribeAgain
	}
	keys, err = w.catalog.describe(ctx, keysName)
	return keys, keysName, err
}

// note has an upsert of a re-read kept by the sweep.
func (b *Batch[R]) note(ctx context.Context, o *message.Origin, e *change.Event, bound *boundEvent[R], ask bool) error {
	w := b.w
	for range 3 {
		keys, name, err := w.keysOf(ctx, o, Name{e.Schema, e.Table}, ask)
		switch {
		case err != nil || !keys.Exists():
			return err
		case keys.Primary == nil && o.Stamp.InSnapshot():
			bound.staged = streamOfKeys(w.rules.TableNaming, name)
			return nil
		case keys.Primary == nil:
			return nil
		}
		row, key, err := w.keyRow(ctx, keys, e)
		if err == nil || !ask {
			bound.note, bound.keys = row, keys.Table
			return err
		} else if !w.catalog.isCurrent(keys) {
			keys.Invalidate()
		} else if err = w.widen(ctx, keys, key, err); !errors.Is(err, errDescribeAgain) {
			return err
		}
	}
	return errDescribeAgain
}

// Notes gives the rows of keys tables to write with the batch, once it is bound.
func (b *Batch[R]) Notes() (rows []R) {
	for i := range b.events {
		if b.events[i].keys != nil {
			rows = append(rows, b.events[i].note)
		}
	}
	return rows
}

// Keep implements [control.Receiver]. It takes the row's key as it is now, which a later processor might have changed.
func (r receiver[R]) Keep(ctx context.Context, from control.From, m *service.Message) error {
	w, o := r.w, message.OriginOf(m)
	return w.store.forInput(ctx, func(ctx context.Context) (err error) {
		w.catalog.startAttempt()
		c := &controlRun[R]{Writer: w, Record: control.Record{Stamp: o.Stamp, Source: o.Table, Processed: true}, source: from.Key}
		if c.batch, err = w.controlBatch(ctx, from.Key, o.Stamp.Log); err != nil {
			return err
		}
		w.parser.Reset()
		e, _ := w.parser.Parse(m) // its value may be why it is a dead letter
		if !e.Op.IsUpsert() {
			return nil
		}
		names := w.store.fedBy(from.Key, feed{o.Stamp.Log, o.Table})
		if name := (Name{e.Schema, e.Table}); e.Table != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
		for _, name := range names {
			if err := c.keep(ctx, o, name, &e); failure.IsBad(err) {
				return c.abandon(ctx)
			} else if err != nil {
				return w.dialect.Recover(ctx, err)
			}
		}
		return nil
	})
}

func (c *controlRun[R]) keep(ctx context.Context, o *message.Origin, name Name, e *change.Event) error {
	keys, _, err := c.keysOf(ctx, o, name, true)
	switch {
	case err != nil || !keys.Exists() || keys.Primary == nil && !o.Stamp.InSnapshot():
		return err
	case keys.Primary == nil:
		return failure.Bad(errNoKey)
	}
	c.dialect.ReleaseRows()
	row, _, err := c.keyRow(ctx, keys, e)
	if err != nil {
		return err
	}
	err = c.commit(ctx, &Batch[R]{w: c.Writer, Rows: []R{row}, onlyMetadata: PositionRows{}}, c.dialect.Apply)
	if split, ok := errors.AsType[*Split](err); ok && split.Cause != nil {
		return split.Cause
	}
	return err
}

// fedBy names the tables that a source table is known to fill.
func (s *positionStore) fedBy(source dedup.Key, f feed) (names []Name) {
	for name, t := range s.tables.of(allPartitions(source)) {
		if t.feeds[f] != nil {
			names = append(names, name)
		}
	}
	return names
}

// evict removes the stale rows that hold a unique value which row n of a re-read needs. The re-read either brings them again, or they are extra.
func (b *Batch[R]) evict(ctx context.Context, n int, cause error) (bool, error) {
	evicter, ok := b.w.dialect.(Evicter[R])
	if !ok || n >= len(b.events) || b.events[n].keys == nil || b.w.rules.SoftDeleteColumn != "" {
		return false, nil
	}
	return evicter.Evict(ctx, b.Rows[n], cause, unnotedSQL(b.events[n].keys))
}
