package sqlserver

import (
	"cmp"
	"context"
	"encoding/binary"
	"time"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// Server is one connection to SQL Server, which keeps no transaction open between calls. Package tsql implements it.
//
// Values have the types that go-mssqldb returns. A key is passed as int64, float64, bool, []byte or string.
type Server interface {
	Database(ctx context.Context) (Database, error)
	// Lock reports whether it got the lock, which lasts as long as the connection.
	Lock(ctx context.Context, name string) (bool, error)
	// Tables lists all the tables that the user can see.
	Tables(ctx context.Context) ([]Table, error)
	// Columns are those of a table or a change table, in order.
	Columns(ctx context.Context, objectID int64) ([]Column, error)
	// Latest is the last commit that the capture job has recorded, or zero.
	Latest(ctx context.Context) (cdc.LSN, time.Time, error)
	// CommitFrom is the first recorded commit at or after lsn, or zero.
	// Its time, like all that Server returns, is on the server's clock with the current UTC offset.
	CommitFrom(ctx context.Context, lsn cdc.LSN) (cdc.LSN, time.Time, error)
	Now(ctx context.Context) (time.Time, error)
	// Masked names the columns of a table or a change table that are masked for the user.
	Masked(ctx context.Context, objectID int64) ([]string, error)
	// Policies names the security policies that filter a table's rows, if the user can see them.
	Policies(ctx context.Context, objectID int64) ([]string, error)
	// Count returns how many rows the user can see, and how many the catalog says there are.
	Count(ctx context.Context, t Table) (visible, stored int64, err error)
	// Instances lists the capture instances, oldest first.
	Instances(ctx context.Context) ([]Instance, error)
	// Changes passes rows of a change table to each, in the order of their positions, until it returns false.
	Changes(ctx context.Context, q ChangeQuery, each func(Change) bool) error
	// Rows passes rows of a table to each, in key order, until it returns false.
	Rows(ctx context.Context, q RowQuery, each func([]any) bool) error
	Close()
}

// Database is the settings and permissions that are checked first.
type Database struct {
	Name, User string
	// Enabled says that CDC is enabled, and Readable that the user may select from schema cdc.
	Enabled, Readable bool
	// SeesPolicies says that no security policy is hidden from the user.
	SeesPolicies bool
	// Fork changes with a restore or a forced failover. It is empty if the server doesn't show it.
	Fork string
	// MaxText is the setting max text repl size: -1 for no limit, and 0 if the server doesn't show it or let it be set.
	MaxText int64
}

// Table is a user table.
type Table struct {
	ID       int64
	Name     cdc.Name
	Readable bool
	// Rows is an estimate.
	Rows int64
	// Parents are the tables that its foreign keys reference.
	Parents []int64
}

// Column is a column as sys.columns has it.
type Column struct {
	Name string
	// Type is a built-in type's name, never an alias.
	Type string
	// Length is in bytes, and -1 for max.
	Length, Precision, Scale int
	Collation                string
	Computed                 bool
	// Recoded marks text whose code page is not the database's. The capture
	// job converts it through the database's, which can lose characters.
	Recoded bool
	// Ordinal is its bit in a change table's update mask, and KeyOrdinal its position
	// in a table's primary key or an instance's index. Both count from 1; 0 is none.
	Ordinal, KeyOrdinal int
}

// Instance is a capture instance.
type Instance struct {
	// ID is the object id of its change table, and Source that of the table that it captures.
	ID, Source int64
	Name       string
	// Min is its start LSN. It is zero until the capture job has seen the instance, or if the user lacks the gating role.
	Min cdc.LSN
}

// The values of __$operation.
const (
	OpDelete = iota + 1
	OpInsert
	OpBefore
	OpAfter
)

// ChangePosition orders the rows of all change tables.
type ChangePosition struct {
	LSN cdc.LSN
	// Command is NoCommand where the server recorded none.
	Command  int64
	Sequence cdc.LSN
	Op       int
}

// NoCommand sorts first, as NULL does.
const NoCommand = -1

// Compare gives the order in which changes were made.
func (a ChangePosition) Compare(b ChangePosition) int {
	return cmp.Or(a.LSN.Compare(b.LSN), cmp.Compare(a.Command, b.Command), a.Sequence.Compare(b.Sequence), cmp.Compare(a.Op, b.Op))
}

// Change is a row of a change table.
type Change struct {
	ChangePosition
	Committed time.Time
	Mask      []byte
	Values    []any
}

// ChangeQuery asks for up to Limit changes committed after From, up to and including To.
type ChangeQuery struct {
	Instance string
	Columns  []Column
	// Commands says that the change table has __$command_id.
	Commands bool
	From, To cdc.LSN
	// After, if set, is the position of the last row of the previous page.
	After *ChangePosition
	Limit int
}

// RowQuery asks for up to Limit rows with keys after Values, or with that key if Exact is set.
type RowQuery struct {
	Table        cdc.Name
	Columns, Key []Column
	// Values is nil to start at the first row.
	Values []any
	Exact  bool
	Limit  int
}

// ParseLSN reads the server's ten bytes. Anything else, such as NULL, is zero.
func ParseLSN(b []byte) cdc.LSN {
	if len(b) != 10 {
		return cdc.LSN{}
	}
	return cdc.LSN{Block: int64(binary.BigEndian.Uint64(b)), Slot: binary.BigEndian.Uint16(b[8:])}
}

// LSNBytes encodes an LSN as the server's ten bytes.
func LSNBytes(lsn cdc.LSN) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint64(nil, uint64(lsn.Block)), lsn.Slot)
}

// previous is sys.fn_cdc_decrement_lsn.
func previous(lsn cdc.LSN) cdc.LSN {
	if lsn.Slot == 0 {
		lsn.Block--
	}
	lsn.Slot--
	return lsn
}
