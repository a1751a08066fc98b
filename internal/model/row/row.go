// Package row writes the key, the value and the headers types and unchanged of a change event,
// for every source of changes.
package row

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/foz-stream/foz/internal/model/change"
)

// Kind says what a cell holds.
type Kind uint8

// The kinds of cell.
const (
	// Absent is a value that the source didn't send. It is left out.
	Absent Kind = iota
	Null
	// Literal is valid JSON.
	Literal
	// Text is the content of a string.
	Text
	// Document is the text of a json or jsonb column.
	Document
)

// Cell is one column's value.
type Cell struct {
	Kind Kind
	Text []byte
}

// Row has a cell for each column of its layout.
type Row []Cell

// HasAbsent reports whether any cell is absent.
func (r Row) HasAbsent() bool {
	return slices.ContainsFunc(r, func(c Cell) bool { return c.Kind == Absent })
}

// Column is a column's name, and its type as header types gives it.
type Column struct{ Name, Type string }

// Layout is a table's columns. It is not safe for concurrent use.
type Layout struct {
	Columns []Column
	// Key has the indexes of the key's columns, and is empty if there is no key.
	Key []int

	labels [][]byte // "name":
	types  string
	// variants are the types headers of rows that have documents as text.
	variants map[string]string
}

// maxVariants bounds Layout.variants.
const maxVariants = 64

// NewLayout returns a layout.
func NewLayout(columns []Column, key []int) *Layout {
	l := &Layout{Columns: columns, Key: key}
	for _, c := range columns {
		label, _ := jsontext.AppendQuote(nil, c.Name) // names come as UTF-8
		l.labels = append(l.labels, append(label, ':'))
	}
	l.types = l.header(nil)
	return l
}

// Types is the types header of an event with no value.
func (l *Layout) Types() string { return l.types }

// header leaves out a column with no type.
func (l *Layout) header(asText []int) string {
	text := []byte{'{'}
	for i, c := range l.Columns {
		if c.Type == "" {
			continue
		}
		if slices.Contains(asText, i) {
			c.Type += change.AsText
		}
		text, _ = jsontext.AppendQuote(append(comma(text), l.labels[i]...), c.Type)
	}
	return string(append(text, '}'))
}

func comma(dst []byte) []byte {
	if dst[len(dst)-1] == '{' {
		return dst
	}
	return append(dst, ',')
}

// AppendValue appends a row as a JSON object, and gives the types header that goes with it.
func (l *Layout) AppendValue(dst []byte, r Row) (_ []byte, types string, err error) {
	var asText []int
	dst = append(dst, '{')
	for i, c := range r {
		if c.Kind == Absent {
			continue
		}
		if c.Kind == Document && !embeds(c.Text) {
			c.Kind, asText = Text, append(asText, i)
		}
		if dst, err = l.appendCell(dst, i, c); err != nil {
			return nil, "", err
		}
	}
	if types = l.types; asText != nil {
		id := fmt.Sprint(asText)
		if types = l.variants[id]; types == "" {
			if l.variants == nil || len(l.variants) >= maxVariants {
				l.variants = map[string]string{}
			}
			types = l.header(asText)
			l.variants[id] = types
		}
	}
	return append(dst, '}'), types, nil
}

// Unchanged is the header that names a row's absent columns, or "" if it has none.
func (l *Layout) Unchanged(r Row) string {
	var names []string
	for i, c := range r {
		if c.Kind == Absent {
			names = append(names, l.Columns[i].Name)
		}
	}
	return UnchangedHeader(names)
}

// UnchangedHeader is "" for no names.
func UnchangedHeader(names []string) string {
	if len(names) == 0 {
		return ""
	}
	text, _ := json.Marshal(names) // names come as UTF-8
	return string(text)
}

// embeds reports whether a reader gets the same document back from within a row.
// A null would be taken for the column's, and a string for text.
func embeds(document []byte) bool {
	const deep = 5000 // brackets enough to near a parser's limit
	kind := jsontext.Value(document).Kind()
	return kind != 'n' && kind != '"' && len(bytes.TrimSpace(document)) == len(document) && jsontext.Value(document).IsValid() &&
		(len(document) < deep || depth(document) < deep)
}

func depth(document []byte) (deepest int) {
	d := jsontext.NewDecoder(bytes.NewBuffer(document))
	for _, err := d.ReadToken(); err == nil; _, err = d.ReadToken() {
		deepest = max(deepest, d.StackDepth())
	}
	return deepest
}

// AppendKey appends a row's key as a JSON object, or nothing if there is no key.
func (l *Layout) AppendKey(dst []byte, r Row) (_ []byte, err error) {
	if len(l.Key) == 0 {
		return dst, nil
	}
	dst = append(dst, '{')
	for _, i := range l.Key {
		if r[i].Kind == Absent {
			return nil, fmt.Errorf("the source didn't send key column %q", l.Columns[i].Name)
		}
		if dst, err = l.appendCell(dst, i, r[i]); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// SameKey reports whether two rows are known to have one key.
func (l *Layout) SameKey(a, b Row) bool {
	return len(l.Key) > 0 && !slices.ContainsFunc(l.Key, func(i int) bool { return a[i].Kind != b[i].Kind || !bytes.Equal(a[i].Text, b[i].Text) })
}

func (l *Layout) appendCell(dst []byte, i int, c Cell) ([]byte, error) {
	dst, err := c.Append(append(comma(dst), l.labels[i]...))
	if err != nil {
		return nil, fmt.Errorf("column %q is not valid UTF-8", l.Columns[i].Name)
	}
	return dst, nil
}

// Append appends a cell that is not absent. It fails for text that is not UTF-8.
func (c Cell) Append(dst []byte) ([]byte, error) {
	switch c.Kind {
	case Null:
		return append(dst, "null"...), nil
	case Text:
		return jsontext.AppendQuote(dst, c.Text)
	}
	return append(dst, c.Text...), nil
}
