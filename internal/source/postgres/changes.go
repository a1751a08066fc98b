package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// Under these replica identities the WAL has a row's old primary key, or all of its old values.
const defaultIdentity, fullIdentity = 'd', 'f'

// layoutOf describes a table as it was when the changes after this Relation message were made.
func (s *stream) layoutOf(ctx context.Context, m *pglogrepl.RelationMessage) (*layout, error) {
	i := slices.IndexFunc(s.tables, func(t *table) bool { return t.oid == m.RelationID })
	if i < 0 {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	relations, err := relationsOf(ctx, s.admin, s.tables[i])
	if err != nil {
		return nil, err
	}
	var key, logged []string
	if len(relations) > 0 { // otherwise it has been dropped since
		key = relations[0].key()
	}
	columns := make([]column, len(m.Columns))
	for i, c := range m.Columns {
		if columns[i] = (column{c.Name, c.DataType, c.TypeModifier}); c.Flags&1 != 0 {
			logged = append(logged, c.Name)
		}
	}
	// Prefer the catalog's current key, which has the columns' order. But it may have changed since this change was made.
	switch missing := slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(logged, name) }); {
	case m.ReplicaIdentity == fullIdentity && missing:
		if key, err = s.keyBeforeRenames(ctx, m.RelationID, key, columns); err != nil {
			return nil, err
		}
	case m.ReplicaIdentity == fullIdentity:
	case missing || len(key) == 0 || m.ReplicaIdentity == defaultIdentity && len(key) != len(logged):
		key = logged
	}
	l, err := s.newLayout(ctx, s.admin, s.tables[i], columns, key)
	if before := s.layouts[m.RelationID]; err == nil && before != nil {
		if gone := slices.IndexFunc(before.Columns, func(c change.SourceColumn) bool { return !slices.Contains(l.Columns, c) }); gone >= 0 {
			s.log.Warnf("Column %q of %v has been dropped, renamed or given another type. Logical replication sends no DDL: make the same change in the destination", before.Columns[gone].Name, l.Name)
		}
	}
	return l, err
}

// keyBeforeRenames finds the key's earlier column names by position. It returns nil if the table had no such columns then.
func (s *stream) keyBeforeRenames(ctx context.Context, oid uint32, key []string, then []column) (names []string, err error) {
	rows, _ := s.admin.Query(ctx, columnsSQL, oid)
	now, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	for _, name := range key {
		i := slices.IndexFunc(now, func(c column) bool { return c.Name == name })
		if i < 0 || i >= len(then) || len(now) < len(then) || then[i].Type != now[i].Type {
			return nil, err
		}
		names = append(names, then[i].Name)
	}
	return names, err
}

func (s *stream) apply(ctx context.Context, c *rowChange) error {
	l, described := s.layouts[c.relation]
	if !described {
		return errMalformed
	} else if l == nil {
		return nil
	}
	if s.snapshot != nil && s.dispatcher.Table(l.Name).Phase == cdc.Waiting {
		return nil
	}
	old, now, err := l.decodeChange(c)
	if err != nil {
		return err
	}
	s.sending()
	switch pglogrepl.MessageType(c.kind) {
	case pglogrepl.MessageTypeInsert:
		return s.dispatcher.Insert(ctx, l.Table, now)
	case pglogrepl.MessageTypeDelete:
		return s.dispatcher.Delete(ctx, l.Table, old)
	}
	for i := range old {
		if now[i].Kind == change.Absent && old[i].Kind != change.Null { // a null in the old tuple may only mean "not in the WAL"
			now[i] = old[i]
		}
	}
	if s.dispatcher.NeedsLookup(l.Table, old, now) {
		if err := s.fetchToast(ctx, l, c, now); err != nil {
			return fmt.Errorf("reading the TOAST values of a row of %v: %w", l.Name, err)
		}
	}
	return s.dispatcher.Update(ctx, l.Table, old, now)
}

// truncate sends child tables first, so that a replica's foreign keys hold after each event.
func (s *stream) truncate(ctx context.Context, oids []uint32) error {
	for _, t := range slices.Backward(s.tables) {
		if slices.Contains(oids, t.oid) && s.dispatcher.Table(t.name).Phase != cdc.Waiting {
			s.sending()
			if err := s.dispatcher.Truncate(ctx, t.name); err != nil {
				return err
			}
		}
	}
	return nil
}
