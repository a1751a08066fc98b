package sqlserver

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// cursor reads one table's changes in a range of LSNs.
type cursor struct {
	*table
	query   ChangeQuery
	page    page
	changes []Change
	// before is an update's before image, until its after image is read.
	before change.Row
}

// poll reads changes up to latest, or up to where a table switches to another capture instance.
func (s *session) poll(ctx context.Context, latest cdc.LSN) error {
	// Refresh after latest was read, so that every instance that began before it is known.
	if err := s.refreshInstances(ctx); err != nil {
		return err
	}
	from, to := s.dispatcher.LSN(), latest
	var cursors []*cursor
	for _, t := range s.tables {
		if s.dispatcher.Table(t.Name).Phase == cdc.Waiting {
			continue
		}
		instance, err := s.chooseInstance(t, from, &to)
		if err == nil {
			err = s.switchInstance(ctx, t, instance)
		}
		if err != nil {
			return err
		}
		l := t.reading
		cursors = append(cursors, &cursor{table: t, page: s.newPage(len(s.tables)), query: ChangeQuery{Instance: instance.Name, Columns: l.columns, Commands: l.commands, From: from}})
	}
	for _, c := range cursors {
		c.query.To = to
	}
	if err := s.fetch(ctx, cursors...); err != nil {
		return err
	}
	at, err := s.merge(ctx, cursors)
	if err == nil {
		s.dispatcher.Advance(to, at)
	}
	return err
}

func (s *session) switchInstance(ctx context.Context, t *table, instance Instance) error {
	if t.reading != nil && t.reading.instance.ID == instance.ID {
		return nil
	}
	l, err := s.layoutOf(ctx, t, instance)
	if err != nil {
		return fmt.Errorf("describing table %v: %w", t.Name, err)
	}
	if t.reading = l; len(t.instances) > 1 {
		s.log.Infof("Table %v is read from capture instance %s", t.Name, instance.Name)
	}
	if l.problem != nil || s.dispatcher.InTransaction() {
		return l.problem
	}
	return s.follow(ctx, t, l)
}

// fetch reads each cursor's next page, and then checks that no changes were removed from it.
func (s *session) fetch(ctx context.Context, cursors ...*cursor) error {
	if err := s.dispatcher.Flush(ctx); err != nil {
		return err
	}
	for _, c := range cursors {
		c.changes, c.query.Limit = nil, c.page.start()
		err := s.server.Changes(ctx, c.query, func(change Change) bool {
			c.changes = append(c.changes, change)
			return c.page.take(change.Values)
		})
		if err == nil && len(c.changes) > 0 {
			err = s.checkUnaltered(ctx, c.reading, c.reading.instance.ID, c.reading.captured)
		}
		if err == nil && len(c.changes) > 0 {
			err = s.checkMasks(ctx, c.Name, c.reading.instance.ID, c.reading.columns)
		}
		if err != nil {
			return fmt.Errorf("reading capture instance %s: %w", c.query.Instance, err)
		}
	}
	if err := s.refreshInstances(ctx); err != nil {
		return err
	}
	var last commit
	for _, c := range cursors {
		done := c.query.From
		if c.query.After != nil {
			done = previous(c.query.After.LSN)
		}
		if err := s.checkRetained(c.table, done); err != nil {
			return err
		}
		if n := len(c.changes); n > 0 {
			end := &c.changes[n-1]
			if c.query.After = new(end.ChangePosition); end.LSN.Compare(last.LSN) > 0 {
				last = commitAt(end.LSN, end.Committed)
			}
		}
	}
	return s.willSend(ctx, last)
}

// merge dispatches the changes of all tables in the order in which they were made, and returns the last commit's time.
func (s *session) merge(ctx context.Context, cursors []*cursor) (committed time.Time, err error) {
	var open cdc.LSN
	for {
		if cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return len(c.changes) == 0 }); len(cursors) == 0 {
			return committed, nil
		}
		c := slices.MinFunc(cursors, func(a, b *cursor) int { return a.changes[0].Compare(b.changes[0].ChangePosition) })
		change := &c.changes[0]
		if change.LSN != open {
			s.dispatcher.Advance(open, committed)
			open, committed = change.LSN, change.Committed
			s.dispatcher.Begin(open, committed)
		}
		if err := s.apply(ctx, c, change); err != nil {
			return committed, err
		}
		if c.changes = c.changes[1:]; len(c.changes) == 0 && !c.page.last() {
			if err := s.fetch(ctx, c); err != nil {
				return committed, err
			}
		}
	}
}

func (s *session) apply(ctx context.Context, c *cursor, change *Change) error {
	l, old := c.reading, c.before
	r, err := l.decodeChange(change)
	if c.before = nil; err != nil {
		return err
	}
	switch change.Op {
	case OpDelete:
		return s.dispatcher.Delete(ctx, l.Table, r)
	case OpInsert:
		if err := s.fillFromTable(ctx, c.table, r, false); err != nil {
			return err
		}
		return s.dispatcher.Insert(ctx, l.Table, r)
	case OpBefore:
		c.before = r
		return nil
	case OpAfter:
	default:
		return fmt.Errorf("capture instance %s has operation %d at LSN %s, which Foz doesn't recognize", l.instance.Name, change.Op, lsnText(change.LSN))
	}
	if err := s.fillFromTable(ctx, c.table, r, s.dispatcher.NeedsLookup(l.Table, old, r)); err != nil {
		return err
	}
	_, err = s.dispatcher.Update(ctx, l.Table, old, r)
	return err
}
