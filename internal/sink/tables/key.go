package tables

import (
	"errors"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
)

// Shape is a table's columns, of the target's own type, and their names.
type Shape[C comparable] struct {
	Naming  change.Naming
	Names   []change.Named
	Columns []C
	// Primary indexes the primary key's columns.
	Primary []int
}

// Find gives each name's column, which is zero where there is none.
func (s Shape[C]) Find(names []string) ([]C, error) {
	found := make([]C, len(names))
	for at, name := range names {
		i, err := s.Naming.Match(name, s.Names)
		if err != nil {
			return nil, failure.Badf("column %w", err)
		} else if i < 0 {
			continue
		}
		if other := slices.Index(found, s.Columns[i]); other >= 0 {
			return nil, failure.Badf("the names %.200q and %.200q are both column %s", names[other], name, s.Names[i].Name)
		}
		found[at] = s.Columns[i]
	}
	return found, nil
}

// KeyPart is a key column's index, and its field in an event's key and row, or -1.
type KeyPart struct{ Column, InKey, InRow int }

// Key finds the key of a form's events, in the table's order: their own, or else
// keyColumns, or else the primary key. row is what Find gives for their rows.
func (s Shape[C]) Key(form change.Form, keyColumns []string, row []C) (key []KeyPart, err error) {
	names := form.KeyNames
	if len(names) == 0 {
		names = keyColumns
	}
	for i := 0; len(form.KeyNames)+len(keyColumns) == 0 && i < len(s.Primary); i++ {
		names = append(names, s.Names[s.Primary[i]].Name)
	}
	if len(names) == 0 {
		return nil, errors.New("it has no primary key, and the message has no key: set key_columns")
	}
	columns, err := s.Find(names)
	if err != nil {
		return nil, err
	}
	for i, c := range columns {
		part := KeyPart{Column: slices.Index(s.Columns, c), InKey: i, InRow: slices.Index(row, c)}
		if part.Column < 0 {
			return nil, KeyError(form, fmt.Errorf("the key has a column %.70q that the table lacks", names[i]))
		}
		if len(form.KeyNames) == 0 {
			if part.InKey = -1; part.InRow < 0 {
				return nil, failure.Badf("the message has no key, and its value lacks key column %s", s.Names[part.Column].Name)
			}
		}
		key = append(key, part)
	}
	slices.SortFunc(key, func(a, b KeyPart) int { return a.Column - b.Column })
	return key, nil
}

// KeyError blames a key that doesn't suit its table on the message, if it is the message's own.
func KeyError(form change.Form, err error) error {
	if len(form.KeyNames) > 0 {
		return failure.Bad(err)
	}
	return err
}

// Values gives the part as the event's key and its row have it. One stands in for the other.
func (k KeyPart) Values(e *change.Event) (inKey, inRow change.Value) {
	switch {
	case k.InKey < 0:
		return e.Row[k.InRow].Value, e.Row[k.InRow].Value
	case k.InRow < 0:
		return e.Key[k.InKey].Value, e.Key[k.InKey].Value
	}
	return e.Key[k.InKey].Value, e.Row[k.InRow].Value
}

// KeysDiffer is the error of an event whose key and row disagree.
func KeysDiffer(column string) error {
	return failure.Badf("key and value differ in key column %s: does a function round big integers?", column)
}
