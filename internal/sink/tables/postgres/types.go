package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/model/change"
)

// pgType is a column's type, with domains resolved.
type pgType struct {
	oid, arrayOID uint32
	// name is the base type's, quoted and without a modifier: a cast to
	// varchar(5) would cut silently.
	name   string
	typmod int32
	// equals is the type's own operator. For an extension outside the search
	// path, a plain = would be missing, or be that of text.
	equals string
	// encode is nil for an array, a composite and a type that we leave to the
	// server to read.
	encode  encoder
	element *pgType
	members []member
	// version changes with the members.
	version string
	bound   *pgType // of a range or a multirange
	enum    bool
	// floatBits is set for an extension's list of floats.
	floatBits int
	// checked is set when a domain or an enum may refuse what encode accepts.
	checked bool
}

type member struct {
	name string
	typ  *pgType
}

// binary reports whether values travel in PostgreSQL's binary format.
func (t *pgType) binary() bool { return t.encode != nil }

func (t *pgType) appendComposites(found []*pgType) []*pgType {
	if inner := cmp.Or(t.element, t.bound); inner != nil {
		return inner.appendComposites(found)
	} else if t.members != nil && !slices.Contains(found, t) {
		found = append(found, t)
		for _, m := range t.members {
			found = m.typ.appendComposites(found)
		}
	}
	return found
}

// membersVersionSQL changes when the composite type t is altered.
const membersVersionSQL = `(select concat(sum(xmin::text::bigint), '/', count(*)) from pg_attribute where attrelid = t.typrelid and attnum > 0)`

func compositesChanged(ctx context.Context, conn *pgx.Conn, types []*pgType) (changed bool, err error) {
	if len(types) == 0 {
		return false, nil
	}
	oids, versions := make([]int64, len(types)), make([]string, len(types))
	for i, t := range types {
		oids[i], versions[i] = int64(t.oid), t.version
	}
	err = conn.QueryRow(ctx, `select exists (select from unnest($1::bigint[], $2::text[]) as known (oid, version)
		left join pg_type t on t.oid = known.oid::oid where known.version <> `+membersVersionSQL+`)`, oids, versions).Scan(&changed)
	return changed, err
}

// oidvector and int2vector have elements, but not the syntax of arrays.
const typeSQL = `
select t.typtype::text, t.typbasetype, t.typtypmod, t.typarray, ` + membersVersionSQL + `,
       case when t.typcategory = 'A' and t.typarray = 0 then t.typelem else 0 end,
       quote_ident(n.nspname) || '.' || quote_ident(t.typname),
       coalesce((select 'operator(' || quote_ident(n.nspname) || '.=)' from pg_operator
         where oprname = '=' and oprleft = t.oid and oprright = t.oid and oprnamespace = n.oid), '='),
       coalesce((select rngsubtype from pg_range r where t.oid::text in (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid')), 0),
       array(select attname::text from pg_attribute where attrelid = t.typrelid and attnum > 0 and not attisdropped order by attnum),
       array(select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0 and not attisdropped order by attnum),
       array(select atttypmod from pg_attribute where attrelid = t.typrelid and attnum > 0 and not attisdropped order by attnum)
from pg_type t join pg_namespace n on n.oid = t.typnamespace where t.oid = $1`

type typeKey struct {
	oid    uint32
	typmod int32
}

// typeCache has the types of one server.
type typeCache struct {
	byOID map[typeKey]*pgType
	// byName has those that columnType has given.
	byName map[string]*pgType
}

func newTypeCache() typeCache {
	return typeCache{byOID: map[typeKey]*pgType{}, byName: map[string]*pgType{}}
}

// named finds a built-in type by its SQL.
func (c typeCache) named(ctx context.Context, conn *pgx.Conn, sql string) (t *pgType, err error) {
	if t, ok := c.byName[sql]; ok {
		return t, nil
	}
	result := conn.PgConn().ExecParams(ctx, "select null::"+sql, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	if t, err = c.of(ctx, conn, result.FieldDescriptions[0].DataTypeOID, result.FieldDescriptions[0].TypeModifier); err == nil {
		c.byName[sql] = t
	}
	return t, err
}

func (c typeCache) of(ctx context.Context, conn *pgx.Conn, oid uint32, typmod int32) (*pgType, error) {
	if t, ok := c.byOID[typeKey{oid, typmod}]; ok {
		return t, nil
	}
	t := &pgType{oid: oid, typmod: typmod, encode: baseTypes[oid].encode}
	var (
		kind                 string
		base, element, bound uint32
		baseMod              int32
		names                []string
		oids                 []uint32
		mods                 []int32
	)
	err := conn.QueryRow(ctx, typeSQL, oid).Scan(&kind, &base, &baseMod, &t.arrayOID, &t.version, &element, &t.name, &t.equals, &bound, &names, &oids, &mods)
	switch {
	case err != nil:
	case kind == "d":
		if t, err = c.of(ctx, conn, base, max(typmod, baseMod)); err == nil {
			domain := *t
			t, domain.checked = &domain, true
		}
	case kind == "e": // its binary form is its label
		t.encode, t.checked, t.enum = encodeText, true, true
	case bound != 0:
		t.bound, err = c.of(ctx, conn, bound, -1)
	case element != 0:
		t.element, err = c.of(ctx, conn, element, typmod)
	case kind == "b":
		t.floatBits = floatLists[t.name[strings.LastIndexByte(t.name, '.')+1:]]
	case kind == "c":
		t.members = make([]member, len(names))
		for i := 0; i < len(names) && err == nil; i++ {
			t.members[i].name = names[i]
			t.members[i].typ, err = c.of(ctx, conn, oids[i], mods[i])
		}
	}
	if err != nil {
		return nil, err
	}
	c.byOID[typeKey{oid, typmod}] = t
	return t, nil
}

// ownTypes are PostgreSQL's types outside the shared families. A name that is
// not here never reaches a statement.
var ownTypes = []string{
	"inet", "cidr", "macaddr", "macaddr8", "interval", "xml", "tsvector", "tsquery", "jsonpath", "pg_lsn",
	"point", "line", "lseg", "box", "path", "polygon", "circle", "bit", "bit varying", "varbit",
	"int4range", "int8range", "numrange", "tsrange", "tstzrange", "daterange",
	"int4multirange", "int8multirange", "nummultirange", "tsmultirange", "tstzmultirange", "datemultirange",
}

var familyNames = map[change.Family]string{
	change.Boolean: "boolean", change.Int16: "smallint", change.Int32: "integer", change.Int64: "bigint",
	change.Numeric: "numeric", change.Float32: "real", change.Float64: "double precision",
	change.Text: "varchar", change.Char: "char", change.Binary: "bytea", change.UUID: "uuid", change.JSON: "jsonb", change.Date: "date",
	change.TimeOfDay: "time", change.TimeOfDayTZ: "timetz", change.Timestamp: "timestamp", change.TimestampTZ: "timestamptz",
}

var typeLimits = change.TypeLimits{Length: 10_485_760, Precision: 1000, Scale: 1000, FractionalSeconds: 6}

// columnType is the SQL for a new column's type. What we don't know becomes
// text, which holds anything.
func columnType(t change.Type) string {
	name, known := familyNames[t.Family]
	switch modifier := t.Modifier(typeLimits); {
	case modifier != "":
		name += modifier
	case t.Name == "json":
		name = "json" // jsonb would reorder it
	case t.Family == change.Other && slices.Contains(ownTypes, t.Name):
		if name = t.Name; t.Size > 0 && t.Size <= typeLimits.Length && (name == "bit" || name == "bit varying" || name == "varbit") {
			name = fmt.Sprintf("%s(%d)", name, t.Size)
		}
	case !known, t.Family == change.Text, t.Family == change.Char:
		name = "text"
	}
	if t.Array {
		name += "[]"
	}
	return name
}
