package postgres

import (
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/model/change"
)

func FuzzLiteralsAreWrittenOnce(f *testing.F) {
	scalar := func(oid uint32, typmod int32) *pgType {
		return &pgType{oid: oid, typmod: typmod, encode: baseTypes[oid].encode}
	}
	short := scalar(pgtype.VarcharOID, 5+typmodBase)
	pair := &pgType{typmod: -1, members: []member{{"a", short}, {"b", scalar(pgtype.TextOID, -1)}}}
	types := []*pgType{pair, {element: short}, {element: pair}, {bound: scalar(pgtype.TimestamptzOID, -1)},
		{element: scalar(pgtype.BoxOID, -1)}, scalar(pgtype.LineOID, -1), scalar(pgtype.TIDOID, -1), scalar(tsvectorOID, -1), {name: "public.hstore"}}
	for _, seed := range []string{`("a""b",c\,d)`, `[0:1]={ a b ,"\"",NULL}`, `{"(a,b)"}`, `{["2030-01-01 10:00:00.1234567+01",),empty}`,
		`{(1,1),(0,0);(2,2),(0,0)}`, `[(0,1),(2,2)]`, `(010,+1)`, `'a b':1A,2 c`, `a=>1, "b"=>NULL`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for i, typ := range types {
			once, err := typ.append(nil, change.Value{Kind: change.String, Text: text}, encoding{})
			if err != nil {
				continue
			}
			if twice, err := typ.append(nil, change.Value{Kind: change.String, Text: once}, encoding{}); err != nil || !bytes.Equal(once, twice) {
				t.Errorf("type %d: %q became %q, and then %q: %v", i, text, once, twice, err)
			}
		}
	})
}
