package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

type column struct {
	Name   string
	Type   uint32
	Typmod int32
}

// layout is a table's columns and key. It decodes tuples into rows, which are valid until its next use.
type layout struct {
	*cdc.Table
	table    *table
	types    []*pgType
	old, now change.Row
	decoder
}

func (s *session) newLayout(ctx context.Context, conn *pgx.Conn, t *table, columns []column, key []string) (*layout, error) {
	l := &layout{table: t, old: make(change.Row, len(columns)), now: make(change.Row, len(columns)), decoder: decoder{moneyScale: s.server.moneyScale}}
	var named []change.SourceColumn
	for _, c := range columns {
		typ, err := s.typeOf(ctx, conn, c.Type, c.Typmod)
		if err != nil {
			return nil, fmt.Errorf("reading the type of column %q of %v: %w", c.Name, t.name, err)
		}
		l.types, named = append(l.types, typ), append(named, change.SourceColumn{Name: c.Name, Type: typ.name})
	}
	var indexes []int
	for _, name := range key {
		i := slices.IndexFunc(columns, func(c column) bool { return c.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("key column %q of %v is not in the WAL", name, t.name)
		}
		indexes = append(indexes, i)
	}
	l.Table = &cdc.Table{Name: t.name, RowEncoder: change.NewRowEncoder(named, indexes)}
	return l, nil
}

func (l *layout) decode(i int, v value) (change.Value, error) {
	switch {
	case v.unchanged:
		return change.Value{Kind: change.Absent}, nil
	case v.text == nil:
		return change.Value{Kind: change.Null}, nil
	}
	decoded, err := l.convert(l.types[i], v.text)
	if err != nil {
		return decoded, fmt.Errorf("column %q of %v: %w", l.Columns[i].Name, l.Name, err)
	}
	return decoded, nil
}

func (l *layout) decodeChange(c *rowChange) (old, now change.Row, err error) {
	l.reset()
	if old, err = l.decodeTuple(l.old, c.old); err == nil {
		now, err = l.decodeTuple(l.now, c.now)
	}
	return old, now, err
}

func (l *layout) decodeTuple(r change.Row, values []value) (_ change.Row, err error) {
	if values == nil {
		return nil, nil
	} else if len(values) != len(r) {
		return nil, errMalformed
	}
	for i := 0; i < len(r) && err == nil; i++ {
		r[i], err = l.decode(i, values[i])
	}
	return r, err
}
