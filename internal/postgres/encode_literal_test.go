package postgres

import (
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/change"
)

func FuzzLiteralsAreWrittenOnce(f *testing.F) {
	scalar := func(oid uint32, typmod int32) *pgType {
		return &pgType{oid: oid, typmod: typmod, encode: encoders[oid]}
	}
	short := scalar(pgtype.VarcharOID, 5+typmodBase)
	pair := &pgType{typmod: -1, members: []member{{"a", short}, {"b", scalar(pgtype.TextOID, -1)}}}
	types := []*pgType{pair, {element: short}, {element: pair}, {bound: scalar(pgtype.TimestamptzOID, -1)}}
	for _, seed := range []string{`("a""b",c\,d)`, `[0:1]={ a b ,"\"",NULL}`, `{"(a,b)"}`, `{["2030-01-01 10:00:00.1234567+01",),empty}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for i, typ := range types {
			once, err := typ.append(nil, change.Value{Kind: change.String, Text: text}, form{})
			if err != nil {
				continue
			}
			if twice, err := typ.append(nil, change.Value{Kind: change.String, Text: once}, form{}); err != nil || !bytes.Equal(once, twice) {
				t.Errorf("type %d: %q became %q, and then %q: %v", i, text, once, twice, err)
			}
		}
	})
}
