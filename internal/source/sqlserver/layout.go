package sqlserver

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// layout is the columns and key that a capture instance has for a table.
type layout struct {
	*cdc.Table
	instance Instance
	// columns are those that appear in events.
	columns []Column
	// source and captured are all the columns of the table and of its change table.
	source, captured []Column
	commands         bool
	selection        cdc.Selection
	uncaptured       []string
	// recoded are the indexes of the columns that are [Column.Recoded] in the table.
	recoded []int
	// problem says why the table can't be captured, or is nil.
	problem error
}

func (s *session) layoutOf(ctx context.Context, t *table, instance Instance) (l *layout, err error) {
	l = &layout{instance: instance, selection: s.conf.Selection}
	if l.captured, err = s.server.Columns(ctx, instance.ID); err != nil {
		return nil, err
	}
	if l.source, err = s.server.Columns(ctx, t.ID); err != nil {
		return nil, err
	}
	for _, c := range l.captured {
		// A computed column is always NULL in a change table.
		if original, _ := find(l.source, c.Name); c.Ordinal > 0 && !original.Computed {
			l.columns = append(l.columns, c)
		}
	}
	for _, c := range l.source {
		if _, ok := find(l.columns, c.Name); !ok && !c.Computed {
			l.uncaptured = append(l.uncaptured, c.Name)
		}
	}
	_, l.commands = find(l.captured, "__$command_id")
	l.describe(t.Name)
	return l, nil
}

// forRows returns the layout of the table itself, which may have lost columns or changed their types.
func (l *layout) forRows() *layout {
	rows := *l
	rows.columns = nil
	for _, c := range l.columns {
		if original, ok := find(l.source, c.Name); ok {
			rows.columns = append(rows.columns, original)
		}
	}
	rows.describe(l.Name)
	return &rows
}

func find(columns []Column, name string) (Column, bool) {
	if i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return columns[i], true
	}
	return Column{}, false
}

func keyOf(columns []Column) []Column {
	key := slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return c.KeyOrdinal == 0 })
	slices.SortFunc(key, func(a, b Column) int { return cmp.Compare(a.KeyOrdinal, b.KeyOrdinal) })
	return key
}

func (l *layout) describe(name cdc.Name) {
	var named []change.SourceColumn
	for _, c := range l.columns {
		if named = append(named, change.SourceColumn{Name: c.Name, Type: c.headerType()}); c.Type == "sql_variant" {
			l.problem = fmt.Errorf("column %q of %v is a sql_variant, whose values arrive without their types: leave it out of @captured_column_list", c.Name, name)
		}
	}
	key := keyOf(l.source)
	if len(key) == 0 {
		key = keyOf(l.captured)
	}
	var indexes []int
	for _, k := range key {
		if i := slices.IndexFunc(l.columns, func(c Column) bool { return c.Name == k.Name }); i >= 0 {
			indexes = append(indexes, i)
		} else {
			l.problem = fmt.Errorf("key column %q of %v is computed or not captured, so instance %s doesn't have its values", k.Name, name, l.instance.Name)
		}
	}
	l.recoded = nil
	for i, c := range l.columns {
		if original, _ := find(l.source, c.Name); !original.Recoded {
			continue
		}
		if l.recoded = append(l.recoded, i); len(indexes) == 0 || slices.Contains(indexes, i) {
			l.problem = fmt.Errorf("column %q of %v has another code page than its database, so its change table can lose characters, "+
				"and the table has no key without that column by which to look them up: make it nvarchar, or give it the database's collation", c.Name, name)
		}
	}
	l.Table = l.selection.NewTable(name, named, indexes)
	if shape := l.shape(0); l.problem == nil {
		l.problem = l.selection.CheckKey(name, shape.Names(), shape.KeyNames())
	}
}

// shape knows columns by their names, as SQL Server renames none that is captured.
func (l *layout) shape(object int64) *cdc.Shape {
	shape := cdc.Shape{Object: strconv.FormatInt(object, 10)}
	for _, c := range l.Columns {
		shape.Columns = append(shape.Columns, cdc.Column{ID: int(crc32.ChecksumIEEE([]byte(c.Name))>>1) + 1, Name: c.Name, Type: c.Type})
	}
	for _, i := range l.Key {
		shape.Key = append(shape.Key, shape.Columns[i].ID)
	}
	return l.selection.Hide(l.Name, shape)
}

// follow tells the dispatcher how a table has been altered, as far as a capture instance shows that.
func (s *session) follow(ctx context.Context, t *table, l *layout) error {
	old, now := s.dispatcher.Table(t.Name).Shape, l.forRows().shape(t.ID)
	if old == nil {
		s.dispatcher.SetShape(t.Name, now)
		return nil
	} else if old.SameColumns(now) {
		return nil
	}
	var reread cdc.Reason
	for _, c := range now.Columns {
		if _, had := old.Find(c.ID); !had && !c.Hidden {
			reread.Why = fmt.Sprintf("its column %q was not captured before", c.Name)
		}
	}
	return s.dispatcher.AlterBetween(ctx, t.Name, now, reread)
}

func (l *layout) key() (key []Column) {
	for _, i := range l.Key {
		key = append(key, l.columns[i])
	}
	return key
}

// checkUnaltered is called after reading from a table, as a value's meaning depends on its column's type.
func (s *session) checkUnaltered(ctx context.Context, l *layout, objectID int64, was []Column) error {
	now, err := s.server.Columns(ctx, objectID)
	if err == nil && !slices.Equal(now, was) {
		return fmt.Errorf("table %v has been altered, so Foz will read its definition again", l.Name)
	}
	return err
}

func (l *layout) decode(values []any) (change.Row, error) {
	r := make(change.Row, len(values))
	for i, v := range values {
		var err error
		if r[i], err = l.columns[i].decode(v); err != nil {
			return nil, fmt.Errorf("column %q of %v: %w", l.columns[i].Name, l.Name, err)
		}
	}
	return r, nil
}

// decodeChange marks as absent a large (LOB) value that the change table doesn't have.
func (l *layout) decodeChange(c *Change) (change.Row, error) {
	r, err := l.decode(c.Values)
	for i := 0; i < len(r) && c.Op != OpInsert; i++ {
		if column := l.columns[i]; r[i].Kind == change.Null && column.large() && !changed(c.Mask, column.Ordinal) {
			r[i].Kind = change.Absent
		}
	}
	return r, err
}

// changed is sys.fn_cdc_is_bit_set: the mask counts from its last byte.
func changed(mask []byte, ordinal int) bool {
	at := len(mask) - 1 - (ordinal-1)/8
	return at >= 0 && mask[at]&(1<<((ordinal-1)%8)) != 0
}
