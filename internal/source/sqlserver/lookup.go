package sqlserver

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/foz-stream/foz/internal/model/change"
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
