package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// table is a captured table. It is identified by its oid, as the WAL has the name that it had at the time.
type table struct {
	oid         uint32
	name        cdc.Name
	sql         string // its name, quoted where need be
	partitioned bool
	// member is its entry in the publication.
	member string
	// parents are the captured tables that its foreign keys reference.
	parents []cdc.Name
}

// only names the table for a FROM clause, without the tables that inherit from it.
func (t *table) only() string {
	if t.partitioned {
		return t.sql
	}
	return "only " + t.sql
}

// relation is what the catalog says of a table or a partition.
type relation struct {
	OID                         uint32
	SQL, Schema                 string
	Kind, Persistence, Identity string
	// Primary and Identifying are the columns of the primary key, and of the replica identity's index.
	Primary, Identifying  []string
	Deferrable, Generated bool
	// Unpublishable is set if its identity has columns that the server won't publish.
	Unpublishable         bool
	Readable, RowSecurity bool
	// Parents are the tables that its foreign keys reference, and Cascading those with an ON UPDATE action.
	Parents, Cascading []uint32
}

// key returns the primary key, or else the replica identity.
func (r relation) key() []string {
	if len(r.Primary) > 0 {
		return r.Primary
	}
	return r.Identifying
}

// unpublishableSQL is about pg_class c. From PostgreSQL 18, such a table's updates fail once it is published.
const unpublishableSQL = `(current_setting('server_version_num')::int >= 180000 and c.relreplident = 'f'
  and exists (select from pg_attribute where attrelid = c.oid and attgenerated <> '' and not attisdropped))`

// relationsSQL returns a table, followed by its leaf partitions.
const relationsSQL = `
with indexed as not materialized (
  select i.*, a.attname::text, a.attgenerated, k.n
  from pg_index i, unnest(i.indkey) with ordinality as k (attnum, n), pg_attribute a
  where a.attrelid = i.indrelid and a.attnum = k.attnum and k.n <= i.indnkeyatts)
select c.oid, format('%I.%I', n.nspname, c.relname), quote_ident(n.nspname), c.relkind::text, c.relpersistence::text, c.relreplident::text,
  array(select attname from indexed where indrelid = c.oid and indisprimary order by n),
  array(select attname from indexed where indrelid = c.oid and indimmediate and indisvalid
    and case c.relreplident when 'd' then indisprimary when 'i' then indisreplident end order by n),
  exists (select from pg_index where indrelid = c.oid and indisprimary and not indimmediate),
  exists (select from indexed where indrelid = c.oid and (indisprimary or indisreplident) and attgenerated <> ''), ` + unpublishableSQL + `,
  has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select'), row_security_active(c.oid),
  array(select confrelid from pg_constraint where conrelid = c.oid and contype = 'f'),
  array(select confrelid from pg_constraint where conrelid = c.oid and contype = 'f' and confupdtype not in ('a', 'r'))
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where c.oid = $1 or c.oid in (select relid from pg_partition_tree($1::oid) where isleaf) order by c.oid <> $1, 2`

func relationsOf(ctx context.Context, conn *pgx.Conn, t *table) ([]relation, error) {
	rows, _ := conn.Query(ctx, relationsSQL, t.oid)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
}

const candidatesSQL = `
select c.oid, n.nspname, c.relname from pg_class c join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'p', 'v', 'm', 'f') and (c.relname = any($1::text[]) or lower(c.relname::text collate "default") in (select lower(unnest($1::text[]))))`

// findTables finds the configured tables, and rejects any that can't be captured safely.
func (s *session) findTables(ctx context.Context, pub publication) error {
	var wanted []string
	for _, name := range s.conf.Tables {
		wanted = append(wanted, name.Table)
	}
	rows, _ := s.admin.Query(ctx, candidatesSQL, wanted)
	candidates, err := pgx.CollectRows(rows, func(r pgx.CollectableRow) (*table, error) {
		t := &table{}
		return t, r.Scan(&t.oid, &t.name.Schema, &t.name.Table)
	})
	if err != nil {
		return fmt.Errorf("looking for the tables: %w", err)
	}
	tables, missing, err := cdc.Match(s.conf.Tables, candidates, func(t *table) cdc.Name { return t.name })
	if err != nil {
		return err
	}
	var problems cdc.Problems
	for _, name := range missing {
		problems.AddIf(true, "table %v does not exist in this database", name)
	}
	parents := map[*table][]uint32{}
	var found []cdc.SourceTable
	for _, t := range tables {
		relations, err := relationsOf(ctx, s.admin, t)
		if err != nil {
			return fmt.Errorf("describing table %v: %w", t.name, err)
		} else if len(relations) == 0 {
			return replaced(t)
		}
		root := relations[0]
		t.sql, t.partitioned, parents[t] = root.SQL, root.Kind == "p", root.Parents
		found = append(found, cdc.SourceTable{Name: t.name, ID: pub.members[t.oid].ID})
		s.checkTable(&problems, root, relations[1:])
		for _, other := range tables {
			if slices.Contains(root.Parents, other.oid) {
				t.parents = append(t.parents, other.name)
			}
			if slices.Contains(root.Cascading, other.oid) {
				s.warnings = append(s.warnings, fmt.Sprintf("A foreign key of %v follows key changes of %v, which are sent as a delete and an insert. "+
					"A replica with that foreign key would lose rows or reject them, unless its output has session_replication_role: replica", t.name, other.name))
			}
		}
		for _, leaf := range relations[1:] {
			problems.AddIf(slices.ContainsFunc(tables, func(other *table) bool { return other.oid == leaf.OID }),
				"%s is a partition of %s: list only one of them in tables", leaf.SQL, root.SQL)
		}
	}
	s.tables = cdc.ParentsFirst(tables, func(child, parent *table) bool { return slices.Contains(parents[child], parent.oid) })
	if err := problems.Err(); err != nil || pub.state == nil {
		return err
	}
	return cdc.CheckOwner(*pub.state, found, "slot_name")
}

func (s *session) checkTable(problems *cdc.Problems, root relation, partitions []relation) {
	problems.AddIf(!root.Readable, "user %s lacks the privilege to read %s: run `grant usage on schema %s to %[1]s; grant select on %[2]s to %[1]s;`", s.server.user, root.SQL, root.Schema)
	problems.AddIf(root.RowSecurity, "row-level security hides rows of %s from a snapshot: run `alter role %s bypassrls;`", root.SQL, s.server.user)
	if root.Kind == "p" && len(root.Primary) == 0 {
		s.warnings = append(s.warnings, fmt.Sprintf("%s has no primary key, so each new partition needs a replica identity of its own, or its updates and deletes fail", root.SQL))
	}
	for _, r := range append([]relation{root}, partitions...) {
		problem := r.problem(root.key())
		problems.AddIf(problem != "", "%s", problem)
	}
}

// problem says why a relation's changes can't be captured with this key, or returns "".
func (r relation) problem(key []string) string {
	logged := len(key) > 0 && !slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(r.Identifying, name) })
	switch {
	case r.Kind != "r" && r.Kind != "p":
		return fmt.Sprintf("%s is a view or a foreign table, which has no changes of its own", r.SQL)
	case r.Persistence != "p":
		return fmt.Sprintf("%s is unlogged, so its changes are not in the WAL: run `alter table %[1]s set logged;`", r.SQL)
	case r.Deferrable:
		return fmt.Sprintf("the primary key of %s is deferrable, so two rows can have one key for a while, and a replica would lose one: make it not deferrable", r.SQL)
	case r.Generated:
		return fmt.Sprintf("the key of %s has a generated column, which is not in the WAL: give the table another primary key", r.SQL)
	case r.Unpublishable:
		return fmt.Sprintf("%s has replica identity full and a generated column, so publishing it would make its own updates and deletes fail: "+
			"give it a primary key, and run `alter table %[1]s replica identity default;`", r.SQL)
	case logged || r.Identity == "f":
		return ""
	}
	fix := "add a primary key, or run `alter table " + r.SQL + " replica identity full;`"
	if len(key) > 0 && slices.Equal(key, r.Primary) {
		fix = "run `alter table " + r.SQL + " replica identity default;`"
	}
	if len(r.Identifying) == 0 {
		return fmt.Sprintf("%s has no replica identity, so publishing it would make its own updates and deletes fail: %s", r.SQL, fix)
	}
	return fmt.Sprintf("the replica identity of %s leaves out the table's key: %s", r.SQL, fix)
}
