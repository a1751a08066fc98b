package postgres

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/foz-stream/foz/internal/model/change"
)

const (
	moneyOID = 790
	// maxDimensions is PostgreSQL's limit for an array.
	maxDimensions = 6
)

// append writes a value that is not null: in binary where the type has an
// encoder, and otherwise as text for the server to read.
func (t *pgType) append(dst []byte, v change.Value, f encoding) ([]byte, error) {
	if t.encode != nil {
		return t.encode(dst, v, t.typmod, f)
	}
	f.text, f.document = true, v.Kind == change.String // in a literal, a document is text too
	switch {
	case t.element != nil && v.Kind == change.Array:
		return t.appendArray(dst, v, f, 1)
	case t.members != nil && v.Kind == change.Object:
		return t.appendComposite(dst, v, f)
	case t.element != nil && t.rounds():
		return t.appendArrayLiteral(dst, v.Text, f)
	case t.members != nil && t.rounds():
		return t.appendCompositeLiteral(dst, v.Text, f)
	case t.bound != nil && t.rounds():
		return t.bound.appendItems(dst, v.Text, rangeBound, "empty", f)
	case t.isHstore():
		return appendHstore(dst, v, f)
	case slices.Contains(geometricTypes, t.oid):
		if err := checkShape(v.Text, t.oid); err != nil {
			return nil, err
		}
	case t.floatBits > 0:
		if err := checkFloats(v.Text, t.floatBits); err != nil {
			return nil, err
		}
	case t.oid == tsvectorOID:
		if err := checkPositions(v.Text); err != nil {
			return nil, err
		}
	case unsignedBits[t.oid] != nil:
		plain, err := plainUnsigned(v.Text, t.oid)
		if err != nil {
			return nil, err
		}
		v.Text = plain
	case (t.oid == pgtype.BitOID || t.oid == pgtype.VarbitOID) && v.Kind == change.Bool: // as Debezium sends a bit(1)
		return encodeBool(dst, v, -1, f)
	case t.oid == moneyOID:
		const centsAndWhole = 19<<16 | 2
		if _, err := encodeNumeric(nil, v, centsAndWhole+typmodBase, f); err != nil && !errors.Is(err, change.ErrNotNumber) {
			return nil, err
		} else if pastCents.Match(v.Text) {
			return nil, errors.New("has a fraction of a cent")
		}
	case t.oid == pgtype.IntervalOID:
		if err := checkInterval(v.Text, t.typmod); err != nil {
			return nil, err
		}
		v.Text = cutSeconds(v.Text, t.typmod)
	case t.oid == pgtype.NameOID && len(v.Text) > naming.MaxBytes, t.oid == pgtype.QCharOID && len(v.Text) > 1 && !octalByte.Match(v.Text):
		return nil, errors.New("is too long")
	}
	return encodeText(dst, v, -1, f)
}

var (
	octalByte = regexp.MustCompile(`^\\[0-3][0-7]{2}$`)
	pastCents = regexp.MustCompile(`\.\d{2}\d*[1-9]0*\D*$`)
)

func (t *pgType) appendArray(dst []byte, v change.Value, f encoding, depth int) ([]byte, error) {
	if depth > maxDimensions {
		return nil, fmt.Errorf("has more than %d dimensions", maxDimensions)
	}
	items, err := new(change.Objects).Items(v.Text)
	holdsJSON := t.element.oid == pgtype.JSONOID || t.element.oid == pgtype.JSONBOID
	dst = append(dst, '{')
	for i := 0; i < len(items) && err == nil; i++ {
		if i > 0 && t.element.oid == pgtype.BoxOID {
			dst = append(dst, ';')
		} else if i > 0 {
			dst = append(dst, ',')
		}
		switch item := items[i].Value; {
		case item.Kind == change.Null:
			dst = append(dst, "NULL"...)
		case item.Kind == change.Array && !holdsJSON:
			dst, err = t.appendArray(dst, item, f, depth+1)
		default:
			dst, err = t.element.appendQuoted(dst, item, f)
		}
	}
	return append(dst, '}'), err
}

func (t *pgType) appendComposite(dst []byte, v change.Value, f encoding) ([]byte, error) {
	fields, err := new(change.Objects).Parse(v.Text)
	if err != nil {
		return nil, err
	}
	names := make([]change.Named, len(t.members))
	for i, m := range t.members {
		names[i].Name = m.name
	}
	values, given := make([]change.Value, len(t.members)), make([]bool, len(t.members))
	for _, field := range fields {
		i, err := naming.Match(field.Name, names)
		if err != nil || i < 0 {
			return nil, fmt.Errorf("has a field %.70q that the type lacks", field.Name)
		} else if given[i] {
			return nil, errNameTwice
		}
		values[i], given[i] = field.Value, true
	}
	dst = append(dst, '(')
	for i := 0; i < len(values) && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		if values[i].Kind != change.Null {
			dst, err = t.members[i].typ.appendQuoted(dst, values[i], f)
		}
	}
	return append(dst, ')'), err
}

var plainText = &pgType{encode: encodeText, typmod: -1}

func (t *pgType) isHstore() bool { return strings.HasSuffix(t.name, ".hstore") }

var hstorePair = regexp.MustCompile(`(?s)("(?:\\.|[^"\\])*"|(?:\\.|[^\s,="\\])+)\s*=>\s*(?:"(?:\\.|[^"\\])*"|(?:\\.|[^\s,\\])+)`)

func appendHstore(dst []byte, v change.Value, f encoding) (out []byte, err error) {
	if v.Kind == change.Object {
		out, err = appendPairs(dst, v, f)
	} else {
		out, err = encodeText(dst, v, -1, f)
	}
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, pair := range hstorePair.FindAllSubmatch(out[len(dst):], -1) {
		name := string(unquoted(pair[1]).Text)
		if seen[name] {
			return nil, errNameTwice
		}
		seen[name] = true
	}
	return out, nil
}

func appendPairs(dst []byte, v change.Value, f encoding) ([]byte, error) {
	fields, err := new(change.Objects).Parse(v.Text)
	for i := 0; i < len(fields) && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = plainText.appendQuoted(dst, change.Value{Kind: change.String, Text: []byte(fields[i].Name)}, f); err != nil {
			break
		}
		if dst = append(dst, "=>"...); fields[i].Value.Kind == change.Null {
			dst = append(dst, "NULL"...)
		} else {
			dst, err = plainText.appendQuoted(dst, fields[i].Value, f)
		}
	}
	return dst, err
}

func (t *pgType) appendQuoted(dst []byte, v change.Value, f encoding) ([]byte, error) {
	text, err := t.append(nil, v, f)
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"'), err
}
