package change

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// NewColumn is a column that an event needs and its table lacks.
type NewColumn struct {
	Named
	// From is its name as the event spells it.
	From string
	Type Type
	// Mark is set for the column of soft deletes, which no event has.
	Mark bool
}

// Missing lists what an event would add to the columns that exist: those of its
// types header first, in their order. Every error is the event's own.
func (n Naming) Missing(e *Event, existing []Named) ([]NewColumn, error) {
	var declared []Field
	if e.Types != nil {
		for _, c := range e.Types.Columns {
			declared = append(declared, Field{Name: c.Name})
		}
	}
	// The key's fields that the row lacks, so that the row sets the order.
	keyOnly := slices.DeleteFunc(slices.Clone(e.Key), func(k Field) bool {
		return slices.ContainsFunc(e.Row, func(f Field) bool { return f.Name == k.Name })
	})
	var missing []NewColumn
	typed := map[string]bool{}
	// One list may not name a column twice; two lists may spell it differently.
	for _, list := range [][]Field{declared, keyOnly, e.Row} {
		listed := map[string]string{}
		for _, f := range list {
			if i, err := n.Match(f.Name, existing); err != nil {
				return nil, fmt.Errorf("column %w", err)
			} else if i >= 0 {
				continue
			}
			name, err := n.New(f.Name)
			if err != nil {
				return nil, fmt.Errorf("column %w", err)
			}
			i := slices.IndexFunc(missing, func(c NewColumn) bool { return c.Name == name.Name })
			if other, twice := listed[name.Name]; i >= 0 && (twice || missing[i].Full != name.Full) {
				return nil, fmt.Errorf("the names %.200q and %.200q would be one column", cmp.Or(other, missing[i].From), f.Name)
			}
			listed[name.Name] = f.Name
			if i < 0 {
				i, missing = len(missing), append(missing, NewColumn{Named: name, From: f.Name})
			}
			if t, ok := TypeFor(f.Name, f.Value, e.Types); ok && !typed[name.Name] {
				missing[i].Type, typed[name.Name] = t, true
			}
		}
	}
	// A column that is only null so far waits for a value to show its type.
	return slices.DeleteFunc(missing, func(c NewColumn) bool { return !typed[c.Name] }), nil
}

// PrimaryKey names those of a new table's columns that are in the event's key,
// or else in keyColumns. Every error is the event's own.
func PrimaryKey(e *Event, keyColumns []string, columns []NewColumn) (primary []string, err error) {
	if len(e.Key) > 0 {
		keyColumns = Names(e.Key)
	}
	if len(keyColumns) == 0 {
		return nil, errors.New("it can't be created without a key: give the message one, or set key_columns")
	}
	for _, k := range keyColumns {
		i := slices.IndexFunc(columns, func(c NewColumn) bool { return strings.EqualFold(c.From, k) })
		if i < 0 {
			return nil, fmt.Errorf("key column %.70q is missing or null", k)
		} else if slices.Contains(primary, columns[i].Name) {
			return nil, fmt.Errorf("the key has column %.70q twice", k)
		}
		primary = append(primary, columns[i].Name)
	}
	return primary, nil
}
