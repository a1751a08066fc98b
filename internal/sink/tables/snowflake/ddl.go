package snowflake

import (
	"context"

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
