package postgres

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// The catalog is read in two queries, however many tables there are. Neither takes a lock on a table.

// relation is what the catalog says of a table or a partition.
type relation struct {
	Root, OID                   uint32
	SQL, Schema                 string
	Kind, Persistence, Identity string
	// Primary and Identifying are the columns of the primary key, and of the replica identity's index.
	Primary, Identifying     []string
	Deferrable, GeneratedKey bool
	Readable, RowSecurity    bool
	Owned                    bool
	// Parents are the tables that its foreign keys reference, and Cascading those with an ON UPDATE action.
	Parents, Cascading []uint32
	// Member is its entry in the publication, or "". It changes if the table has ever been out of it.
	Member string
	Rows   int64

	// File changes when its rows are written anew, and Xmin is the transaction that last changed its row in pg_class.
	File, Xmin uint32
	// Attached is the transaction that made it a partition, and Born is set if that also created it.
	Attached uint32
	Born     bool

	// LastColumn is the highest column number that it has used.
	LastColumn int
	Columns    []attribute
	// Signature is that of signatureSQL.
	Signature string
	// Labels has a hash of each label of its columns' enums, by the label's oid.
	Labels map[uint32]int32
}

// attribute is a column.
type attribute struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	Type   uint32 `json:"type"`
	Typmod int32  `json:"typmod"`
	// Generated is "s" for a stored column, "v" for a virtual one, and otherwise "".
	Generated string `json:"generated"`
	// Missing is set if older rows have a default in it that was never written.
	Missing bool `json:"missing"`
	Default bool `json:"default"`
	// Stamp changes when ALTER TABLE touches it.
	Stamp string `json:"stamp"`
}

// stamp changes when ALTER TABLE touches one of the columns up to a number.
func (r *relation) stamp(last int) uint32 {
	hash := crc32.NewIEEE()
	for _, a := range r.Columns {
		if a.Number <= last {
			_, _ = io.WriteString(hash, a.Stamp+" ")
		}
	}
	return hash.Sum32()
}

// key returns the primary key, or else the replica identity.
func (r *relation) key() []string {
	if len(r.Primary) > 0 {
		return r.Primary
	}
	return r.Identifying
}

func (r *relation) generates(kind string) bool {
	return slices.ContainsFunc(r.Columns, func(a attribute) bool { return a.Generated == kind })
}

// signatureSQL changes with the names and types of the columns of pg_class c.
const signatureSQL = `(select coalesce(md5(string_agg(concat_ws(' ', attnum, attname, atttypid, atttypmod), '/' order by attnum)), '')
  from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped)`

// indexedSQL lists the key columns of an index of pg_class c that meets a condition.
func indexedSQL(condition string) string {
	return `array(select attname::text from pg_index, unnest(indkey) with ordinality as k (number, n), pg_attribute
    where indrelid = c.oid and attrelid = c.oid and attnum = number and n <= indnkeyatts and ` + condition + ` order by n)`
}

// relationsSQL returns each table, followed by its leaf partitions. A column's stamp is the oid of its default where
// it has one, which ALTER TYPE replaces: VACUUM FULL too changes the row in pg_attribute of a column that was added with one.
var relationsSQL = `
with recursive tree (root, oid, attached) as (
  select oid, oid, 0::bigint from unnest($1::oid[]) as oid
  union all select root, inhrelid, i.xmin::text::bigint from tree join pg_inherits i on inhparent = tree.oid join pg_class p on p.oid = inhrelid and relispartition)
select root, c.oid, format('%I.%I', n.nspname, c.relname), quote_ident(n.nspname), c.relkind::text, c.relpersistence::text, c.relreplident::text,
  ` + indexedSQL("indisprimary") + `,
  ` + indexedSQL("indimmediate and indisvalid and case c.relreplident when 'd' then indisprimary when 'i' then indisreplident end") + `,
  exists (select from pg_index where indrelid = c.oid and indisprimary and not indimmediate),
  cardinality(` + indexedSQL("(indisprimary or indisreplident) and attgenerated <> ''") + `) > 0,
  coalesce(has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select'), false), c.relrowsecurity and row_security_active(c.oid), pg_has_role(c.relowner, 'usage'),
  array(select confrelid from pg_constraint where conrelid = c.oid and contype = 'f'),
  array(select confrelid from pg_constraint where conrelid = c.oid and contype = 'f' and confupdtype not in ('a', 'r')),
  coalesce((select r.oid::text from pg_publication_rel r where prrelid = c.oid and prpubid = (select oid from pg_publication where pubname = $2)), ''),
  greatest(c.reltuples, 0)::bigint, c.relfilenode, c.xmin::text::bigint, attached,
  coalesce((select xmin::text::bigint = attached from pg_type where oid = c.reltype), false),
  c.relnatts, coalesce(a.columns, '[]'), ` + signatureSQL + `,
  (select json_object_agg(e.oid, hashtext(enumlabel::text)) from pg_type t join pg_enum e on enumtypid in (t.oid, t.typelem, t.typbasetype) where t.oid = any(a.types))
from tree join pg_class c using (oid) join pg_namespace n on n.oid = c.relnamespace, lateral (
  select json_agg(json_build_object('number', attnum, 'name', attname, 'type', atttypid::bigint, 'typmod', atttypmod, 'generated', attgenerated::text, 'missing', atthasmissing,
      'default', atthasdef or attidentity <> '',
      'stamp', case when atthasdef then (select 'd' || oid from pg_attrdef where adrelid = attrelid and adnum = attnum) else xmin::text end) order by attnum),
    array_agg(atttypid) filter (where atttypid >= 16384)
  from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped) as a (columns, types)
where c.oid = root or c.relkind <> 'p' order by root, c.oid <> root, c.oid`

// candidatesSQL takes the listed tables' names, and whether there are patterns too.
const candidatesSQL = `
select c.oid, n.nspname, c.relname, c.relkind in ('r', 'p') and not c.relispartition and c.relpersistence <> 't' and n.nspname !~ '^(pg_|information_schema$)'
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'p', 'v', 'm', 'f') and ($2 or c.relname = any($1::text[]) or lower(c.relname::text collate "default") in (select lower(unnest($1::text[]))))
order by 2, 3`

// table is a selected table. It is identified by its oid, as the WAL has the name that it had at the time.
type table struct {
	relation
	name       cdc.Name
	partitions []relation
	// matchable is set if a pattern may select it.
	matchable bool
	// problem says what keeps it from being read, or what breaks its writers.
	problem string
}

// object is its [cdc.Shape.Object].
func (t *table) object() string { return strconv.FormatUint(uint64(t.OID), 10) }

func (t *table) partitioned() bool { return t.Kind == "p" }

// estimate is its number of rows, from the statistics.
func (t *table) estimate() (rows int64) {
	for _, r := range t.leaves() {
		rows += r.Rows
	}
	return rows
}

// only names the table for a FROM clause, without the tables that inherit from it.
func (t *table) only() string {
	if t.partitioned() {
		return t.SQL
	}
	return "only " + t.SQL
}

// leaves are the relations that hold its rows.
func (t *table) leaves() []relation {
	if t.partitioned() {
		return t.partitions
	}
	return []relation{t.relation}
}

// readCatalog describes the selected tables, and names the listed ones that don't exist.
func (s *session) readCatalog(ctx context.Context) (tables []*table, missing []cdc.Name, err error) {
	var listed []string
	for _, name := range s.conf.Selection.Listed {
		listed = append(listed, name.Table)
	}
	rows, _ := s.admin.Query(ctx, candidatesSQL, listed, s.conf.Selection.HasPatterns())
	candidates, err := pgx.CollectRows(rows, func(r pgx.CollectableRow) (*table, error) {
		t := &table{}
		return t, r.Scan(&t.OID, &t.name.Schema, &t.name.Table, &t.matchable)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("looking for the tables: %w", err)
	}
	if tables, missing, err = cdc.Select(s.conf.Selection, candidates, func(t *table) cdc.Name { return t.name }, func(t *table) bool { return t.matchable }); err != nil {
		return nil, nil, err
	}

	byOID, oids := map[uint32]*table{}, []uint32{}
	for _, t := range tables {
		byOID[t.OID], oids = t, append(oids, t.OID)
	}
	rows, _ = s.admin.Query(ctx, relationsSQL, oids, s.slot)
	relations, err := pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
	if err != nil {
		return nil, nil, fmt.Errorf("describing the tables: %w", err)
	}
	for _, r := range relations {
		if t := byOID[r.Root]; r.OID == r.Root {
			t.relation = r
		} else {
			t.partitions = append(t.partitions, r)
		}
	}
	return slices.DeleteFunc(tables, func(t *table) bool { return t.SQL == "" }), missing, nil // some may have been dropped meanwhile
}
