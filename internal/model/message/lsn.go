package message

import (
	"cmp"
	"fmt"
	"math"
)

// In place of a partition number, these make a [Source] a database's transaction log.
const (
	PostgresLog  int32 = -1
	SQLServerLog int32 = -2
)

// IsLog reports whether the source is a database's transaction log.
func (s Source) IsLog() bool { return s.Partition < 0 }

// LSN is a log sequence number. PostgreSQL's is all in Block. SQL Server's has ten bytes, of which Slot is the last two.
type LSN struct {
	Block int64  `json:"block"`
	Slot  uint16 `json:"slot"`
}

// Compare orders two LSNs of one log.
func (a LSN) Compare(b LSN) int {
	return cmp.Or(cmp.Compare(a.Block, b.Block), cmp.Compare(a.Slot, b.Slot))
}

// Text formats the LSN as that kind of database does.
func (a LSN) Text(log int32) string {
	if log == PostgresLog {
		return fmt.Sprintf("%X/%X", a.Block>>32, uint32(a.Block))
	}
	return fmt.Sprintf("%08X:%08X:%04X", a.Block>>32, uint32(a.Block), a.Slot)
}

// In a transaction log, a position's Offset is its LSN's Block. Its Row has the Slot, then a bit
// for the rows of a snapshot taken there, then a count. Outputs store these for deduplication.
const (
	snapshotBit = 1 << 40
	slotShift   = 41
)

// FirstRow is the Row of the first change committed at a, or of the first row of a snapshot.
func (a LSN) FirstRow(snapshot bool) int64 {
	if snapshot {
		return int64(a.Slot)<<slotShift | snapshotBit
	}
	return int64(a.Slot) << slotShift
}

// InSnapshot reports whether a position in a transaction log is that of a snapshot's row.
func (p Position) InSnapshot() bool { return p.Row&snapshotBit != 0 }

// Before returns the last LSN before the position's transaction.
func (p Position) Before() LSN {
	if slot := uint16(p.Row >> slotShift); slot > 0 {
		return LSN{p.Offset, slot - 1}
	}
	return LSN{p.Offset - 1, math.MaxUint16}
}

func (p Position) inLog() string {
	what := "change"
	if p.InSnapshot() {
		what = "snapshot row"
	}
	at := LSN{p.Offset, uint16(p.Row >> slotShift)}
	return fmt.Sprintf("%s LSN %s %s %d", p.Source.Name, at.Text(p.Source.Partition), what, p.Row%snapshotBit+1)
}
