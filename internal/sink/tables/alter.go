package tables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/delivery/control"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
)

// alter makes the source's change to the table that its rows go to. Behind processors, only what they return may change that table.
func (c *controlRun[R]) alter(ctx context.Context) error {
	if err := c.Unmasked(); err != nil && !c.source.Source.IsLog() { // a CDC input stops the table itself
		return c.stop(true, "has stopped, because %v", err)
	} else if c.Processed {
		return nil
	}
	targets, err := c.targets(ctx)
	if err != nil {
		return err
	}
	defer c.catalog.clear()
	var script Script[R]
	for _, t := range targets {
		p := alterPlan[R]{controlRun: c, fedTable: t, columns: slices.Clone(t.Columns)}
		if err := p.plan(ctx); errors.As(err, new(Refusal)) {
			return c.stop(true, "has stopped, because %v. Alter %s as its source was", err, t.Label)
		} else if err != nil {
			return err
		}
		if c.AltersKey() { // a re-read that is under way starts again
			if keys, err := c.catalog.describe(ctx, c.rules.keysName(c.source, t.name)); err != nil {
				return err
			} else if keys.Exists() {
				p.statements = append(p.statements, "drop table "+keys.SQL)
			}
		}
		script.Tables, script.Statements = append(script.Tables, t.target), append(script.Statements, p.statements...)
	}
	switch err = c.finish(ctx, script); {
	case errors.As(err, new(Refusal)) && !c.Ordered(): // a row with a value for a new column will meet that too
		c.log.Warnf("Table %.200s has new columns, which were not added: %v", c.Name(), err)
		clear(c.batch.onlyMetadata)
		return nil
	case errors.As(err, new(Refusal)):
		return c.stop(true, "has stopped, because its copy can't be altered (%v). Fix that, and run `%s`", err, advice(script.Statements))
	case err == nil && len(script.Statements) > 0:
		c.log.Infof("Following a change to table %.200s, ran: %s", c.Name(), advice(script.Statements))
	}
	return err
}

// alterPlan makes the statements for one table.
type alterPlan[R any] struct {
	*controlRun[R]
	fedTable[R]
	// columns are as the statements so far leave them.
	columns    []Column
	statements []string
}

func (p *alterPlan[R]) add(clause string, args ...any) {
	p.statements = append(p.statements, "alter table "+p.SQL+" "+fmt.Sprintf(clause, args...))
}

func (p *alterPlan[R]) find(name string) int {
	i, _ := p.rules.ColumnNaming.Match(name, (&Table{Columns: p.columns}).columnNames())
	if i >= 0 && p.columns[i].Name == "" {
		return -1
	}
	return i
}

// require refuses a change that the output may not make.
func (p *alterPlan[R]) require(what string, args ...any) error {
	if what = fmt.Sprintf(what, args...); !p.rules.AlterTables {
		return Refusef("%s, and alter_tables is false", what)
	} else if p.shared != "" {
		return Refusef("%s, and it doesn't fill its copy alone: %s", what, p.shared)
	}
	return nil
}

// restores reports whether a re-read will bring back every value of the table.
func (p *alterPlan[R]) restores() bool {
	return p.Rereads && p.shared == "" && p.doubt == "" && p.rules.SoftDeleteColumn == ""
}

func (p *alterPlan[R]) plan(ctx context.Context) error {
	rekey, err := p.dropKey()
	if err != nil {
		return err
	}
	p.dropColumns(rekey)
	if err := p.renameColumns(); err != nil {
		return err
	}
	for _, c := range p.Columns {
		if i := p.find(c.Name); i >= 0 && c.OldType != "" && !p.columns[i].Generated {
			if err := p.retype(ctx, p.columns[i], c); err != nil {
				return err
			}
		}
	}
	if err := p.addColumns(ctx); err != nil || !rekey || len(p.Key) == 0 {
		return err
	}
	var key []string
	for _, name := range p.Key {
		i := p.find(name)
		if i < 0 {
			return Refusef("its key has a new column %q, and add_columns is false", name)
		}
		key = append(key, p.columns[i].Name)
	}
	p.statements = append(p.statements, p.dialect.(Rekeyer[R]).AddKey(p.target, key)...)
	return nil
}

// hasKey reports whether the table's rows are found by just these columns.
func (p *alterPlan[R]) hasKey(names []string) bool {
	return len(names) == len(p.RowKey) && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(p.RowKey, p.find(name)) })
}

func (p *alterPlan[R]) dropKey() (rekey bool, err error) {
	if !p.Rekeyed || p.hasKey(p.Key) {
		return false, nil
	} else if err := p.require("it has another key"); err != nil {
		return false, err
	}
	rekeyer, ok := p.dialect.(Rekeyer[R])
	if !ok || !p.restores() || !p.hasKey(p.OldKey) {
		return false, Refusef("it has another key, which Foz can't give its copy without losing rows")
	}
	p.statements = append(p.statements, rekeyer.DropKey(p.target)...)
	return true, nil
}

func (p *alterPlan[R]) dropColumns(rekey bool) {
	for _, name := range p.Dropped {
		switch i := p.find(name); {
		case i < 0, !rekey && slices.Contains(p.RowKey, i):
		case p.rules.DropColumns && p.shared == "":
			p.add("drop column %s", Quote(p.columns[i].Name))
			p.columns[i] = Column{}
		default:
			if p.columns[i].NotNull && p.rules.AlterTables {
				p.add("alter column %s drop not null", Quote(p.columns[i].Name))
			}
			p.log.Warnf("Column %s of table %s has been dropped at the source. It is kept here, and no longer written: see drop_columns", p.columns[i].Name, p.Label)
		}
	}
}

func (p *alterPlan[R]) rename(i int, to string) {
	p.add("rename column %s to %s", Quote(p.columns[i].Name), Quote(to))
	p.columns[i].Named = change.Named{Name: to}
}

// freeName returns a name that starts with that of a column, and that none has.
func (p *alterPlan[R]) freeName(i int, suffix string) string {
	const maxStart = 40 // bytes, so that no database cuts the whole
	start := []rune(p.columns[i].Name)
	for len(string(start)) > maxStart {
		start = start[:len(start)-1]
	}
	name := string(start) + p.rules.ColumnNaming.Fold(suffix)
	for n := 2; p.find(name) >= 0; n++ {
		name = fmt.Sprintf("%s%s_%d", string(start), p.rules.ColumnNaming.Fold(suffix), n)
	}
	return name
}

// renameColumns also moves aside a column that was kept, when another one takes its name.
func (p *alterPlan[R]) renameColumns() error {
	from := make([]int, len(p.Columns))
	for n, c := range p.Columns {
		if from[n] = -1; c.OldName != "" {
			from[n] = p.find(c.OldName)
		}
	}
	for n, c := range p.Columns {
		occupant := p.find(c.Name)
		if from[n] == occupant || from[n] < 0 && (!c.Added || !c.Reused) { // it was renamed by hand, or only its letter case has changed
			continue
		} else if from[n] < 0 && p.require("") != nil { // the re-read writes over its values
			continue
		} else if err := p.require("its column %q is now %q", c.OldName, c.Name); err != nil {
			return err
		}
		if occupant >= 0 {
			p.rename(occupant, p.freeName(occupant, "_dropped")) // if it is to be renamed too, that follows
		}
		if from[n] >= 0 {
			name, err := p.rules.ColumnNaming.New(c.Name)
			if err != nil || name.Full != "" {
				return Refusef("its column %q is now %q, which is no name for a column here", c.OldName, c.Name)
			}
			p.rename(from[n], name.Name)
		}
	}
	return nil
}

// retype gives a column the source's new type if it had the old one. Otherwise its type was chosen, and is only widened.
func (p *alterPlan[R]) retype(ctx context.Context, column Column, c control.Column) error {
	was, want := change.ParseType(c.OldType), change.ParseType(c.Type)
	mirror, err := p.dialect.ColumnType(ctx, NewColumn{Named: column.Named, Type: was}, nil)
	if err != nil {
		return err
	}
	own := p.dialect.ParseType(mirror)
	mirrors := own.Holds(column.Type) && column.Type.Holds(own)
	wider, widens := column.Type.Widened(want)
	switch {
	case mirrors && !want.Holds(was) && p.restores() && p.rules.AlterTables:
		statements, err := p.dialect.Retype(p.target, column, want, true)
		p.statements = append(p.statements, statements...)
		return err
	case mirrors && !widens && !want.Holds(was):
		return cmp.Or(p.require("its column %q is now %s", c.Name, c.Type), Refusef("its column %q is now %s, which Foz can't follow without losing values", c.Name, c.Type))
	case widens && wider != column.Type && p.rules.AlterTables:
		statements, err := p.dialect.Retype(p.target, column, wider, false)
		if p.statements = append(p.statements, statements...); err != nil { // a value that doesn't fit will meet that too
			p.log.Warnf("Column %s of table %s was not widened: %v", column.Name, p.Label, err)
		}
	}
	return nil
}

func (p *alterPlan[R]) addColumns(ctx context.Context) error {
	if !p.rules.AddColumns {
		return nil
	}
	e := &change.Event{Types: p.Types()}
	missing, err := p.rules.missingColumns(e, (&Table{Columns: p.columns}).columnNames())
	if err == nil {
		err = p.chooseTypes(ctx, e, missing)
	}
	if failure.IsBad(err) { // the next row will meet that too
		return nil
	}
	for _, c := range missing {
		if c.Full == "" && err == nil { // a name that is cut needs its comment, which comes with the next row
			p.add("add column %s", c.Definition)
			p.columns = append(p.columns, Column{Named: c.Named})
		}
	}
	return err
}

// widen alters the column that has refused a value, if the event's types header says that the source's is wider.
// It returns cause unless the event is to be bound again.
func (w *Writer[R]) widen(ctx context.Context, t *cachedTable[R], e *change.Event, cause error) error {
	if e.Types == nil || !w.rules.AlterTables || !w.catalog.isCurrent(t) || w.flushing {
		return cause
	}
	refused, ok := errors.AsType[badValue](cause)
	if !ok {
		return cmp.Or(w.relaxFor(ctx, cause), errDescribeAgain)
	}
	for _, declared := range e.Types.Columns {
		i, _ := w.rules.ColumnNaming.Match(declared.Name, t.columnNames())
		if i < 0 || t.Columns[i].Label != refused.column {
			continue
		}
		wider, widens := t.Columns[i].Type.Widened(declared.Type)
		if !widens || wider == t.Columns[i].Type {
			return cause
		}
		// A value that fits neither type is no reason to alter the table.
		if err := w.chooseTypes(ctx, e, []NewColumn{{Named: t.Columns[i].Named, Field: declared.Name, Type: wider}}); err != nil {
			return cause
		}
		statements, err := w.dialect.Retype(t.target, t.Columns[i], wider, false)
		if err == nil && len(statements) == 0 {
			return cause
		} else if err == nil {
			err = w.relax(ctx, Script[R]{Tables: []Target[R]{t.target}, Statements: statements})
		}
		if errors.As(err, new(Refusal)) {
			return fmt.Errorf("%w, and the column can't be widened: %s", cause, err.Error())
		}
		return cmp.Or(err, errDescribeAgain)
	}
	return cause
}

// relax runs statements after which a table takes a row that it has refused. To lose a race to another process is no error.
func (w *Writer[R]) relax(ctx context.Context, s Script[R]) error {
	err := w.run(ctx, &Batch[R]{w: w, onlyMetadata: PositionRows{}}, s)
	if err == nil {
		w.log.Infof("To take the source's rows, ran: %s", advice(s.Statements))
	} else if errors.Is(err, ErrTableAltered) {
		return nil
	}
	return err
}

// relaxFor tries the fix that the dialect has found for a refused row, if it has one. It returns nil if the row is to be tried again.
func (w *Writer[R]) relaxFor(ctx context.Context, cause error) error {
	fix, ok := errors.AsType[*Fixable[R]](cause)
	if !ok || !w.rules.AlterTables {
		return cause
	}
	err := w.relax(ctx, fix.Script)
	if errors.As(err, new(Refusal)) {
		return fmt.Errorf("%w, and the table can't be altered to take it: %s", cause, err.Error())
	}
	return err
}
