package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/change"
	"github.com/foz-stream/foz/internal/failure"
)

// maxTableColumns is PostgreSQL's limit.
const maxTableColumns = 1600

var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// newColumn is a column that an event needs and its table lacks.
type newColumn struct {
	change.Named
	from       string // as the event spells it
	definition string
}

// missingColumns lists what an event would add to the columns that exist: those
// of its types header first, in their order.
func (w *Writer) missingColumns(e *change.Event, existing []change.Named) ([]newColumn, error) {
	var fields []change.Field
	if e.Types != nil {
		for _, c := range e.Types.Columns {
			fields = append(fields, change.Field{Name: c.Name})
		}
	}
	var missing []newColumn
	// One list may not name a column twice; two lists may spell it differently.
	for _, list := range [][]change.Field{fields, keyOnly(e), e.Row} {
		listed := map[string]string{}
		for _, f := range list {
			if i, err := naming.Match(f.Name, existing); err != nil {
				return nil, failure.Badf("column %w", err)
			} else if i >= 0 {
				continue
			}
			name, err := naming.New(f.Name)
			if err != nil {
				return nil, failure.Badf("column %w", err)
			}
			i := slices.IndexFunc(missing, func(c newColumn) bool { return c.Name == name.Name })
			if other, twice := listed[name.Name]; i >= 0 && (twice || missing[i].Full != name.Full) {
				return nil, failure.Badf("the names %.200q and %.200q would be one column", cmp.Or(other, missing[i].from), f.Name)
			}
			listed[name.Name] = f.Name
			if i < 0 {
				i, missing = len(missing), append(missing, newColumn{Named: name, from: f.Name})
			}
			if t, ok := change.TypeFor(f.Name, f.Value, e.Types); ok && missing[i].definition == "" {
				missing[i].definition = columnType(t)
			}
		}
	}
	// A column that is only null so far waits for a value to show its type.
	missing = slices.DeleteFunc(missing, func(c newColumn) bool { return c.definition == "" })
	for _, c := range missing {
		if slices.Contains(systemColumns, c.Name) {
			return nil, failure.Badf("column %s has the name of a system column: rename the field, or make the column yourself as %s",
				c.from, quote(strings.ToUpper(c.Name)))
		}
	}

	if i, _ := naming.Match(w.conf.DeletedColumn, existing); i < 0 && w.conf.DeletedColumn != "" {
		name, err := naming.New(w.conf.DeletedColumn)
		if err != nil {
			return nil, err
		}
		missing = append(missing, newColumn{Named: name, from: name.Name, definition: "boolean not null default false"})
	}
	if len(existing)+len(missing) > maxTableColumns {
		return nil, failure.Badf("the table would have more than PostgreSQL's %d columns", maxTableColumns)
	}
	return missing, nil
}

// keyOnly lists the key's fields that the row lacks, so that the row sets the order.
func keyOnly(e *change.Event) []change.Field {
	return slices.DeleteFunc(slices.Clone(e.Key), func(k change.Field) bool {
		return slices.ContainsFunc(e.Row, func(f change.Field) bool { return f.Name == k.Name })
	})
}

func (w *Writer) createTable(ctx context.Context, e *change.Event, at place) error {
	key := w.conf.KeyColumns
	if len(e.Key) > 0 {
		key = fieldNames(e.Key)
	}
	if len(key) == 0 {
		return failure.Bad(errors.New("it can't be created without a key: give the message one, or set key_columns"))
	}
	name, err := naming.New(e.Table)
	if err != nil {
		return failure.Badf("table %w", err)
	}
	columns, err := w.missingColumns(e, nil)
	if err != nil {
		return err
	}

	var definitions, primary, script []string
	for _, c := range columns {
		definitions = append(definitions, quote(c.Name)+" "+c.definition)
	}
	for _, k := range key {
		i := slices.IndexFunc(columns, func(c newColumn) bool { return strings.EqualFold(c.from, k) })
		if i < 0 {
			return failure.Badf("key column %.70q is missing or null", k)
		} else if slices.Contains(primary, quote(columns[i].Name)) {
			return failure.Badf("the key has column %.70q twice", k)
		}
		primary = append(primary, quote(columns[i].Name))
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

func (w *Writer) addColumns(ctx context.Context, t *table, columns []newColumn) error {
	var clauses []string
	for _, c := range columns {
		clauses = append(clauses, "add column "+quote(c.Name)+" "+c.definition)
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

func notes(table string, columns []newColumn) (script []string) {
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

func fieldNames(fields []change.Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}
