package snowflake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

const (
	// maxName is in characters. A longer name is refused, so none is ever cut.
	maxName = 255
	// maxKnown bounds the cache of names that come from events.
	maxKnown = 10_000
	// trustedFor is how long a description serves later batches. Each checks it before COMMIT.
	trustedFor = time.Hour
)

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
	// sql is the quoted name, label the plain one. Both are "" if it doesn't exist.
	sql, label string
	// schema is "" if that doesn't exist either.
	schema string
	readAt time.Time
	// outdated is set once there is a later one.
	outdated bool
	tables.Shape[*column]
	layouts change.Layouts[*layout]
}

type column struct {
	index int
	// sql is the quoted name, label the name and type for errors.
	sql, label string
	typ        sqlType
	notNull    bool
	unique     bool
	// fallback is the SQL of its default, or "null".
	fallback string
	// identity is set when only an INSERT that leaves it out gives the default.
	identity bool
	computed bool
	// masked is set when the column has a masking policy of its own. One that comes with a tag doesn't show.
	masked bool
}

// required reports whether a new row needs a value for the column.
func (c *column) required() bool {
	return c.notNull && c.fallback == "null" && !c.identity && !c.computed
}

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// search finds a name among the schemas or tables that exist, or gives "".
func (w *Writer) search(ctx context.Context, kind, name, within string) (string, error) {
	if len([]rune(name)) > maxName {
		return "", failure.Badf("the name %.70q is longer than %d characters", name, maxName)
	}
	// LIKE ignores case, and may match too much. TERSE would not tell a table's kind.
	found, err := w.session.Query(ctx, fmt.Sprintf("show %s like '%s' in %s", kind, notPlain.ReplaceAllString(name, "%"), within))
	if err != nil {
		return "", err
	}
	names := make([]change.Named, len(found))
	for i, r := range found {
		names[i].Name = r["name"]
	}
	i, err := naming.Match(name, names)
	if i < 0 {
		return "", failure.Bad(err)
	}
	if found[i]["kind"] == "TRANSIENT" && !w.conf.AllowTransient {
		return "", fmt.Errorf("%s is a transient table, which Snowflake can't restore after a failure: use a permanent one, or set allow_transient: true", names[i].Name)
	}
	return names[i].Name, nil
}

func (w *Writer) findSchema(ctx context.Context, name string) (string, error) {
	return w.search(ctx, "schemas", name, "database")
}

// find gives a table as it was no earlier than since.
func (w *Writer) find(ctx context.Context, name tables.Name, since time.Time) (t *table, err error) {
	old := w.known[name]
	if old != nil && !old.readAt.Before(since) {
		return old, nil
	}
	if old != nil && old.sql != "" {
		t = &table{sql: old.sql, label: old.label, schema: old.schema}
	} else if t, err = w.locate(ctx, name); err != nil {
		return nil, err
	}
	if t.readAt = time.Now(); t.sql != "" {
		if err := w.describe(ctx, t); err != nil {
			return nil, err
		}
	}
	for spelling, other := range w.known {
		if t.sql != "" && other.sql == t.sql {
			other.outdated, w.known[spelling] = true, t
		}
	}
	if len(w.known) >= maxKnown {
		clear(w.known)
	}
	w.known[name] = t
	return t, nil
}

func (w *Writer) locate(ctx context.Context, name tables.Name) (t *table, err error) {
	t = &table{}
	if t.schema, err = w.findSchema(ctx, cmp.Or(name.Schema, defaultSchema)); err != nil || t.schema == "" {
		return t, err
	}
	found, err := w.search(ctx, "tables", name.Table, "schema "+quote(t.schema))
	if found != "" {
		t.sql, t.label = quote(t.schema, found), t.schema+"."+found
	}
	return t, err
}

func (w *Writer) describe(ctx context.Context, t *table) error {
	found, err := w.session.Query(ctx, "describe table "+t.sql)
	if err != nil {
		return err
	} else if len(found) == 0 {
		return errors.New("it has no columns")
	}
	t.Naming = columnNaming
	for i, r := range found {
		c := &column{
			index: i, sql: quote(r["name"]), label: r["name"] + " (" + r["type"] + ")", typ: parseType(r["type"]),
			notNull: r["null?"] == "N", unique: r["unique key"] == "Y", computed: r["kind"] != "COLUMN",
			fallback: "null", identity: strings.HasPrefix(r["default"], "IDENTITY "), masked: r["policy name"] != "",
		}
		if r["default"] != "" && !c.identity {
			// Without the cast, a CASE would give the other values the default's type.
			typ, _, _ := strings.Cut(r["type"], " COLLATE ")
			c.fallback = "(" + r["default"] + ")::" + typ
		}
		if r["primary key"] == "Y" {
			t.Primary = append(t.Primary, i)
		}
		t.Names, t.Columns = append(t.Names, change.Named{Name: r["name"]}), append(t.Columns, c)
	}
	return nil
}
