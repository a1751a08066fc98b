package tables

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// Layout maps the fields of events to the columns of one table. It serves all events
// with the same [Signature], which keeps name matching off the hot path.
type Layout struct {
	Signature
	// Key is in the table's order. A truncate has none.
	Key []KeyPart
	// Keyless is set if the table has no key. An insert then adds a row, and a delete removes one that has its Values.
	Keyless bool
	// Values are the other columns that an upsert writes, in the event's order.
	Values []ValuePart
	// SoftDelete indexes the soft-delete column, or is -1.
	SoftDelete int
	// Incomplete is set if the table lacks a column that soft deletes or the types header call for.
	Incomplete bool

	// unknown lists the fields that have no column. They may only be null.
	unknown []int
	// coarse are the Values whose columns keep fewer digits of a second than the source's may have.
	coarse []ValuePart
}

// KeyPart is a key column's index, and the index of its field in an event's key and row, or -1.
type KeyPart struct{ Column, InKey, InRow int }

// ValuePart is a column's index, and the index of its field in an event's row.
type ValuePart struct {
	Column, InRow int
	// Document is set if a string in the field is the text of a JSON document.
	Document bool
}

// Values gives the part as the event's key and its row have it. If one lacks it, the other stands in.
func (k KeyPart) Values(e *change.Event) (inKey, inRow change.Value) {
	switch {
	case k.InKey < 0:
		return e.Row[k.InRow].Value, e.Row[k.InRow].Value
	case k.InRow < 0:
		return e.Key[k.InKey].Value, e.Key[k.InKey].Value
	}
	return e.Key[k.InKey].Value, e.Row[k.InRow].Value
}

// KeyError makes a key that doesn't suit its table a bad message, if the key is the message's own.
func (l *Layout) KeyError(err error) error {
	if len(l.KeyNames) > 0 {
		return failure.Bad(err)
	}
	return err
}

// KeyLabel lists the key's columns, for errors.
func (l *Layout) KeyLabel(t *Table) string {
	names := make([]string, len(l.Key))
	for i, k := range l.Key {
		names[i] = t.Columns[k.Column].Name
	}
	return fmt.Sprintf("%.200s", strings.Join(names, ", "))
}

// Written picks the key's columns, and then the values', from a dialect's own list of a table's columns.
func Written[C any](l *Layout, columns []C) (written []C) {
	for _, k := range l.Key {
		written = append(written, columns[k.Column])
	}
	for _, v := range l.Values {
		written = append(written, columns[v.Column])
	}
	return written
}

// unknownField is the first field that has a value and no column, or -1.
func (l *Layout) unknownField(e *change.Event) int {
	for _, i := range l.unknown {
		if e.Row[i].Value.Kind != change.Null {
			return i
		}
	}
	return -1
}

// staysTheSameRow reports whether a delete is half of an update that leaves the table's key alone, so that the other half is enough.
func (l *Layout) staysTheSameRow(e *change.Event) bool {
	if e.SameInNext == "" || len(l.Key) == 0 {
		return false
	}
	same, _ := new(change.Objects).Items([]byte(e.SameInNext)) // another producer's header may be anything
	return !slices.ContainsFunc(l.Key, func(k KeyPart) bool {
		return k.InRow < 0 || !slices.ContainsFunc(same, func(name change.Field) bool { return string(name.Value.Text) == e.Row[k.InRow].Name })
	})
}

// cutColumn is one that would cut a time short, or -1. Foz's CDC inputs say when their source's column changes, so for them it is meant to.
func (l *Layout) cutColumn(t *Table, m *service.Message, e *change.Event) int {
	for _, v := range l.coarse {
		if at, err := change.ParseMoment(e.Row[v.InRow].Value.Text); err == nil && at.Nanos%int64(math.Pow10(9-t.Columns[v.Column].Type.Size)) != 0 && !message.FromLog(m) {
			return v.Column
		}
	}
	return -1
}

// needsColumns reports whether the event can't be applied to the table as it is.
func (l *Layout) needsColumns(e *change.Event) bool { return l.Incomplete || l.unknownField(e) >= 0 }

func (r *rules) newLayout(t *Table, s Signature) (*Layout, error) {
	l, names := &Layout{Signature: s, SoftDelete: -1}, t.columnNames()
	if r.SoftDeleteColumn != "" {
		if l.SoftDelete, _ = r.ColumnNaming.Match(r.SoftDeleteColumn, names); l.SoftDelete < 0 {
			l.Incomplete = true
		} else if c := t.Columns[l.SoftDelete]; c.Family != change.Boolean {
			return nil, fmt.Errorf("column %s is the soft-delete column, so it must be a boolean", c.Label)
		}
	}
	if l.Truncate {
		return l, nil
	}
	row, err := r.findColumns(names, l.RowNames)
	if err != nil {
		return nil, err
	}
	if l.Keyless = l.Counted && r.Keyless && len(r.KeyColumns) == 0 && len(t.Primary) == 0; !l.Keyless {
		if err := r.mapKey(l, t, row); err != nil || !l.Upsert {
			return l, err
		}
	}
	for i, column := range row {
		switch {
		case column < 0 && !l.Upsert:
		case column < 0:
			l.unknown = append(l.unknown, i)
		case column == l.SoftDelete:
			return nil, setsSoftDelete(t.Columns[column].Label)
		case !t.Columns[column].Generated && !slices.ContainsFunc(l.Key, func(k KeyPart) bool { return k.Column == column }):
			source, declared := l.Types.Of(l.RowNames[i])
			l.Values = append(l.Values, ValuePart{Column: column, InRow: i, Document: declared && source.HoldsDocuments()})
			if c := t.Columns[column].Type; declared && r.AlterTables && c.Family.HasFractionalSeconds() && c.Size < 6 && c.Family == source.Family && !c.Holds(source) {
				l.coarse = append(l.coarse, l.Values[len(l.Values)-1])
			}
		}
	}
	if r.AddColumns && l.Upsert {
		declared, err := r.missingColumns(&change.Event{Types: l.Types}, names)
		l.Incomplete = len(declared) > 0
		return l, err
	}
	return l, nil
}

// findColumns gives the index of each name's column, or -1.
func (r *rules) findColumns(columns []change.Named, names []string) (found []int, err error) {
	for _, name := range names {
		i, err := r.ColumnNaming.Match(name, columns)
		if err != nil {
			return nil, failure.Badf("column %w", err)
		}
		if other := slices.Index(found, i); i >= 0 && other >= 0 {
			return nil, failure.Badf("the names %.200q and %.200q are both column %s", names[other], name, columns[i].Name)
		}
		found = append(found, i)
	}
	return found, nil
}

// mapKey takes the events' own key, or else key_columns, or else the primary key.
// row has the column of each field of their rows.
func (r *rules) mapKey(l *Layout, t *Table, row []int) error {
	if t.NoKey != nil {
		return t.NoKey
	}
	names := l.KeyNames
	if len(names) == 0 {
		names = r.KeyColumns
	}
	if len(names) == 0 {
		names = make([]string, len(t.Primary))
		for i, column := range t.Primary {
			names[i] = t.Columns[column].Name
		}
	}
	if len(names) == 0 {
		return errors.New("it has no primary key, and the message has no key: set key_columns")
	}
	columns, err := r.findColumns(t.columnNames(), names)
	if err != nil {
		return err
	}
	for i, column := range columns {
		part := KeyPart{Column: column, InKey: i, InRow: slices.Index(row, column)}
		if column < 0 {
			return l.KeyError(fmt.Errorf("the key has a column %.70q that the table lacks", names[i]))
		}
		if len(l.KeyNames) == 0 {
			if part.InKey = -1; part.InRow < 0 {
				return failure.Badf("the message has no key, and its value lacks key column %s", t.Columns[column].Name)
			}
		}
		l.Key = append(l.Key, part)
	}
	slices.SortFunc(l.Key, func(a, b KeyPart) int { return a.Column - b.Column })
	return nil
}
