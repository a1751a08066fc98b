package postgres

import (
	"context"
	"fmt"
	"strings"
)

// A BEFORE trigger that returns NULL, or a rule that does nothing instead, skips
// a write with no error. So a statement on such a table counts the rows that it wrote.

const skipRemedy = "change or disable it, or set allow_skipped_writes: true"

// skippers is what may skip a write to a table. It is zero if that is allowed.
type skippers struct {
	// triggers and rules are their names, or "".
	triggers, rules string
	// deleteRule is set when DELETE has any rule, and so can't be counted.
	deleteRule bool
	// inherited is set when a trigger may move a new row to a child, where the statement can't see it.
	inherited bool
}

// $2 is whether the role is replica. The bits of tgtype are ROW and BEFORE.
const skippersSQL = `
with recursive part (oid) as (select $1::oid union select inhrelid from pg_inherits join part on inhparent = part.oid),
  rules as (select oid, rulename from pg_rewrite where ev_class = $1 and ev_type = '4'
    and ev_enabled::text in ('A', case when $2::bool then 'R' else 'O' end))
select (select coalesce(string_agg(distinct quote_ident(tgname), ' or '), '') from pg_trigger
    where tgrelid in (select oid from part) and tgtype & 3 = 3 and tgenabled::text in ('A', case when $2::bool then 'R' else 'O' end)),
  (select coalesce(string_agg(quote_ident(rulename), ' or '), '') from rules where pg_get_ruledef(oid) like '%DO INSTEAD NOTHING;'),
  exists (select from rules),
  (select relkind = 'r' from pg_class where oid = $1) and (select count(*) > 1 from part)`

func (d *dialect) loadSkippers(ctx context.Context, t *table) error {
	if !t.triggers || d.conf.AllowSkips {
		return nil
	}
	s := &t.skippers
	return d.conn.QueryRow(ctx, skippersSQL, t.oid, d.conf.ReplicaRole).Scan(&s.triggers, &s.rules, &s.deleteRule, &s.inherited)
}

// runsTruncate and runsDelete say which command the layout's rows are applied with.
func (l *layout) runsTruncate() bool { return l.Truncate && l.softDelete == nil && !l.table.referenced }
func (l *layout) runsDelete() bool   { return !l.Upsert && l.softDelete == nil && !l.runsTruncate() }

func (l *layout) checkRules() error {
	if rules := l.table.skippers.rules; rules != "" && l.runsDelete() {
		return fmt.Errorf("rule %s skips deletes: %s", rules, skipRemedy)
	}
	return nil
}

// countsWrites reports whether a trigger could skip one of the layout's rows.
func (l *layout) countsWrites() bool {
	s := l.table.skippers
	return s.triggers != "" && !l.Keyless && !l.runsTruncate() && (!s.deleteRule || !l.runsDelete())
}

// skipCase fails if the named steps wrote fewer rows than the event calls for.
// To skip an update that changes nothing is harmless, and usual.
func (l *layout) skipCase(values, steps []string) string {
	var counts []string
	for _, name := range steps {
		counts = append(counts, "(select count(*) from "+name+")")
	}
	written := strings.Join(counts, " + ")
	rows := "from " + l.table.SQL + " t where true"
	if !l.Truncate {
		rows += " and " + l.matchSQL("t", values, "")
	}
	stored := rows
	if l.softDelete != nil {
		rows += " and t." + l.softDelete.sql + " is not true"
	}
	skipped := written + " < (select count(*) " + rows + ")"
	if l.Upsert {
		for i, c := range l.columns[len(l.key):] { // as text, since not all types have an equality
			rows += fmt.Sprintf(" and t.%s::text is not distinct from %s::%s::text", c.sql, values[len(l.key)+i], c.declared)
		}
		if skipped = written + " = 0 and not exists (select " + rows + ")"; l.table.skippers.inherited {
			skipped += " and exists (select " + stored + ")"
		}
	}
	return failWhen(skipped, "trigger "+l.table.skippers.triggers+" skipped the write: "+skipRemedy)
}
