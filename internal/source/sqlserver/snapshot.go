package sqlserver

import (
	"context"
	"fmt"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// snapshotTables reads rows as they are when it gets to them, which is later than the last
// commit that was read. The changes from that commit on bring each row to its final state.
func (s *session) snapshotTables(ctx context.Context, latest commit) error {
	if err := s.willSend(ctx, latest); err != nil {
		return err
	}
	return s.dispatcher.Snapshot(ctx, func(i int) error { return s.snapshotTable(ctx, s.tables[i]) })
}

func (s *session) snapshotTable(ctx context.Context, t *table) error {
	if len(t.instances) == 0 {
		return fmt.Errorf("table %v has lost its capture instance", t.Name)
	}
	l, err := s.layoutOf(ctx, t, t.instances[len(t.instances)-1])
	if err != nil {
		return err
	}
	if l = l.forRows(); l.problem != nil {
		return l.problem
	} else if len(l.Key) == 0 {
		return fmt.Errorf("table %v has no key", t.Name)
	}
	var order []string
	for _, c := range l.key() {
		order = append(order, c.Name+" "+c.SQL()+" "+c.Collation)
	}
	snapshot, err := s.dispatcher.StartTable(ctx, l.Table, order, t.Rows)
	if err != nil {
		return err
	}
	for p := s.newPage(1); ; {
		q, err := l.rowQuery(snapshot.After(), p.start())
		if err != nil {
			return err
		}
		rows, err := s.readRows(ctx, t, q, p.take)
		if err == nil {
			err = s.checkRowSecurity(ctx, t)
		}
		if err == nil {
			err = s.checkUnaltered(ctx, l, t.ID, l.source)
		}
		if err != nil {
			return err
		}
		if err := l.addRows(ctx, snapshot, rows); err != nil {
			return err
		}
		if p.last() {
			snapshot.Done()
			return nil
		}
		if err := s.dispatcher.Flush(ctx); err != nil {
			return err
		}
	}
}

// readRows reads from the table itself, rather than its change table, until more returns false.
func (s *session) readRows(ctx context.Context, t *table, q RowQuery, more func([]any) bool) (rows [][]any, err error) {
	if err := s.willReadTables(ctx); err != nil {
		return nil, err
	}
	if err := s.server.Rows(ctx, q, func(values []any) bool {
		rows = append(rows, values)
		return more(values)
	}); err != nil {
		return nil, err
	}
	return rows, s.checkMasks(ctx, t.Name, t.ID, q.Columns)
}

func (l *layout) addRows(ctx context.Context, snapshot *cdc.TableSnapshot, rows [][]any) error {
	for i, values := range rows {
		r, err := l.decode(values)
		if err == nil {
			err = snapshot.Add(ctx, r)
		}
		if err != nil {
			return err
		}
		if i == len(rows)-1 {
			snapshot.Reached(l.keyTexts(r))
		}
	}
	return nil
}

func (l *layout) keyTexts(r change.Row) (key []string) {
	for _, i := range l.Key {
		key = append(key, string(r[i].Text))
	}
	return key
}

func (l *layout) rowQuery(key []string, limit int) (RowQuery, error) {
	q := RowQuery{Table: l.Name, Columns: l.columns, Key: l.key(), Limit: limit}
	for i, text := range key[:min(len(key), len(q.Key))] {
		value, err := q.Key[i].parameter(text)
		if err != nil {
			return q, fmt.Errorf("the checkpoint has no valid %s for key column %q", q.Key[i].SQL(), q.Key[i].Name)
		}
		q.Values = append(q.Values, value)
	}
	return q, nil
}
