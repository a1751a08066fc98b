package sqlserver

import (
	"context"
	"fmt"
	"time"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// sliceTime is how long rows are read before the changes get their turn.
const sliceTime = time.Second

// scan is the reading of one table.
type scan struct {
	*layout
	snapshot *cdc.TableSnapshot
	page     *page
}

// readTables reads rows as they are when it gets to them, which is later than the last commit that was read. The
// changes from that commit on bring each row to its final state. busy is set if there are more rows to read.
func (s *session) readTables(ctx context.Context, latest commit) (busy bool, err error) {
	s.caughtUp = latest
	if s.dispatcher.TakeRequests(ctx); !s.dispatcher.Pending() && !s.wasPending {
		return false, nil
	}
	if err := s.willSendRows(ctx); err != nil {
		return false, err
	}
	for start := time.Now(); time.Since(start) < sliceTime; {
		due, changed, err := s.dispatcher.Due(ctx)
		if changed {
			s.due = due
		}
		if s.wasPending = len(s.due) > 0; err != nil || !s.wasPending {
			return false, err
		}
		t := s.tables[s.due[0]]
		if err := s.readPage(ctx, t); err != nil {
			return false, fmt.Errorf("snapshot of %v: %w", t.Name, err)
		}
	}
	return true, nil
}

func (s *session) willSendRows(ctx context.Context) error {
	if err := s.willSend(ctx, s.caughtUp); err != nil || s.hasRead {
		return err
	}
	s.hasRead = true
	return s.dispatcher.NewEpoch(ctx) // an earlier session may have read rows at this LSN
}

// rowLayout is that in which a table's rows are read.
func (s *session) rowLayout(ctx context.Context, t *table) (*layout, error) {
	if len(t.instances) == 0 {
		return nil, fmt.Errorf("table %v has lost its capture instance", t.Name)
	}
	l, err := s.layoutOf(ctx, t, t.instances[len(t.instances)-1])
	if err != nil {
		return nil, err
	} else if s.dispatcher.Table(t.Name).Shape == nil {
		s.dispatcher.SetShape(t.Name, l.forRows().shape(t.ID))
	}
	if l = l.forRows(); l.problem == nil && len(l.Key) == 0 {
		return nil, fmt.Errorf("table %v has no key", t.Name)
	}
	return l, l.problem
}

func (s *session) startScan(ctx context.Context, t *table) error {
	l, err := s.rowLayout(ctx, t)
	if err != nil {
		return err
	}
	var order []string
	for _, c := range l.key() {
		order = append(order, c.Name+" "+c.SQL()+" "+c.Collation)
	}
	t.scan = &scan{layout: l, page: new(s.newPage(1))}
	t.scan.snapshot, err = s.dispatcher.StartTable(l.Table, order, t.Rows)
	return err
}

func (s *session) readPage(ctx context.Context, t *table) error {
	if t.scan == nil || !t.scan.snapshot.Current() {
		if err := s.startScan(ctx, t); err != nil {
			return err
		}
	}
	l, snapshot, p := t.scan.layout, t.scan.snapshot, t.scan.page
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
	if err == nil {
		err = l.addRows(ctx, snapshot, rows)
	}
	if err == nil && p.last() {
		err = snapshot.Done(nil)
	}
	if err != nil {
		return err
	}
	return s.dispatcher.Flush(ctx)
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
