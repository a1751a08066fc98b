package snowflake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// A name that is too long is refused, so none is ever truncated.
var naming = change.Naming{Fold: strings.ToUpper, MaxBytes: 1 << 30}

// reservedColumns can't name a column in upper case, even in quotes. In lower case they can.
var reservedColumns = []string{"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER", "LOCALTIME", "LOCALTIMESTAMP"}

var columnNaming = change.Naming{MaxBytes: naming.MaxBytes, Fold: func(name string) string {
	if name = naming.Fold(name); slices.Contains(reservedColumns, name) {
		return strings.ToLower(name)
	}
	return name
}}

// table is a description of a target table.
type table struct {
	tables.Table
	dialect *dialect
	columns []*column
}

type column struct {
	tables.Column
	// sql is the quoted name.
	sql    string
	typ    sqlType
	unique bool
	// defaultSQL is "null" if it has no default.
	defaultSQL string
	// identity is set when only an INSERT that leaves it out gives the default.
	identity bool
	// masked is set when the column has a masking policy of its own. One that comes with a tag doesn't show.
	masked bool
}

// required reports whether a new row needs a value for the column.
func (c *column) required() bool {
	return c.NotNull && c.defaultSQL == "null" && !c.identity && !c.Generated
}

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// search finds a name among the schemas or tables that exist, or else gives the one that it would be created with.
func (d *dialect) search(ctx context.Context, kind, name, within string) (_ change.Named, exists bool, err error) {
	// LIKE ignores case, and may match too much. TERSE would not tell a table's kind.
	found, err := d.session.Query(ctx, fmt.Sprintf("show %s like '%s' in %s", kind, notPlain.ReplaceAllString(name, "%"), within))
	if err != nil {
		return change.Named{}, false, err
	}
	names := make([]change.Named, len(found))
	for i, r := range found {
		names[i].Name = r["name"]
	}
	resolved, i, err := naming.Resolve(name, names)
	if i >= 0 && found[i]["kind"] == "TRANSIENT" && !d.conf.AllowTransient {
		return resolved, false, fmt.Errorf("%s is a transient table, which Snowflake can't restore after a failure: use a permanent one, or set allow_transient: true", resolved.Name)
	}
	return resolved, i >= 0, failure.Bad(err)
}

// resolve finds a table's schema and name. It wakes no warehouse.
func (d *dialect) resolve(ctx context.Context, name tables.Name) (t tables.Table, err error) {
	if t.Schema, t.SchemaExists, err = d.search(ctx, "schemas", cmp.Or(name.Schema, defaultSchema), "database"); !t.SchemaExists {
		return t, err
	}
	t.Reserved = t.Schema.Name == "INFORMATION_SCHEMA" ||
		t.Schema.Name == d.workSchema && (strings.EqualFold(name.Table, loadTable) || strings.EqualFold(name.Table, d.conf.Positions.Table))
	found, exists, err := d.search(ctx, "tables", name.Table, "schema "+tables.Quote(t.Schema.Name))
	if exists {
		t.SQL, t.Label = tables.Quote(t.Schema.Name, found.Name), t.Schema.Name+"."+found.Name
		t.ID.SQL = t.SQL
	}
	return t, err
}

// Describe takes one statement for a table that is known.
func (d *dialect) Describe(ctx context.Context, name tables.Name, known tables.Target[row]) (tables.Target[row], error) {
	if known != nil {
		return d.describe(ctx, known.Description())
	}
	t, err := d.resolve(ctx, name)
	if err != nil || !t.Exists() {
		return &table{Table: t}, err
	}
	return d.describe(ctx, &t)
}

// describe reads the columns of a table that has been resolved.
func (d *dialect) describe(ctx context.Context, resolved *tables.Table) (*table, error) {
	found, err := d.session.Query(ctx, "describe table "+resolved.SQL)
	if err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, errors.New("it has no columns")
	}
	t := &table{Table: *resolved, dialect: d}
	t.Columns, t.Primary = nil, nil
	var version []byte
	for i, r := range found {
		c := newColumn(r["name"], r["type"])
		c.NotNull, c.unique, c.Generated = r["null?"] == "N", r["unique key"] == "Y", r["kind"] != "COLUMN"
		c.identity, c.masked = strings.HasPrefix(r["default"], "IDENTITY "), r["policy name"] != ""
		if r["default"] != "" && !c.identity {
			// Without the cast, a CASE would give the other values the default's type.
			typ, _, _ := strings.Cut(r["type"], " COLLATE ")
			c.defaultSQL = "(" + r["default"] + ")::" + typ
		}
		if r["primary key"] == "Y" {
			t.Primary = append(t.Primary, i)
		}
		t.Columns, t.columns, version = append(t.Columns, c.Column), append(t.columns, c), fmt.Appendln(version, *c)
	}
	t.RowKey, t.Version = t.Primary, string(fmt.Append(version, t.Primary))
	return t, nil
}

func newColumn(name, sqlType string) *column {
	c := &column{sql: tables.Quote(name), typ: parseType(sqlType), defaultSQL: "null"}
	c.Name, c.Label, c.Family, c.Type = name, name+" ("+sqlType+")", c.typ.Family, c.typ.Type
	return c
}

func (d *dialect) Locate(ctx context.Context, ids map[tables.Name]tables.TableID) error {
	for name := range ids {
		t, err := d.resolve(ctx, name)
		if err != nil {
			return err
		}
		ids[name] = t.ID
	}
	return nil
}

func (d *dialect) HasRows(ctx context.Context, name tables.Name) (bool, error) {
	t, err := d.resolve(ctx, name)
	if err != nil || !t.Exists() {
		return false, err
	}
	found, err := d.session.Query(ctx, "select 1 as one from "+t.SQL+" limit 1")
	return len(found) > 0, err
}
