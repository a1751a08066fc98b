package snowflake

import (
	"fmt"
	"slices"
	"strings"
)

// These statements call the target t and the loaded rows s. Those have flags,
// and columns c0, c1… in the order of their part's.
//
// None stores a value that it read from t, as that may be a mask: DESCRIBE doesn't show
// a policy that comes with a tag. To keep what a row lacks, its clause leaves the column out.

func flagIs(at int, value byte) string {
	return fmt.Sprintf("substr(s.flags, %d, 1) = '%c'", at+1, value)
}

// source has the loaded rows' keys and these other columns, with their types.
func (p *tableBatch) source(loaded string, others ...int) string {
	list := []string{"flags"}
	for i, c := range p.columns {
		if i < p.keys || slices.Contains(others, i) {
			list = append(list, fmt.Sprintf("%s as c%d", c.typ.from(cellText(i)), i))
		}
	}
	return "(select " + strings.Join(list, ", ") + " from " + loaded + ") as s"
}

func (p *tableBatch) sameKey() string {
	var terms []string
	for i, c := range p.columns[:p.keys] {
		terms = append(terms, fmt.Sprintf("t.%s = s.c%d", c.sql, i))
	}
	return strings.Join(terms, " and ")
}

func (p *tableBatch) isDeleted() string { return "coalesce(t." + p.softDelete.sql + ", false)" }

// truncateSQL comes before the MERGE. A soft one leaves the MERGE its rows as
// they were: what an upsert before the truncate keeps depends on their soft-delete column.
func (p *tableBatch) truncateSQL(loaded string) string {
	if p.softDelete == nil {
		return "delete from " + p.table.SQL // unlike TRUNCATE, it needs no right of its own
	}
	sql := "update " + p.table.SQL + " as t set " + p.softDelete.sql + " = true where not " + p.isDeleted()
	if p.lines > 0 {
		sql += " and not exists (select 1 from " + p.source(loaded) + " where " + p.sameKey() + ")"
	}
	return sql
}

func (p *tableBatch) mergeInto(loaded string, columns []int) string {
	return "merge into " + p.table.SQL + " as t using " + p.source(loaded, columns...) + " on " + p.sameKey()
}

// mergeSQL gives the part's statements. The last changes each upsert's row. Any
// before it update the stored rows' columns that would need too many clauses there.
func (p *tableBatch) mergeSQL(loaded string) (statements []string) {
	var all, always, sometimes, identities []int
	for i := p.keys; i < len(p.columns); i++ {
		all = append(all, i)
		if have, lack := p.presence.have(i); have && lack {
			if sometimes = append(sometimes, i); p.columns[i].identity {
				identities = append(identities, i)
			}
		} else if have {
			always = append(always, i)
		}
	}
	groups := p.presence.split(sometimes, p.keys+len(always))
	for _, g := range groups[1:] {
		sql := p.mergeInto(loaded, g.columns)
		for _, pattern := range g.patterns {
			if set := p.assign(g.columns, pattern); len(set) > 0 {
				sql += "\nwhen matched and " + matchesPattern(g.columns, pattern) + " then update set " + strings.Join(set, ", ")
			}
		}
		statements = append(statements, sql)
	}

	sql := p.mergeInto(loaded, all) + "\nwhen matched and " + flagIs(actionFlag, remove)
	if p.softDelete == nil {
		sql += " then delete"
	} else {
		sql += " then update set " + p.softDelete.sql + " = true"
	}
	newRows := p.presence.distinct(identities)
	if p.anyFresh || p.softDelete != nil {
		for _, pattern := range newRows {
			sql += "\n" + p.replaceClause(matchesPattern(identities, pattern), pattern)
		}
	}
	for _, pattern := range groups[0].patterns {
		sql += "\n" + p.update(matchesPattern(groups[0].columns, pattern), p.assign(slices.Concat(always, groups[0].columns), pattern))
	}
	for _, pattern := range newRows {
		sql += "\n" + p.insertClause(matchesPattern(identities, pattern), pattern)
	}
	return append(statements, sql)
}

// matchesPattern is true of the upserts that have and lack these columns as pattern does.
func matchesPattern(columns []int, pattern string) string {
	when := "not " + flagIs(actionFlag, remove) // a delete of an unknown key inserts nothing
	for _, i := range columns {
		if when += " and "; pattern[i] != absent {
			when += "not "
		}
		when += flagIs(firstColumnFlag+i, absent)
	}
	return when
}

// assign sets those of the columns that pattern has.
func (p *tableBatch) assign(columns []int, pattern string) (set []string) {
	for _, i := range columns {
		if pattern[i] != absent {
			set = append(set, fmt.Sprintf("%s = s.c%d", p.columns[i].sql, i))
		}
	}
	return set
}

// valueOr is column i's loaded value where a row has one from the start.
func (p *tableBatch) valueOr(i int, otherwise string) string {
	return fmt.Sprintf("case when %s then s.c%d else %s end", flagIs(firstColumnFlag+i, present), i, otherwise)
}

func (p *tableBatch) update(when string, set []string) string {
	for i, c := range p.columns[:p.keys] { // equal values can differ, as in their UTC offset
		set = append(set, fmt.Sprintf("%s = s.c%d", c.sql, i))
	}
	if p.softDelete != nil {
		set = append(set, p.softDelete.sql+" = ("+flagIs(actionFlag, upsertSoft)+")")
	}
	return "when matched and " + when + " then update set " + strings.Join(set, ", ")
}

// replaceClause is for a row that was deleted before its upserts: it keeps nothing of the stored one.
func (p *tableBatch) replaceClause(when, pattern string) string {
	fresh := flagIs(freshFlag, present)
	if p.softDelete != nil {
		fresh = "(" + fresh + " or " + p.isDeleted() + ")"
	}
	var set []string
	for _, c := range p.table.columns {
		switch i := slices.Index(p.columns, c); {
		case c.Generated, c == p.softDelete, c.identity && (i < 0 || pattern[i] == absent), i >= 0 && i < p.keys:
		case i < 0:
			set = append(set, c.sql+" = "+c.defaultSQL)
		default:
			set = append(set, c.sql+" = "+p.valueOr(i, c.defaultSQL))
		}
	}
	return p.update(fresh+" and "+when, set)
}

func (p *tableBatch) insertClause(when, pattern string) string {
	var names, values []string
	for i, c := range p.columns {
		value := fmt.Sprint("s.c", i)
		switch {
		case i < p.keys:
		case c.identity:
			if pattern[i] == absent {
				continue
			}
		case c.defaultSQL != "null" || c.NotNull:
			value = p.valueOr(i, c.defaultSQL)
		}
		names, values = append(names, c.sql), append(values, value)
	}
	if p.softDelete != nil {
		names, values = append(names, p.softDelete.sql), append(values, flagIs(actionFlag, upsertSoft))
	}
	return "when not matched and " + when + " then insert (" + strings.Join(names, ", ") + ") values (" + strings.Join(values, ", ") + ")"
}
