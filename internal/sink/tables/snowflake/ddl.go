package snowflake

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
)

// maxColumns keeps a MERGE under the megabyte that Snowflake advises for a statement.
const maxColumns = 1000

// All of this says IF NOT EXISTS: when another process is first, we look again at what it made.

func (w *Writer) createSchema(ctx context.Context, name string) (string, error) {
	schema, err := naming.New(name)
	if err != nil {
		return "", failure.Badf("schema %w", err)
	}
	_, err = w.session.Exec(ctx, "create schema if not exists "+quote(schema.Name))
	return schema.Name, err
}

func (w *Writer) missingColumns(e *change.Event, existing []change.Named) ([]change.NewColumn, error) {
	missing, err := w.conf.Missing(columnNaming, e, existing)
	for _, c := range missing {
		if len([]rune(c.Name)) > maxName {
			return nil, failure.Badf("column %.70q has a name longer than %d characters", c.From, maxName)
		}
	}
	if len(missing) > 0 && len(existing)+len(missing) > maxColumns {
		return nil, failure.Badf("the table would have more than %d columns", maxColumns)
	}
	return missing, err
}

func definitions(columns []change.NewColumn) (list []string) {
	for _, c := range columns {
		if c.Mark {
			list = append(list, quote(c.Name)+" BOOLEAN not null default false")
		} else {
			list = append(list, quote(c.Name)+" "+columnType(c.Type))
		}
	}
	return list
}

// wouldHold checks an event against columns that are yet to be made: a type is
// for good, so a bad row must not choose one.
func (w *Writer) wouldHold(e *change.Event, columns []change.NewColumn) error {
	for _, c := range columns {
		draft := &column{label: c.Name + " (" + columnType(c.Type) + ")", typ: parseType(columnType(c.Type))}
		for _, fields := range [][]change.Field{e.Key, e.Row} {
			for _, f := range fields {
				if !strings.EqualFold(f.Name, c.From) {
					continue
				}
				if _, err := draft.cell(nil, f.Value, form{nul: w.conf.NUL}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (w *Writer) createTable(ctx context.Context, e *change.Event, schema string) error {
	name, err := naming.New(e.Table)
	if err != nil {
		return failure.Badf("table %w", err)
	} else if len([]rune(name.Name)) > maxName {
		return failure.Badf("its name is longer than %d characters", maxName)
	}
	columns, err := w.missingColumns(e, nil)
	if err != nil {
		return err
	}
	primary, err := change.PrimaryKey(e, w.conf.KeyColumns, columns)
	if err := cmp.Or(failure.Bad(err), w.wouldHold(e, columns)); err != nil {
		return err
	}
	for i, name := range primary {
		primary[i] = quote(name)
	}
	if schema == "" {
		if schema, err = w.createSchema(ctx, cmp.Or(e.Schema, defaultSchema)); err != nil {
			return err
		}
	}
	list := strings.Join(definitions(columns), ", ")
	_, err = w.session.Exec(ctx, fmt.Sprintf("create table if not exists %s (%s, primary key (%s)) %s",
		quote(schema, name.Name), list, strings.Join(primary, ", "), noCollation))
	if err == nil {
		w.log.Infof("Created table %s.%s (%s)", schema, name.Name, list)
	}
	return err
}

// noCollation keeps an account's default from making different keys equal.
const noCollation = "default_ddl_collation = ''"

func (w *Writer) addColumns(ctx context.Context, t *table, columns []change.NewColumn) error {
	// One at a time: IF NOT EXISTS can't go with a default, and a lost race must not fail the others.
	for i, definition := range definitions(columns) {
		clause := "add column if not exists "
		if columns[i].Mark {
			clause = "add column "
		}
		if _, err := w.session.Exec(ctx, "alter table "+t.sql+" "+clause+definition); err != nil {
			return err
		}
		w.log.Infof("Altered table %s: add column %s", t.label, definition)
	}
	return nil
}
