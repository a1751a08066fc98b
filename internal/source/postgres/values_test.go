package postgres

import (
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

func arrayOf(oid uint32) *pgType { return &pgType{element: &pgType{oid: oid}, delimiter: ','} }

func spelled(t *testing.T, typ *pgType, cents int, text string) string {
	t.Helper()
	cell, err := (&decoder{moneyScale: cents}).convert(typ, []byte(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	out, err := cell.Append(nil)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return string(out)
}

func TestValuesAreDecoded(t *testing.T) {
	for _, c := range []struct {
		typ        *pgType
		text, want string
	}{
		{&pgType{oid: pgtype.Int8OID}, "9007199254740993", `9007199254740993`},
		{&pgType{oid: pgtype.NumericOID}, "0.10", `"0.10"`},
		{&pgType{oid: pgtype.Float8OID}, "-Infinity", `"-Infinity"`},
		{&pgType{oid: pgtype.ByteaOID}, `\x00ff`, `"AP8="`},
		{&pgType{oid: pgtype.TimestamptzOID}, "2031-01-02 03:04:05.06+00", `"2031-01-02T03:04:05.06Z"`},
		{&pgType{oid: pgtype.TimestampOID}, "0001-01-01 00:00:00 BC", `"0001-01-01T00:00:00 BC"`},
		{&pgType{oid: pgtype.TimetzOID}, "01:02:03-03", `"01:02:03-03:00"`},
		{arrayOf(pgtype.BoolOID), "{{t,NULL},{f,t}}", `[[true,null],[false,true]]`},
		{arrayOf(pgtype.Int4OID), "[0:0]={7}", `"[0:0]={7}"`},
		{arrayOf(moneyOID), `[0:1]={"$1,234.50",NULL}`, `"[0:1]={\"1234.50\",NULL}"`},
	} {
		if got := spelled(t, c.typ, 2, c.text); got != c.want {
			t.Errorf("%s is spelled %s; want %s", c.text, got, c.want)
		}
	}
}

func TestMoneyInAnyLocale(t *testing.T) {
	for text, want := range map[string]string{"-$1,234.50": `"-1234.50"`, "($0.05)": `"-0.05"`, "1.234,50 €": `"1234.50"`, "R$ 0,00": `"0.00"`} {
		if got := spelled(t, &pgType{oid: moneyOID}, 2, text); got != want {
			t.Errorf("%s is spelled %s; want %s", text, got, want)
		}
	}
	if got := spelled(t, &pgType{oid: moneyOID}, 0, "￥1,200"); got != `"1200"` {
		t.Errorf("a currency with no cents is spelled %s", got)
	}
}

// pgx writes the literal. Text that is no literal must only not panic.
func FuzzArray(f *testing.F) {
	f.Add(`a "b" \ {c,d}`, "NULL")
	f.Add("", "[0:0]={")
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, oid := range []uint32{pgtype.TextOID, pgtype.ByteaOID, pgtype.TimetzOID, pgtype.TimestampOID, moneyOID} {
			_, _ = new(decoder).convert(arrayOf(oid), []byte(a))
		}
		if !utf8.ValidString(a) || !utf8.ValidString(b) {
			return
		}
		want := [][]*string{{&a, nil}, {&b, &a}}
		literal, err := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, want, nil)
		var got [][]*string
		if err == nil {
			err = json.Unmarshal([]byte(spelled(t, arrayOf(pgtype.TextOID), 0, string(literal))), &got)
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is read wrongly: %v", literal, err)
		}
	})
}
