package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// layout is a table's columns and key. It decodes tuples into rows, which are valid until its next use.
type layout struct {
	*cdc.Table
	table    *table
	types    []*pgType
	old, now change.Row
	decoder
}

func (s *session) typesOf(ctx context.Context, t *table, columns []attribute) (types []*pgType, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range columns {
		typ, err := s.typeOf(ctx, s.admin, c.Type, c.Typmod)
		if err != nil {
			return nil, fmt.Errorf("reading the type of column %q of %v: %w", c.Name, t.name, err)
		}
		types = append(types, typ)
	}
	return types, nil
}

func (s *session) newLayout(t *table, shape *cdc.Shape, types []*pgType) *layout {
	l := &layout{table: t, types: types, old: make(change.Row, len(types)), now: make(change.Row, len(types)), decoder: decoder{moneyScale: s.server.moneyScale}}
	var columns []change.SourceColumn
	for _, c := range shape.Columns {
		columns = append(columns, change.SourceColumn{Name: c.Name, Type: c.Type})
	}
	var key []int
	for _, id := range shape.Key {
		key = append(key, slices.IndexFunc(shape.Columns, func(c cdc.Column) bool { return c.ID == id }))
	}
	l.Table = s.conf.Selection.NewTable(t.name, columns, key)
	return l
}

// order describes the key for [cdc.Dispatcher.StartTable].
func (l *layout) order() (key []string) {
	for _, i := range l.Key {
		if !l.types[i].ordered {
			return nil
		}
		key = append(key, l.Columns[i].Name+" "+l.Columns[i].Type)
	}
	return key
}

func (l *layout) quotedColumns() (columns []string) {
	for _, c := range l.Columns {
		columns = append(columns, pgx.Identifier{c.Name}.Sanitize())
	}
	return columns
}

func (l *layout) keyColumns() (key []string) {
	for _, i := range l.Key {
		key = append(key, pgx.Identifier{l.Columns[i].Name}.Sanitize())
	}
	return key
}

// scanSQL reads the keys past after and up to upTo. It leaves it to the server to compare them, as only it knows their collation.
func (l *layout) scanSQL(columns, after, upTo []string) (sql string, params [][]byte) {
	key := strings.Join(l.keyColumns(), ", ")
	bound := func(operator string, texts []string) {
		var places []string
		for _, text := range texts {
			params = append(params, append([]byte{}, text...))
			places = append(places, fmt.Sprint("$", len(params)))
		}
		if texts != nil {
			sql += " and (" + key + ") " + operator + " (" + strings.Join(places, ", ") + ")"
		}
	}
	sql = "select " + strings.Join(columns, ", ") + " from " + l.table.only() + " where true"
	bound(">", after)
	if bound("<=", upTo); l.order() != nil {
		sql += " order by " + key
	}
	return sql, params
}

// encode encodes a row that a query has returned.
func (l *layout) encode(slab *cdc.Slab, texts [][]byte) (cdc.Encoded, error) {
	if err := l.decodeRow(texts); err != nil {
		return cdc.Encoded{}, err
	}
	return l.Encode(slab, l.now)
}

// decodeRow sets now.
func (l *layout) decodeRow(texts [][]byte) (err error) {
	l.reset()
	for i := 0; i < len(texts) && err == nil; i++ {
		l.now[i], err = l.decode(i, value{text: texts[i]})
	}
	return err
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
