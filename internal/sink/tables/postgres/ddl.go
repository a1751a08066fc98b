package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

const ddlLock = 0x666f7a // "foz"

func (d *dialect) ColumnType(ctx context.Context, c tables.NewColumn, values []change.Value) (string, error) {
	if slices.Contains(systemColumns, c.Name) {
		return "", failure.Badf("column %s has the name of a system column: rename the field, or create the column yourself as %s",
			c.Field, tables.Quote(strings.ToUpper(c.Name)))
	}
	sql := columnType(c.Type)
	for _, v := range values {
		typ, err := d.types.named(ctx, d.conn, sql)
		if err != nil {
			return "", err
		}
		label := c.Name + " (" + sql + ")"
		cell, err := typ.append([]byte{}, v, encoding{nul: d.conf.NUL, document: c.Type.HoldsDocuments()})
		if err != nil {
			return "", tables.BadValue(label, v, err)
		}
		if !typ.binary() { // only the server can parse it
			if err := d.conn.PgConn().ExecParams(ctx, "select $1", [][]byte{cell}, []uint32{typ.oid}, nil, nil).Read().Err; err != nil {
				return "", fmt.Errorf("column %s: %w", label, classify(err))
			}
		}
	}
	return sql, nil
}

func (d *dialect) CreateTable(ctx context.Context, t tables.NewTable) error {
	var script []string
	schema, target := tables.Quote(t.Schema.Name), tables.Quote(t.Schema.Name, t.Name.Name)
	if !t.SchemaExists { // even IF NOT EXISTS needs the privilege to create one
		script = append(script, "create schema if not exists "+schema, commentSQL("schema "+schema, t.Schema))
	}
	script = append(script, "create table "+target+" "+t.Definition(), commentSQL("table "+target, t.Name))
	return d.runDDL(ctx, append(script, columnComments(target, t.Columns)...))
}

func (d *dialect) AddColumns(ctx context.Context, t *tables.Table, columns []tables.NewColumn) error {
	var clauses []string
	for _, c := range columns {
		clauses = append(clauses, "add column "+c.Definition)
	}
	return d.runDDL(ctx, append([]string{"alter table " + t.SQL + " " + strings.Join(clauses, ", ")}, columnComments(t.SQL, columns)...))
}

// runDDL runs one transaction that the server finishes without us, so a process that freezes can't keep its locks.
func (d *dialect) runDDL(ctx context.Context, script []string) error {
	_, err := d.conn.PgConn().Exec(ctx, fmt.Sprintf("%s; select pg_advisory_xact_lock(%d); %s",
		setLockTimeout, ddlLock, strings.Join(script, "; "))).ReadAll()
	if code := client.SQLState(err); code == client.DuplicateTable || code == client.DuplicateColumn {
		return tables.ErrTableAltered
	}
	return err
}

func columnComments(table string, columns []tables.NewColumn) (script []string) {
	for _, c := range columns {
		script = append(script, commentSQL("column "+table+"."+tables.Quote(c.Name), c.Named))
	}
	return script
}

// commentSQL records a name that was truncated, so that another with the same start is refused.
func commentSQL(object string, name change.Named) string {
	if name.Full == "" {
		return ""
	}
	return "comment on " + object + " is " + literal(fullNameComment+name.Full)
}

func literal(text string) string { return "E" + tables.Literal(text) }
