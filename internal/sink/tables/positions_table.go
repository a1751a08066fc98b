package tables

import (
	"context"
	"errors"
	"fmt"

	"github.com/foz-stream/foz/internal/model/change"
)

// ownColumn is a column of a table that Foz keeps for itself.
type ownColumn struct {
	name   string
	family change.Family
}

// positionsColumns are the columns of the positions table: the [PositionKey], the [PositionValues], and two more.
var positionsColumns = []ownColumn{
	{"reader", change.Text}, {"output", change.Text}, {"source", change.Text}, {"source_id", change.Text}, {"partition", change.Int32},
	{"epoch", change.Int64}, {"offset", change.Int64}, {"row", change.Int64}, {"messages", change.Int64},
	{"format", change.Int32}, {"updated_at", change.TimestampTZ},
}

const positionsKeyColumns = 5

// openPositions finds the positions table, and with create it creates a missing one.
func (w *Writer[R]) openPositions(ctx context.Context, create bool) (found bool, err error) {
	for created := false; !w.store.opened; created = true {
		target, err := w.dialect.Describe(ctx, w.rules.Positions, nil)
		if err != nil {
			return false, fmt.Errorf("positions_table: %s", err.Error()) // not wrapped, as it is never a bad message
		}
		switch t := target.Description(); {
		case t.Exists():
			w.store.tableSQL, w.store.tableOID, w.store.opened = t.SQL, t.ID.OID, true
		case !create:
			return false, nil
		case created:
			return false, fmt.Errorf("positions_table: %w", errDescribeAgain)
		default:
			if err := w.createOwn(ctx, t, w.rules.Positions.Table, positionsColumns, positionsKeyColumns); err != nil && !errors.Is(err, ErrTableAltered) {
				return false, fmt.Errorf("creating the positions table, %s.%s: %w: grant the privilege, or set positions_table to a schema.table that this role may create",
					t.Schema.Name, w.rules.Positions.Table, err)
			}
		}
	}
	return true, nil
}

// createOwn creates a table whose key is its first columns.
func (w *Writer[R]) createOwn(ctx context.Context, missing *Table, name string, columns []ownColumn, keyColumns int) (err error) {
	t := NewTable{Schema: missing.Schema, SchemaExists: missing.SchemaExists}
	if t.Name, err = w.rules.TableNaming.New(name); err != nil {
		return err
	}
	for _, c := range columns {
		t.Columns = append(t.Columns, NewColumn{Named: change.Named{Name: w.rules.ColumnNaming.Fold(c.name)}, Type: change.Type{Family: c.family, Size: -1}})
	}
	if err := w.chooseTypes(ctx, &change.Event{}, t.Columns); err != nil {
		return err
	}
	for i, c := range t.Columns {
		if t.Columns[i].Definition += " not null"; i < keyColumns {
			t.Primary = append(t.Primary, c.Name)
		}
	}
	return w.dialect.CreateTable(ctx, t)
}
