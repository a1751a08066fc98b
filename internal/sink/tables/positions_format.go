package tables

import (
	"strconv"
	"strings"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

// PositionsFormat is the version of what a row of the positions table means.
const PositionsFormat = 1

// PositionKey is the primary key of the positions table.
type PositionKey struct {
	Output string
	dedup.Key
}

// PositionValues is a row's columns epoch, offset, row and messages.
type PositionValues [4]int64

// PositionRows are rows of the positions table.
type PositionRows map[PositionKey]PositionValues

// StoredPosition is a row as a dialect reads it.
type StoredPosition struct {
	Key    PositionKey
	Values PositionValues
	Format int
	// TableOID is the [TableID.OID] of the positions table itself.
	TableOID int64
}

// Beside its offsets, the table has metadata rows: these, and those of marks.go, feeds.go and stopped.go. They are kept
// there so that they need no more privileges, are restored with the offsets, and are deleted with those of their reader.
const (
	// metadataOffset is in column offset of every metadata row, and of no other.
	metadataOffset = -1

	// The database's id is in row.
	idOutput = "#id"
	// The last record that was read has its epoch, its offset in row, and its checksum in messages.
	readSuffix = " #read"
	// The count of transactions is in row.
	writesSuffix = " #writes"
	// A table that was written has the positions table's OID in row, and its own in messages. The lowest
	// bit of epoch is set if its name is case-sensitive, and the others are the source table's checksum.
	tableInfix = " #table "
)

var idKey = PositionKey{Output: idOutput}

func offsetValues(m dedup.StoredOffset) PositionValues {
	return PositionValues{m.Epoch, m.Offset, m.Row, m.Count}
}

func (n PositionValues) offset() dedup.StoredOffset {
	return dedup.StoredOffset{Epoch: n[0], Offset: n[1], Row: n[2], Count: n[3]}
}

func readValues(p message.Position) PositionValues {
	return PositionValues{p.Epoch, metadataOffset, p.Offset, int64(p.Checksum)}
}

func (n PositionValues) read(source message.Source) message.Position {
	return message.Position{Source: source, Epoch: n[0], Offset: n[2], Checksum: uint32(n[3])}
}

// tableOutput is column output of the metadata row for a table.
func (d *Dedup) tableOutput(name Name) string {
	return d.Output + tableInfix + strconv.Quote(name.Schema) + "." + strconv.Quote(name.Table)
}

// tableOf undoes tableOutput.
func (d *Dedup) tableOf(output string) (name Name, ok bool) {
	text, ok := strings.CutPrefix(output, d.Output+tableInfix)
	schema, err := strconv.QuotedPrefix(text)
	if !ok || err != nil {
		return name, false
	}
	name.Schema, _ = strconv.Unquote(schema) // it was just matched
	name.Table, err = strconv.Unquote(strings.TrimPrefix(text[len(schema):], "."))
	return name, err == nil
}

// owns reports whether this output needs to understand a row.
func (d *Dedup) owns(key PositionKey) bool {
	return key == idKey || key.Output == d.Output || strings.HasPrefix(key.Output, d.Output+" #")
}

// outputsOf sorts one reader's rows by the digest of their output's name.
func outputsOf(rows PositionRows) map[string]*continuity.Stored {
	outputs := map[string]*continuity.Stored{}
	of := func(name string) *continuity.Stored {
		digest := continuity.Digest(name)
		if outputs[digest] == nil {
			outputs[digest] = &continuity.Stored{Held: map[dedup.Key]continuity.Held{}}
		}
		return outputs[digest]
	}
	for key, values := range rows {
		if values[1] != metadataOffset {
			of(key.Output).Held[key.Key] = continuity.Held{Offset: new(values.offset()), Writes: rows[PositionKey{key.Output + writesSuffix, key.Key}][2]}
		} else if name, ok := strings.CutSuffix(key.Output, writesSuffix); ok && of(name).Held[key.Key].Offset == nil {
			of(name).Held[key.Key] = continuity.Held{Writes: values[2]}
		} else if name, table, ok := strings.Cut(key.Output, tableInfix); ok {
			of(name).Filled = append(of(name).Filled, table)
		}
	}
	return outputs
}
