package tables

import (
	"strings"

	"github.com/foz-stream/foz/internal/model/change"
)

// Name is a table's name as an event or a config gives it.
type Name struct{ Schema, Table string }

// String is for messages.
func (n Name) String() string { return strings.TrimPrefix(n.Schema+"."+n.Table, ".") }

// TableID is the same for all names that lead to one table. A dialect sets one of its fields.
type TableID struct {
	// OID changes when the table is dropped and created again.
	OID int64
	// SQL is the quoted name, in a database that has no such numbers.
	SQL string
}

// Table is a description of a target table. When the table changes, it is replaced by a new one.
type Table struct {
	// ID is zero if the table doesn't exist.
	ID TableID
	// Schema is where the table is, or would be created.
	Schema       change.Named
	SchemaExists bool
	// Reserved is set for a table of Foz's own or of the database's, which no event may write.
	Reserved bool

	// SQL is the quoted name, and Label the plain one.
	SQL, Label string
	// Version changes with anything that the dialect has read about the table.
	Version string
	Columns []Column
	// Primary indexes the primary key's columns.
	Primary []int
	// RowKey is Primary, or else the key that a [Rekeyer] has added.
	RowKey []int
	// NoKey says why rows can't be found by any key, if they can't.
	NoKey error

	// Referenced is set if a delete may be refused for, or reach, the rows of other tables.
	Referenced bool
	// Trigger names a trigger that fires, and Cascades are the tables that a cascading foreign key ties it to.
	// Both are empty once the config has said whether those should act.
	Trigger  string
	Cascades []TableID

	outdated bool
	// harmless is set once those have been found to repeat nothing that the source has done.
	harmless bool
}

// Column is a column of a [Table].
type Column struct {
	change.Named
	// Label is its name and type, for errors.
	Label  string
	Family change.Family
	// Type has no family if the column can't be widened.
	Type    change.Type
	NotNull bool
	// Default is set if a row that leaves it out may get a value. Only a dialect with [Traits.Keyless] sets it.
	Default bool
	// Generated is set if the database computes it, so that an event's value is ignored.
	Generated bool
}

// Description implements [Target].
func (t *Table) Description() *Table { return t }

// Exists reports whether the table existed when it was described.
func (t *Table) Exists() bool { return t.ID != TableID{} }

// Invalidate makes the writer describe the table again before it binds another event to it.
func (t *Table) Invalidate() { t.outdated = true }

// Outdated reports whether the table is to be described again.
func (t *Table) Outdated() bool { return t.outdated }

func (t *Table) columnNames() []change.Named {
	names := make([]change.Named, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = c.Named
	}
	return names
}

// Quote writes a name, or a schema and a name, as standard SQL does.
func Quote(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
	}
	return strings.Join(quoted, ".")
}

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// Literal quotes text for a database in whose strings a backslash is an escape.
func Literal(text string) string { return "'" + literalEscapes.Replace(text) + "'" }
