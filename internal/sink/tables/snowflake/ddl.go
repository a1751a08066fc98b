package snowflake

import (
	"context"
	"errors"
	"slices"

	client "github.com/foz-stream/foz/internal/client/snowflake"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// maxColumns keeps a MERGE under the megabyte that Snowflake advises for a statement.
const maxColumns = 1000

// noCollation keeps an account's default from making different keys equal.
const noCollation = "default_ddl_collation = ''"

func (d *dialect) ColumnType(_ context.Context, c tables.NewColumn, values []change.Value) (string, error) {
	sql := columnType(c.Type)
	for _, v := range values {
		if _, err := newColumn(c.Name, sql).cell(nil, v, encoding{nul: d.conf.NUL, document: c.Type.HoldsDocuments()}); err != nil {
			return "", err
		}
	}
	return sql, nil
}

// All DDL says IF NOT EXISTS: if another process is first, the writer describes what that has created.

func (d *dialect) createSchema(ctx context.Context, schema change.Named) error {
	_, err := d.session.Exec(ctx, "create schema if not exists "+tables.Quote(schema.Name))
	return err
}

func (d *dialect) CreateTable(ctx context.Context, t tables.NewTable) error {
	if !t.SchemaExists {
		if err := d.createSchema(ctx, t.Schema); err != nil {
			return err
		}
	}
	_, err := d.session.Exec(ctx, "create table if not exists "+tables.Quote(t.Schema.Name, t.Name.Name)+" "+t.Definition()+" "+noCollation)
	return err
}

// AddColumns adds one at a time: IF NOT EXISTS can't go with a default, and a lost race must not fail the others.
func (d *dialect) AddColumns(ctx context.Context, t *tables.Table, columns []tables.NewColumn) error {
	for _, c := range columns {
		clause := " add column if not exists "
		if c.SoftDelete {
			clause = " add column "
		}
		if _, err := d.session.Exec(ctx, "alter table "+t.SQL+clause+c.Definition); err != nil {
			return err
		}
	}
	return nil
}

func (*dialect) ParseType(sql string) change.Type { return parseType(sql).Type }

// Retype replaces the column unless only its length or precision grows, as Snowflake can alter nothing else in a type.
func (*dialect) Retype(t tables.Target[row], c tables.Column, to change.Type, lossy bool) ([]string, error) {
	sql, alter, column := columnType(to), "alter table "+t.Description().SQL, tables.Quote(c.Name)
	now := parseType(sql).Type
	if now.Family == change.Text && now.Size < 0 {
		now.Size = maxText
	}
	switch sameKind := now.Family == c.Family && now.Scale == c.Type.Scale; {
	case sameKind && c.Type.Holds(now):
		return nil, nil
	case sameKind && (now.Family == change.Text || now.Family == change.Numeric):
		return []string{alter + " alter column " + column + " set data type " + sql}, nil
	case !lossy || slices.ContainsFunc(t.Description().Primary, func(i int) bool { return t.Description().Columns[i].Label == c.Label }):
		return nil, tables.Refusef("Snowflake can't make column %s a %s", c.Label, sql)
	}
	return []string{alter + " drop column " + column, alter + " add column " + column + " " + sql}, nil
}

// Run commits each statement by itself, as Snowflake does with DDL.
func (d *dialect) Run(ctx context.Context, s tables.Script[row], b *tables.Batch[row]) error {
	for _, sql := range s.Statements {
		if _, err := d.session.Exec(ctx, sql); d.Refuses(err) {
			d.rollBack(ctx)
			return tables.Refusal{Cause: err}
		} else if err != nil {
			return err
		}
	}
	if len(b.Metadata()) == 0 {
		_, err := d.session.Exec(ctx, "commit")
		return err
	}
	return d.Apply(ctx, b)
}

func (*dialect) Refuses(cause error) bool {
	return errors.As(cause, new(client.DataError)) || errors.As(cause, new(client.StatementError))
}
