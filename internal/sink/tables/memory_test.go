package tables

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// refused is a value that can be encoded, but that the database refuses, as a CHECK constraint would.
const refused = "refused"

var positionsName = Name{Table: "positions"}

var errOutage = errors.New("the database is down")

// record has the values of a row that are not null.
type record map[string]string

// database keeps tables in memory. Their key is column id.
type database struct {
	tables    map[string]*storedTable
	positions PositionRows
	// applied lists the offsets of the messages whose rows were committed.
	applied []int64
	// What it has been asked.
	describes, scans, transactions int
}

type storedTable struct {
	oid     int64
	columns []Column
	records map[string]record
}

func newDatabase() *database {
	return &database{tables: map[string]*storedTable{}, positions: PositionRows{}}
}

func (t *storedTable) version() string { return fmt.Sprint(t.columns) }

// addColumn reports whether the column is new.
func (t *storedTable) addColumn(name string, family change.Family) bool {
	if slices.ContainsFunc(t.columns, func(c Column) bool { return c.Name == name }) {
		return false
	}
	t.columns = append(t.columns, Column{Named: change.Named{Name: name}, Label: name, Family: family})
	return true
}

// memory is a dialect for a database.
type memory struct {
	*database
	// A metered one is like Snowflake: it swaps positions, and can't say which row it refuses.
	metered, connected bool
	// before runs at the start of each of these steps: ddl, apply and commit. Its error is the step's.
	before func(step string) error
}

type memoryRow struct {
	table *memoryTable
	op    change.Op
	id    string
	// values has "" for null.
	values map[string]string
}

func (m *memory) Traits() Traits {
	naming := change.Naming{Fold: strings.ToLower, MaxBytes: 100}
	return Traits{
		Name: "Memory", Metered: m.metered, SlowAfter: time.Hour, TableNaming: naming, ColumnNaming: naming,
		MaxNameLength: 10, MaxColumns: 8, Literal: func(text string) string { return text },
	}
}

func (m *memory) Connect(context.Context) error                { m.connected = true; return nil }
func (m *memory) Connected() bool                              { return m.connected }
func (m *memory) Close(context.Context)                        { m.connected = false }
func (m *memory) Recover(_ context.Context, cause error) error { return cause }
func (m *memory) ReleaseRows()                                 {}

func (m *memory) ScanPositions(_ context.Context, _, reader string, keys []PositionKey) (stored []StoredPosition, _ error) {
	m.scans++
	for key, values := range m.positions {
		if keys == nil && (key.Group == reader || key.Group == "") || slices.Contains(keys, key) {
			stored = append(stored, StoredPosition{Key: key, Values: values, Format: PositionsFormat})
		}
	}
	return stored, nil
}

func (m *memory) Locate(_ context.Context, ids map[Name]TableID) error {
	for name := range ids {
		ids[name] = TableID{}
		if stored := m.tables[strings.ToLower(name.Table)]; stored != nil {
			ids[name] = TableID{OID: stored.oid}
		}
	}
	return nil
}

func (m *memory) HasRows(_ context.Context, name Name) (bool, error) {
	return len(m.tables[strings.ToLower(name.Table)].records) > 0, nil
}

type memoryTable struct{ Table }

func (m *memory) Describe(_ context.Context, name Name, _ Target[memoryRow]) (Target[memoryRow], error) {
	if name == positionsName {
		return &memoryTable{Table{ID: TableID{SQL: name.Table}, SQL: name.Table, Reserved: true}}, nil
	}
	m.describes++
	folded := strings.ToLower(name.Table)
	t := &memoryTable{Table{SchemaExists: true, SQL: folded, Label: folded}}
	if stored := m.tables[folded]; stored != nil {
		t.ID, t.Version, t.Columns = TableID{OID: stored.oid}, stored.version(), slices.Clone(stored.columns)
	}
	return t, nil
}

func holds(c Column, v change.Value) error {
	if _, err := change.ParseDecimal(nil, v.Text); err != nil && v.Kind != change.Null && c.Family != change.Text {
		return BadValue(c.Label, v, err)
	}
	return nil
}

func (m *memory) ColumnType(_ context.Context, c NewColumn, values []change.Value) (string, error) {
	for _, v := range values {
		if err := holds(Column{Label: c.Name, Family: c.Type.Family}, v); err != nil {
			return "", err
		}
	}
	return "type", nil
}

func (m *memory) CreateTable(_ context.Context, t NewTable) error {
	if err := m.before("ddl"); err != nil {
		return err
	} else if m.tables[t.Name.Name] != nil {
		return ErrTableAltered
	}
	m.tables[t.Name.Name] = &storedTable{oid: int64(len(m.tables) + 1), records: map[string]record{}}
	for _, c := range t.Columns {
		m.tables[t.Name.Name].addColumn(c.Name, c.Type.Family)
	}
	return nil
}

func (m *memory) AddColumns(_ context.Context, t *Table, columns []NewColumn) error {
	if err := m.before("ddl"); err != nil {
		return err
	}
	for _, c := range columns {
		if !m.tables[t.SQL].addColumn(c.Name, c.Type.Family) {
			return ErrTableAltered
		}
	}
	return nil
}

type memoryEncoder struct {
	*Layout
	table *memoryTable
}

func (t *memoryTable) NewEncoder(l *Layout) (Encoder[memoryRow], error) {
	return memoryEncoder{l, t}, nil
}

func (l memoryEncoder) Encode(_ context.Context, e *change.Event) (memoryRow, error) {
	r := memoryRow{table: l.table, op: e.Op, values: map[string]string{}}
	for _, k := range l.Key {
		inKey, _ := k.Values(e)
		r.id = string(inKey.Text)
	}
	for _, part := range l.Values {
		c, v := l.table.Columns[part.Column], e.Row[part.InRow].Value
		if err := holds(c, v); err != nil {
			return r, err
		} else if r.values[c.Name] = string(v.Text); v.Kind == change.Null {
			r.values[c.Name] = ""
		}
	}
	return r, nil
}

// Overlap takes the path of cached descriptions, though with no concurrency.
func (m *memory) Overlap(ctx context.Context, b *Batch[memoryRow]) error {
	if m.metered || !b.BindCached(ctx, len(b.Messages)/2) || !b.BindCached(ctx, len(b.Messages)) {
		return ErrNoOverlap
	}
	err := m.Apply(ctx, b)
	if errors.As(err, new(*Split)) {
		return ErrNoOverlap
	}
	return err
}

func (m *memory) Apply(ctx context.Context, b *Batch[memoryRow]) error {
	m.transactions++
	if err := m.before("apply"); err != nil {
		return err
	}
	positions, err := m.positionsOf(ctx, b)
	if err != nil {
		return err
	}
	for i, r := range b.Rows {
		switch cause := failure.Badf("a value is refused"); {
		case r.table == nil:
		case m.tables[r.table.SQL] == nil || m.tables[r.table.SQL].version() != r.table.Version:
			r.table.Invalidate()
			return ErrTableAltered
		case r.values["v"] == refused && m.metered:
			return cause
		case r.values["v"] == refused:
			return &Split{Rows: i, Cause: cause}
		}
	}
	err = m.before("commit")
	if unknown, ok := errors.AsType[*UnknownCommit](err); ok {
		m.connected = false
		if arrived, _ := unknown.Succeeded(ctx); !arrived {
			return err
		}
	} else if err != nil {
		return err
	}
	maps.Copy(m.positions, positions)
	for i, r := range b.Rows {
		if r.table != nil {
			applyRow(m.tables[r.table.SQL].records, r.op, r.id, r.values)
			m.applied = append(m.applied, message.OriginOf(b.Messages[i]).Position.Offset)
		}
	}
	return err
}

func (m *memory) positionsOf(ctx context.Context, b *Batch[memoryRow]) (PositionRows, error) {
	rows := PositionRows{}
	if !m.metered {
		offsets, err := b.Offsets(ctx)
		maps.Copy(rows, offsets)
		maps.Copy(rows, b.Metadata())
		return rows, err
	}
	for _, s := range b.Swaps() {
		if now, exists := m.positions[s.Key]; exists != (s.Old != nil) || exists && now != *s.Old {
			return nil, ErrPositionsMoved
		}
		rows[s.Key] = s.New
	}
	return rows, nil
}

func applyRow(records map[string]record, op change.Op, id string, values map[string]string) {
	switch op {
	case change.Truncate:
		clear(records)
	case change.Delete:
		delete(records, id)
	default:
		if records[id] == nil {
			records[id] = record{}
		}
		maps.Copy(records[id], values)
		maps.DeleteFunc(records[id], func(_, value string) bool { return value == "" })
	}
}

func (*memory) Refuses(error) bool               { return false }
func (*memory) ParseType(sql string) change.Type { return change.ParseType(sql) }

func (*memory) Retype(Target[memoryRow], Column, change.Type, bool) ([]string, error) {
	return nil, Refusef("it runs no SQL")
}

func (m *memory) Run(ctx context.Context, s Script[memoryRow], b *Batch[memoryRow]) error {
	if len(s.Statements) > 0 {
		return Refusef("it runs no SQL")
	}
	return m.Apply(ctx, b)
}
