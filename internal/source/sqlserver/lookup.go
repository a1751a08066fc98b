package sqlserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// fillFromTable reads what a change table lacks from the table as it is now: text that was recoded and, if large is set, unchanged
// LOB values. If the row has since been changed or deleted, the change table has that too, so the destination ends up right.
func (s *session) fillFromTable(ctx context.Context, t *table, r change.Row, large bool) error {
	l := t.reading
	if len(l.Key) == 0 || len(l.recoded) == 0 && !large {
		return nil
	}
	q, err := l.rowQuery(l.keyTexts(r), 1)
	if err != nil {
		return err
	}
	var wanted []int
	q.Exact, q.Columns = true, nil
	for i, c := range l.columns {
		if _, exists := find(l.source, c.Name); exists && (large && r[i].Kind == change.Absent || r[i].Kind == change.String && slices.Contains(l.recoded, i)) {
			wanted, q.Columns = append(wanted, i), append(q.Columns, c)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	found, err := s.readRows(ctx, t, q, func([]any) bool { return false })
	if err != nil {
		return fmt.Errorf("reading a changed row from %v: %w", l.Name, err)
	} else if len(found) == 0 {
		return s.checkRowSecurity(ctx, t) // the row may be hidden rather than deleted
	}
	for n, i := range wanted {
		now, err := q.Columns[n].decode(found[0][n])
		if err != nil {
			return fmt.Errorf("column %q of %v: %w", q.Columns[n].Name, l.Name, err)
		}
		// ASCII is the same in every code page, so prefer the change's own value, which is from the right time.
		if r[i].Kind == change.Absent || slices.ContainsFunc(now.Text, func(b byte) bool { return b >= utf8.RuneSelf }) {
			r[i] = now
		}
	}
	return nil
}

func (l *layout) readRow(slab *cdc.Slab, values []any) (row cdc.ReadRow, err error) {
	r, err := l.decode(values)
	if err == nil {
		row.ID = cdc.NewKey(l.keyTexts(r))
		row.Encoded, err = l.Encode(slab, r)
	}
	return row, err
}

// absentRow takes the key's values as events have them, and as parameters.
func (l *layout) absentRow(slab *cdc.Slab, key cdc.Key, params []any) (row cdc.ReadRow, err error) {
	r := make(change.Row, len(l.columns))
	for n, text := range key.Values() {
		i := l.Key[n]
		if _, isText := params[n].(string); isText {
			r[i] = change.Value{Kind: change.String, Text: []byte(text)}
		} else if r[i], err = l.columns[i].decode(params[n]); err != nil {
			return row, err
		}
	}
	row.ID, row.Absent = key, true
	row.Encoded, err = l.EncodeAbsent(slab, r)
	return row, err
}

// lookUp is [cdc.Reader.Lookup].
func (s *session) lookUp(ctx context.Context, l *layout, keys []cdc.Key, each func([]cdc.ReadRow) error) error {
	var slab cdc.Slab
	var rows []cdc.ReadRow
	size := 0
	for i, key := range keys {
		q, err := l.rowQuery(key.Values(), 1)
		if err != nil || len(key.Values()) != len(l.Key) {
			return cdc.ErrBadKey
		}
		var values []any
		q.Exact = true
		if err := s.server.Rows(ctx, q, func(found []any) bool { values = found; return false }); err != nil {
			return err
		}
		var row cdc.ReadRow
		if values == nil {
			row, err = l.absentRow(&slab, key, q.Values)
		} else {
			row, err = l.readRow(&slab, values)
		}
		row.Index, size = i, size+row.Size()
		if rows = append(rows, row); err == nil && (size >= pageBudget/4 || i == len(keys)-1) {
			err, rows, size = each(rows), nil, 0
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Reread implements [cdc.Session]. As in a snapshot, the changes that follow bring each row to its final state.
func (s *session) Reread(ctx context.Context, name cdc.Name, keys []cdc.Key, each func(*cdc.Table, []cdc.ReadRow) error) error {
	i := slices.IndexFunc(s.tables, func(t *table) bool { return t.Name == name })
	if i < 0 {
		return errors.New("the table is no longer captured")
	}
	t := s.tables[i]
	l, err := s.rowLayout(ctx, t)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.willSendRows(ctx), s.willReadTables(ctx)); err != nil {
		return err
	}
	if err := s.lookUp(ctx, l, keys, func(rows []cdc.ReadRow) error { return each(l.Table, rows) }); err != nil {
		return err
	}
	return cmp.Or(s.checkMasks(ctx, t.Name, t.ID, l.columns), s.checkRowSecurity(ctx, t), s.checkUnaltered(ctx, l, t.ID, l.source))
}
