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
func (p *part) source(loaded string, others ...int) string {
	list := []string{"flags"}
	for i, c := range p.columns {
		if i < p.keys || slices.Contains(others, i) {
			list = append(list, fmt.Sprintf("%s as c%d", c.typ.from(cellText(i)), i))
		}
	}
	return "(select " + strings.Join(list, ", ") + " from " + loaded + ") as s"
}

func (p *part) sameKey() string {
	var terms []string
	for i, c := range p.columns[:p.keys] {
		terms = append(terms, fmt.Sprintf("t.%s = s.c%d", c.sql, i))
	}
	return strings.Join(terms, " and ")
}

func (p *part) marked() string { return "coalesce(t." + p.deleted.sql + ", false)" }

// truncateSQL comes before the MERGE. A soft one leaves the MERGE its rows as
// they were: what an upsert before the truncate keeps depends on their mark.
func (p *part) truncateSQL(loaded string) string {
	if p.deleted == nil {
		return "delete from " + p.table.sql // unlike TRUNCATE, it needs no right of its own
	}
	sql := "update " + p.table.sql + " as t set " + p.deleted.sql + " = true where not " + p.marked()
	if p.lines > 0 {
		sql += " and not exists (select 1 from " + p.source(loaded) + " where " + p.sameKey() + ")"
	}
	return sql
}

func (p *part) mergeInto(loaded string, columns []int) string {
	return "merge into " + p.table.sql + " as t using " + p.source(loaded, columns...) + " on " + p.sameKey()
}

// mergeSQL gives the part's statements. The last changes each upsert's row. Any
// before it update the stored rows' columns that would need too many clauses there.
func (p *part) mergeSQL(loaded string) (statements []string) {
	var all, always, sometimes, identities []int
	for i := p.keys; i < len(p.columns); i++ {
		all = append(all, i)
		if have, lack := p.shapes.have(i); have && lack {
			if sometimes = append(sometimes, i); p.columns[i].identity {
				identities = append(identities, i)
			}
		} else if have {
			always = append(always, i)
		}
	}
	groups := p.shapes.split(sometimes, p.keys+len(always))
	for _, g := range groups[1:] {
		sql := p.mergeInto(loaded, g.columns)
		for _, shape := range g.shapes {
			if set := p.assign(g.columns, shape); len(set) > 0 {
				sql += "\nwhen matched and " + like(g.columns, shape) + " then update set " + strings.Join(set, ", ")
			}
		}
		statements = append(statements, sql)
	}

	sql := p.mergeInto(loaded, all) + "\nwhen matched and " + flagIs(actionFlag, remove)
	if p.deleted == nil {
		sql += " then delete"
	} else {
		sql += " then update set " + p.deleted.sql + " = true"
	}
	newRows := p.shapes.distinct(identities)
	if p.anyFresh || p.deleted != nil {
		for _, shape := range newRows {
			sql += "\n" + p.replaceClause(like(identities, shape), shape)
		}
	}
	for _, shape := range groups[0].shapes {
		sql += "\n" + p.update(like(groups[0].columns, shape), p.assign(slices.Concat(always, groups[0].columns), shape))
	}
	for _, shape := range newRows {
		sql += "\n" + p.insertClause(like(identities, shape), shape)
	}
	return append(statements, sql)
}

// like is true of the upserts that have and lack these columns as shape does.
func like(columns []int, shape string) string {
	when := "not " + flagIs(actionFlag, remove) // a delete of an unknown key inserts nothing
	for _, i := range columns {
		if when += " and "; shape[i] != absent {
			when += "not "
		}
		when += flagIs(firstColumnFlag+i, absent)
	}
	return when
}

// assign sets those of the columns that shape has.
func (p *part) assign(columns []int, shape string) (set []string) {
	for _, i := range columns {
		if shape[i] != absent {
			set = append(set, fmt.Sprintf("%s = s.c%d", p.columns[i].sql, i))
		}
	}
	return set
}

// either is column i's loaded value where a row has one from the start.
func (p *part) either(i int, otherwise string) string {
	return fmt.Sprintf("case when %s then s.c%d else %s end", flagIs(firstColumnFlag+i, present), i, otherwise)
}

func (p *part) update(when string, set []string) string {
	for i, c := range p.columns[:p.keys] { // equal values can differ, as in their UTC offset
		set = append(set, fmt.Sprintf("%s = s.c%d", c.sql, i))
	}
	if p.deleted != nil {
		set = append(set, p.deleted.sql+" = ("+flagIs(actionFlag, upsertSoft)+")")
	}
	return "when matched and " + when + " then update set " + strings.Join(set, ", ")
}

// replaceClause is for a row that was deleted before its upserts: it keeps nothing of the stored one.
func (p *part) replaceClause(when, shape string) string {
	fresh := flagIs(freshFlag, present)
	if p.deleted != nil {
		fresh = "(" + fresh + " or " + p.marked() + ")"
	}
	var set []string
	for _, c := range p.table.Columns {
		switch i := slices.IndexFunc(p.columns, func(other *column) bool { return other.sql == c.sql }); {
		case c.computed, p.deleted != nil && c.sql == p.deleted.sql, c.identity && (i < 0 || shape[i] == absent), i >= 0 && i < p.keys:
		case i < 0:
			set = append(set, c.sql+" = "+c.fallback)
		default:
			set = append(set, c.sql+" = "+p.either(i, c.fallback))
		}
	}
	return p.update(fresh+" and "+when, set)
}

func (p *part) insertClause(when, shape string) string {
	var names, values []string
	for i, c := range p.columns {
		value := fmt.Sprint("s.c", i)
		switch {
		case i < p.keys:
		case c.identity:
			if shape[i] == absent {
				continue
			}
		case c.fallback != "null" || c.notNull:
			value = p.either(i, c.fallback)
		}
		names, values = append(names, c.sql), append(values, value)
	}
	if p.deleted != nil {
		names, values = append(names, p.deleted.sql), append(values, flagIs(actionFlag, upsertSoft))
	}
	return "when not matched and " + when + " then insert (" + strings.Join(names, ", ") + ") values (" + strings.Join(values, ", ") + ")"
}
