package postgres

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// Under row-level security, UPDATE and DELETE skip a row that a policy hides, and
// succeed. So a statement on such a table also tests its rows against the policies.
// Counting rows won't do: a policy hides them from the count too.

// appliesSQL is true of the policies of table c that bind this role.
const appliesSQL = `polrelid = c.oid and polqual is not null
	and exists (select from unnest(polroles) as r where case when r = 0 then true else pg_has_role(r, 'usage') end)`

// rowSecurity is what a table's policies let this role do. It is zero if they don't bind it.
type rowSecurity struct {
	read, update, delete access
	// table is the name by which conditions refer to the table; remedy lifts them all.
	table, remedy string
}

// access is the policies of one command.
type access struct {
	// condition is true of the rows that they let through, and "" if that is all.
	condition string
	// who names them.
	who string
}

type policy struct {
	Name, Command string
	Permissive    bool
	Condition     string
}

func loadRowSecurity(ctx context.Context, conn *pgx.Conn, t *table, name string) (s rowSecurity, err error) {
	var role string
	if err := conn.QueryRow(ctx, "select current_user::text").Scan(&role); err != nil {
		return s, err
	}
	rows, _ := conn.Query(ctx, `select polname::text, polcmd::text, polpermissive, pg_get_expr(polqual, polrelid)
		from pg_class c join pg_policy on `+appliesSQL+` where c.oid = $1 order by polname`, t.oid)
	policies, err := pgx.CollectRows(rows, pgx.RowToStructByPos[policy])
	return rowSecurity{
		read: accessOf(policies, "r", "SELECT"), update: accessOf(policies, "w", "UPDATE"), delete: accessOf(policies, "d", "DELETE"),
		table: tables.Quote(name),
		remedy: fmt.Sprintf("run CREATE POLICY foz ON %s TO %s USING (true) and exempt that role from restrictive policies, or run ALTER ROLE %[2]s BYPASSRLS",
			t.SQL, tables.Quote(role)),
	}, err
}

// accessOf joins policies as the server does: any permissive one, and all restrictive ones.
func accessOf(policies []policy, code, command string) access {
	var anyOf, anyNames, allOf, names []string
	open := false
	for _, p := range policies {
		switch {
		case p.Command != code && p.Command != "*":
		case p.Condition == "true":
			open = open || p.Permissive
		case p.Permissive:
			anyOf, anyNames = append(anyOf, "("+p.Condition+")"), append(anyNames, tables.Quote(p.Name))
		default:
			allOf, names = append(allOf, "("+p.Condition+")"), append(names, tables.Quote(p.Name))
		}
	}
	if !open && len(anyOf) == 0 {
		return access{"false", "the lack of a policy for " + command}
	} else if !open {
		allOf, names = append(allOf, "("+strings.Join(anyOf, " or ")+")"), append(anyNames, names...)
	}
	return access{strings.Join(allOf, " and "), command + " policy " + strings.Join(names, ", ")}
}

// policyCases fail if a policy keeps a write from its rows. values is as for [layout.matchSQL].
func (l *layout) policyCases(values []string) (cases []string) {
	s := l.table.security
	write, verb := s.update, "updated"
	if !l.Upsert && l.softDelete == nil {
		write, verb = s.delete, "deleted"
	}
	if l.runsTruncate() {
		return nil // no policy binds TRUNCATE
	}
	rows := "select from " + l.table.SQL + " where " + cmp.Or(l.matchSQL(s.table, values, ""), "true")
	fail := func(when, why string) { cases = append(cases, failWhen(when, s.explain(why))) }
	if write.condition != "" && (!l.Upsert || l.softDelete != nil || len(l.assignments(values)) > 0) {
		blocked := rows + " and (" + write.condition + ") is not true"
		if !l.Upsert && l.softDelete != nil {
			blocked += " and " + l.softDelete.sql + " is not true"
		}
		fail("exists ("+blocked+")", write.who+" keeps a row from being "+verb)
	}
	switch {
	case s.read.condition == "", l.Upsert: // an insert would meet the hidden row's key
	case l.Truncate:
		fail("true", s.read.who+" may hide rows from a truncate")
	default:
		fail("not exists ("+rows+")", "the row to delete is missing, or "+s.read.who+" hides it")
	}
	return cases
}

func failWhen(condition, cause string) string {
	return "when " + condition + " then " + literal(guardDelimiter+cause+guardDelimiter)
}

// guardSQL is a query that fails in any of the cases. Plain SQL can fail only by a
// cast, and the subquery keeps the planner from trying it.
func guardSQL(cases []string) string {
	return "select (select case " + strings.Join(cases, " ") + " end)::int"
}

func (s rowSecurity) explain(why string) string {
	return "row-level security: " + why + ": " + s.remedy
}

// guardDelimiter surrounds a guard's text in the server's error. No row can hold it by chance.
var guardDelimiter = "<" + preparedPrefix + ">"

// explainPolicy rewrites an error that a guard or the table's policies caused as a missing privilege.
func (t *table) explainPolicy(e *pgconn.PgError) {
	if parts := strings.Split(e.Message, guardDelimiter); len(parts) == 3 {
		e.Code, e.Message = client.InsufficientPrivilege, parts[1]
	}
	s := t.security
	switch {
	case e.Code != client.UniqueViolation || s.read.condition == "" || e.Where != "":
	case t.crossRow: // it may be another unique index
		e.Message += "; or " + s.read.who + " hides the row"
	default:
		e.Code, e.Message = client.InsufficientPrivilege, s.explain("the row exists, and "+s.read.who+" hides it")
	}
}
