package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

const moneyOID = 790

// pgType is a column's type, with domains resolved.
type pgType struct {
	oid uint32
	// name is how the types header names it.
	name string
	// element is set for an array.
	element   *pgType
	delimiter byte
	// ordered is set if a query's > operator agrees with the order of an index on the type.
	ordered bool
}

type typeKey struct {
	oid    uint32
	typmod int32
}

const typeSQL = `
select typbasetype, typtypmod, case when typinput = 'array_in'::regproc then typelem else 0 end, typdelim::text,
  typnamespace = 'pg_catalog'::regnamespace and typtype <> 'c', typtype = 'e', format_type(oid, $2)
from pg_type where oid = $1`

// typeOf reports user-defined and extension types as text, which is how they arrive.
// Their own names would mean nothing in another database, or the wrong thing.
func (s *session) typeOf(ctx context.Context, conn *pgx.Conn, oid uint32, typmod int32) (*pgType, error) {
	if t, ok := s.types[typeKey{oid, typmod}]; ok {
		return t, nil
	}
	var (
		t               = &pgType{oid: oid, name: "text"}
		base, element   uint32
		baseMod         int32
		delimiter, name string
		builtIn         bool
	)
	err := conn.QueryRow(ctx, typeSQL, oid, typmod).Scan(&base, &baseMod, &element, &delimiter, &builtIn, &t.ordered, &name)
	switch {
	case errors.Is(err, pgx.ErrNoRows): // it has been dropped since the change
		err = nil
	case err != nil:
	case base != 0:
		t, err = s.typeOf(ctx, conn, base, max(typmod, baseMod))
	case element != 0:
		// An array of a domain over arrays stays text.
		if t.element, err = s.typeOf(ctx, conn, element, typmod); err == nil && t.element.element == nil {
			t.name, t.delimiter = t.element.name+"[]", delimiter[0]
		} else {
			t.element = nil
		}
	case oid == pgtype.IntervalOID: // its modifiers only restrict what it accepts
		t.name, t.ordered = "interval", true
	case oid == pgtype.BitOID && typmod < 0: // a bare bit is SQL Server's boolean
		t.name = "bit varying"
	case builtIn && oid != pgtype.QCharOID:
		t.name, t.ordered = name, true
	}
	if err != nil {
		return nil, err
	}
	s.types[typeKey{oid, typmod}] = t
	return t, nil
}
