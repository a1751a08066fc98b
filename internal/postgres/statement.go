package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/change"
)

// statement is SQL with the types and formats of its parameters.
type statement struct {
	sql     string
	oids    []uint32
	formats []int16
}

// statement applies one row, with its cells as parameters.
func (r row) statement() *statement {
	l := r.layout
	if l.one != nil {
		return l.one
	}
	l.one = &statement{}
	values := make([]string, len(l.columns))
	for i, c := range l.columns {
		values[i] = fmt.Sprintf("$%d", i+1)
		l.one.oids, l.one.formats = append(l.one.oids, c.typ.oid), append(l.one.formats, c.format())
	}
	switch r.op {
	case change.Truncate:
		l.one.sql = l.truncateSQL()
	case change.Delete:
		l.one.sql = l.deleteSQL(values, "")
	default:
		l.one.sql = l.upsertSQL(values, "")
	}
	return l.one
}

func (l *layout) truncateSQL() string {
	switch {
	case l.deleted != nil:
		return fmt.Sprintf("update %s set %[2]s = true where %[2]s is not true", l.table.sql, l.deleted.sql)
	case l.table.referenced:
		return "delete from " + l.table.sql
	}
	return "truncate " + l.table.sql
}

// The functions below take an expression for each of the layout's columns, and
// the relation that those read from, or "" if they are parameters.

func (l *layout) matchSQL(values []string) string {
	terms := make([]string, len(l.key))
	for i, k := range l.key {
		terms[i] = fmt.Sprintf("t.%s = %s", k.sql, values[i])
	}
	return strings.Join(terms, " and ")
}

func clause(keyword, relation string) string {
	if relation == "" {
		return ""
	}
	return " " + keyword + " " + relation
}

func (l *layout) deleteSQL(values []string, from string) string {
	if l.deleted != nil {
		return fmt.Sprintf("update %s t set %[2]s = true%s where %s and t.%[2]s is not true", l.table.sql, l.deleted.sql, clause("from", from), l.matchSQL(values))
	}
	return fmt.Sprintf("delete from %s t%s where %s", l.table.sql, clause("using", from), l.matchSQL(values))
}

func (l *layout) insertSQL(values []string, from string) string {
	names := make([]string, len(l.columns))
	for i, c := range l.columns {
		names[i] = c.sql
	}
	if l.deleted != nil {
		names, values = append(names, l.deleted.sql), append(slices.Clip(values), "false")
	}
	return fmt.Sprintf("insert into %s (%s) overriding system value select %s%s",
		l.table.sql, strings.Join(names, ", "), strings.Join(values, ", "), clause("from", from))
}

// upsertSQL updates a row that exists and inserts one that doesn't. ON CONFLICT
// won't do: it tries the insert first, which fails a partial row on NOT NULL and
// fires insert triggers for updates.
func (l *layout) upsertSQL(values []string, from string) string {
	var set, guards []string
	for i, c := range l.columns {
		switch {
		case c.always && i >= len(l.key):
			// No UPDATE may set it, so a different value must fail, by a cast.
			guards = append(guards, fmt.Sprintf("(case when t.%s <> %s then %s || t.%[1]s end)::int",
				c.sql, values[i], literal("an identity column that is generated always can't change from ")))
		case i >= len(l.key) || !c.exact: // an equal key may be spelled anew
			set = append(set, c.sql+" = "+values[i])
		}
	}

	match := l.matchSQL(values)
	var steps []string
	update := func(set []string, only string) {
		if len(set) > 0 {
			steps = append(steps, fmt.Sprintf("u%d as (update %s t set %s%s where %s%s%s)", len(steps), l.table.sql,
				strings.Join(set, ", "), clause("from", from), match, only, clause("returning", strings.Join(guards, ", "))))
		}
	}
	if l.deleted == nil {
		update(set, "")
	} else {
		update(set, " and t."+l.deleted.sql+" is not true")
		update(slices.Concat(set, l.revival()), " and t."+l.deleted.sql)
	}
	insert := fmt.Sprintf("%s where not exists (select from %s t where %s)", l.insertSQL(values, from), l.table.sql, match)
	return strings.TrimSpace(clause("with", strings.Join(steps, ", ")) + " " + insert)
}

// revival makes a row that was deleted softly a new one, as it would be otherwise.
func (l *layout) revival() []string {
	set := []string{l.deleted.sql + " = false"}
	for _, c := range l.table.columns {
		if c != l.deleted && !c.generated && !slices.Contains(l.columns, c) {
			set = append(set, c.sql+" = default")
		}
	}
	return set
}
