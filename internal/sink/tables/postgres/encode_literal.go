package postgres

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/model/change"
)

// An array, a range or a composite may come as text in PostgreSQL's own syntax.
// What is in it goes through our encoders, or the server would round it.

var roundingTypes = []uint32{
	pgtype.Float4OID, pgtype.Float8OID, pgtype.DateOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID,
	pgtype.TimestamptzOID, pgtype.IntervalOID, pgtype.NameOID, pgtype.QCharOID, moneyOID, pgtype.JSONBOID, tsvectorOID,
}

// rounds reports whether the server may round, cut or wrap around text of the type.
func (t *pgType) rounds() bool {
	switch {
	case t.element != nil:
		return t.element.rounds()
	case t.bound != nil:
		return t.bound.rounds()
	case t.members != nil:
		return slices.ContainsFunc(t.members, func(m member) bool { return m.typ.rounds() })
	}
	return t.typmod >= 0 || slices.Contains(roundingTypes, t.oid) || slices.Contains(geometricTypes, t.oid) ||
		unsignedBits[t.oid] != nil || t.isHstore() || t.floatBits > 0
}

const quotedOrEscaped = `"(?:\\.|[^"\\])*"|\\.`

var (
	arrayItem      = itemsBetween(`{},`)
	boxItem        = itemsBetween(`{};`)
	rangeBound     = itemsBetween(`{},()\[\]`)
	compositeField = regexp.MustCompile(`(?s)^(?:` + quotedOrEscaped + `|[^,"\\])*`)

	errNotLiteral = errors.New("is not in the syntax of its type")
)

// itemsBetween matches what lies between delimiters, less the space around it.
func itemsBetween(delimiters string) *regexp.Regexp {
	piece := `(?:` + quotedOrEscaped + `|[^` + delimiters + `"\\\s])`
	return regexp.MustCompile(`(?s)` + piece + `(?:\s*` + piece + `)*`)
}

func (t *pgType) appendArrayLiteral(dst, text []byte, f encoding) ([]byte, error) {
	start := bytes.IndexByte(text, '{') // after any bounds
	if start < 0 {
		return nil, errNotLiteral
	}
	item := arrayItem
	if t.element.oid == pgtype.BoxOID {
		item = boxItem
	}
	return t.element.appendItems(append(dst, text[:start]...), text[start:], item, "null", f)
}

// appendItems copies text, with each item but the keyword written anew. The
// server checks the delimiters.
func (t *pgType) appendItems(dst, text []byte, item *regexp.Regexp, keyword string, f encoding) (_ []byte, err error) {
	copied := 0
	for _, at := range item.FindAllIndex(text, -1) {
		if dst, err = appendDelimiters(dst, text[copied:at[0]]); err != nil {
			return nil, err
		}
		if found := text[at[0]:at[1]]; bytes.EqualFold(found, []byte(keyword)) {
			dst = append(dst, found...)
		} else if dst, err = t.appendQuoted(dst, unquoted(found), f); err != nil {
			return nil, err
		}
		copied = at[1]
	}
	return appendDelimiters(dst, text[copied:])
}

// appendDelimiters refuses a stray quote or escape, which would pair with one of ours.
func appendDelimiters(dst, text []byte) ([]byte, error) {
	if bytes.ContainsAny(text, `"\`) {
		return nil, errNotLiteral
	}
	return append(dst, text...), nil
}

func (t *pgType) appendCompositeLiteral(dst, text []byte, f encoding) (_ []byte, err error) {
	rest, closed := bytes.CutSuffix(bytes.TrimSpace(text), []byte(")"))
	separator := byte('(')
	for _, m := range t.members {
		if len(rest) == 0 || rest[0] != separator {
			return nil, errNotLiteral
		}
		field := compositeField.Find(rest[1:])
		dst, rest, separator = append(dst, separator), rest[1+len(field):], ','
		if len(field) == 0 || !m.typ.rounds() {
			dst = append(dst, field...)
		} else if dst, err = m.typ.appendQuoted(dst, unquoted(field), f); err != nil {
			return nil, err
		}
	}
	if !closed || len(rest) > 0 {
		return nil, errNotLiteral
	}
	return append(dst, ')'), nil
}

func unquoted(item []byte) change.Value {
	text, inQuotes := make([]byte, 0, len(item)), false
	for i := 0; i < len(item); i++ {
		switch c := item[i]; {
		case i+1 < len(item) && (c == '\\' || inQuotes && c == '"' && item[i+1] == '"'):
			i++
			text = append(text, item[i])
		case c == '"':
			inQuotes = !inQuotes
		default:
			text = append(text, c)
		}
	}
	return change.Value{Kind: change.String, Text: text}
}
