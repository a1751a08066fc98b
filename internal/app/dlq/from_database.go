package dlq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// sourceRows are the rows of a table that letters are about. A row as it is now has every later change.
type sourceRows struct {
	*cdc.ReadTable
	keys    []cdc.Key
	letters [][]*Letter
	// last has what was last read for each key.
	last    []*cdc.ReadRow
	indexes map[cdc.Key]int
}

func (r *replay) fromDatabase(ctx context.Context, letters []*Letter) error {
	db, err := r.reader.Open(ctx)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	states, err := r.reader.States(ctx)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	byTable := map[*cdc.ReadTable]*sourceRows{}
	for _, l := range letters {
		t, key, why := r.rowOf(db, l)
		switch {
		case l.ref.Source != "" && l.ref.Source != db.Source.Name:
			l.end(Refused, fmt.Sprintf("it is from %s, and the input reads %s", l.ref.Source, db.Source.Name))
		case t != nil && states[t.Name].Stopped+states[t.Name].Busy != "": // its rows may have columns that the processors have never seen
			l.end(Refused, fmt.Sprintf("table %v is not streaming: %s", t.Name, states[t.Name].Stopped+states[t.Name].Busy))
		case why != "":
			err = errors.Join(err, r.alone(ctx, l, why+" (foz verify --repair can fix its row)"))
		default:
			if byTable[t] == nil {
				byTable[t] = &sourceRows{ReadTable: t, indexes: map[cdc.Key]int{}}
			}
			l.ref.Source, l.ref.Group, l.ref.Partition, l.ref.Table = db.Source.Name, cdc.ConsumerGroup, db.Source.Partition, t.Checksum()
			byTable[t].add(key, l)
		}
	}
	if err != nil {
		return err
	}
	r.refresh = func(ctx context.Context) error {
		for _, t := range db.Tables {
			if rows := byTable[t]; rows != nil {
				if err := r.readRows(ctx, db, rows); err != nil {
					return fmt.Errorf("reading %v: %w", t.Name, err)
				}
			}
		}
		return nil
	}
	return r.refresh(ctx)
}

func (s *sourceRows) add(key cdc.Key, l *Letter) {
	i, known := s.indexes[key]
	if !known {
		i = len(s.keys)
		s.indexes[key], s.keys, s.letters, s.last = i, append(s.keys, key), append(s.letters, nil), append(s.last, nil)
	}
	s.letters[i] = append(s.letters[i], l)
}

// rowOf finds the source row that a letter is about, or says why it can't.
func (r *replay) rowOf(db *cdc.Database, l *Letter) (_ *cdc.ReadTable, key cdc.Key, why string) {
	i := slices.IndexFunc(db.Tables, func(t *cdc.ReadTable) bool {
		return t.Checksum() == l.ref.Table || l.isOld() && t.Schema == l.parts.Header("schema") && t.Name.Table == l.parts.Header("table")
	})
	if i < 0 {
		return nil, "", "it names no table that the input captures"
	}
	t := db.Tables[i]
	if t.Problem != nil {
		return t, "", t.Problem.Error()
	} else if l.ref.Rekeyed {
		return t, "", "a processor has changed its key"
	}
	fields, _ := new(change.Objects).Parse(l.parts.Key) // it then has none of the columns
	var values []string
	for _, name := range t.KeyNames() {
		if n := slices.IndexFunc(fields, func(f change.Field) bool { return f.Name == name }); n >= 0 {
			values = append(values, string(fields[n].Value.Text))
		}
	}
	if len(values) == 0 || len(values) != len(t.Key) || len(values) != len(fields) {
		return t, "", "it has no key of its table"
	}
	return t, cdc.NewKey(values), ""
}

// readRows replaces the events of the rows that have changed since they were last read.
func (r *replay) readRows(ctx context.Context, db *cdc.Database, s *sourceRows) error {
	var keys []cdc.Key
	var at []int
	for i, letters := range s.letters {
		if slices.ContainsFunc(letters, func(l *Letter) bool { return l.isOpen() && (s.last[i] == nil || r.watched[l]) }) {
			keys, at = append(keys, s.keys[i]), append(at, i)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	err := r.reader.Lookup(ctx, s.ReadTable, keys, func(found []cdc.ReadRow) error {
		var rows []cdc.ReadRow
		var steps []step
		for _, row := range found {
			i := at[row.Index]
			if s.last[i] != nil && s.last[i].Same(row) {
				continue
			}
			if s.last[i] != nil {
				forget(s.letters[i])
			}
			s.last[i] = &row
			for _, l := range s.letters[i] {
				if row.Absent && db.IgnoreDeletes {
					l.end(Refused, "the source has deleted its row, and with ignore_deletes Foz can't tell what that last was")
				} else if row.Absent && l.isOld() && !r.Untouched() {
					l.end(Refused, "the source has no row with its key, which a processor may have changed: run foz verify")
				}
			}
			if open := slices.DeleteFunc(slices.Clone(s.letters[i]), func(l *Letter) bool { return !l.isOpen() }); len(open) > 0 {
				rows, steps = append(rows, row), append(steps, step{letters: open})
			}
		}
		if len(rows) == 0 {
			return nil
		}
		_, err := r.absorb(ctx, "", db.Messages(s.ReadTable, rows), steps)
		return err
	})
	if errors.Is(err, cdc.ErrBadKey) {
		for _, i := range at {
			for _, l := range s.letters[i] {
				l.end(Refused, "the key of a letter of its table is not one that the table can have: choose the others with --since")
			}
		}
		return nil
	}
	return err
}

// forget takes out the events that an earlier version of the letters' row has made.
func forget(letters []*Letter) {
	for _, l := range letters {
		for _, h := range l.unwritten() {
			h.events, h.changed = slices.DeleteFunc(h.events, func(e event) bool { return slices.Contains(e.letters, l) }), true
		}
	}
}
