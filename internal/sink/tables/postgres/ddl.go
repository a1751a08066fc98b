package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
)

// maxTableColumns is PostgreSQL's limit.
const maxTableColumns = 1600

var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// missingColumns lists what an event, and soft deletes, would add to the columns that exist.
func (w *Writer) missingColumns(e *change.Event, existing []change.Named) ([]change.NewColumn, error) {
	missing, err := w.conf.Missing(naming, e, existing)
	if err != nil {
		return nil, err
	}
	for _, c := range missing {
		if slices.Contains(systemColumns, c.Name) {
			return nil, failure.Badf("column %s has the name of a system column: rename the field, or make the column yourself as %s",
				c.From, quote(strings.ToUpper(c.Name)))
		}
	}
	if len(existing)+len(missing) > maxTableColumns {
		return nil, failure.Badf("the table would have more than PostgreSQL's %d columns", maxTableColumns)
	}
	return missing, nil
}

func definition(c change.NewColumn) string {
	if c.Mark {
		return quote(c.Name) + " boolean not null default false"
	}
	return quote(c.Name) + " " + columnType(c.Type)
}

func (w *Writer) createTable(ctx context.Context, e *change.Event, at place) error {
	name, err := naming.New(e.Table)
	if err != nil {
		return failure.Badf("table %w", err)
	}
	columns, err := w.missingColumns(e, nil)
	if err != nil {
		return err
	}

	primary, err := change.PrimaryKey(e, w.conf.KeyColumns, columns)
	if err != nil {
		return failure.Bad(err)
	}
	for i, name := range primary {
		primary[i] = quote(name)
	}
	var definitions, script []string
	for _, c := range columns {
		definitions = append(definitions, definition(c))
	}
	schema, target := quote(at.schema.Name), quote(at.schema.Name, name.Name)
	if !at.schemaExists { // even IF NOT EXISTS needs the right to create one
		script = append(script, "create schema if not exists "+schema, note("schema "+schema, at.schema))
	}
	// Plain CREATE: if another process is first, we look again at what it made.
	script = append(script,
		fmt.Sprintf("create table %s (%s, primary key (%s))", target, strings.Join(definitions, ", "), strings.Join(primary, ", ")),
		note("table "+target, name))
	if done, err := w.define(ctx, append(script, notes(target, columns)...)); !done {
		return err
	}
	w.log.Infof("Created table %s.%s (%s)", at.schema.Name, name.Name, strings.Join(definitions, ", "))
	return nil
}

func (w *Writer) addColumns(ctx context.Context, t *table, columns []change.NewColumn) error {
	var clauses []string
	for _, c := range columns {
		clauses = append(clauses, "add column "+definition(c))
	}
	w.catalog.forget(t)
	if done, err := w.define(ctx, append([]string{"alter table " + t.sql + " " + strings.Join(clauses, ", ")}, notes(t.sql, columns)...)); !done {
		return err
	}
	w.log.Infof("Altered table %s: %s", t.label, strings.Join(clauses, ", "))
	return nil
}

// define runs DDL as one transaction that the server finishes without us, so a
// process that freezes can't keep its locks. Losing a race is no error.
func (w *Writer) define(ctx context.Context, script []string) (done bool, err error) {
	const ddlLock = 0x666f7a // "foz"
	_, err = w.conn.PgConn().Exec(ctx, fmt.Sprintf("%s; select pg_advisory_xact_lock(%d); %s",
		setLockTimeout, ddlLock, strings.Join(script, "; "))).ReadAll()
	if code := sqlState(err); code == duplicateTable || code == duplicateColumn {
		return false, nil
	}
	return err == nil, err
}

func notes(table string, columns []change.NewColumn) (script []string) {
	for _, c := range columns {
		script = append(script, note("column "+table+"."+quote(c.Name), c.Named))
	}
	return script
}

// note keeps a name that was cut, so that another with the same start is refused.
func note(object string, name change.Named) string {
	if name.Full == "" {
		return ""
	}
	return "comment on " + object + " is " + literal(fullNameNote+name.Full)
}

func quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`)

func literal(text string) string { return "E'" + literalEscapes.Replace(text) + "'" }
