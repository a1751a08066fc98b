package tables

import (
	"context"
	"strconv"
	"strings"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

// PositionsFormat is the version of what a row of the positions table means.
const PositionsFormat = 1

// RowKey is the primary key of the positions table.
type RowKey struct {
	Output string
	dedup.Key
}

// Numbers is a row's epoch, offset, row and messages.
type Numbers [4]int64

// Rows are rows of the positions table.
type Rows map[RowKey]Numbers

// Beside its positions the table has four kinds of note. They share it so that they
// need no more rights, are restored with it, and go when a reader's positions are deleted.
const (
	// noteOffset is the offset of every note, which no position has.
	noteOffset = -1

	// The database's id is in row.
	idOutput = "#id"
	// The last record that was read has its epoch, its offset in row, and its checksum in messages.
	readSuffix = " #read"
	// The count of transactions is in row.
	writesSuffix = " #writes"
	// A table that was filled has its Home and ID in row and messages. The lowest bit of
	// epoch is set if its name is exact, and the others are the source table's checksum.
	tableInfix = " #table "
)

var idKey = RowKey{Output: idOutput}

// NumbersOf is how a position is stored.
func NumbersOf(m dedup.StoredOffset) Numbers { return Numbers{m.Epoch, m.Offset, m.Row, m.Count} }

// Mark is the position that a row stores.
func (n Numbers) Mark() dedup.StoredOffset {
	return dedup.StoredOffset{Epoch: n[0], Offset: n[1], Row: n[2], Count: n[3]}
}

func readNote(p message.Position) Numbers {
	return Numbers{p.Epoch, noteOffset, p.Offset, int64(p.Checksum)}
}

func (n Numbers) read(source message.Source) message.Position {
	return message.Position{Source: source, Epoch: n[0], Offset: n[2], Checksum: uint32(n[3])}
}

// noteName is the output column of the note on a table.
func (f *Fence) noteName(name Name) string {
	return f.Output + tableInfix + strconv.Quote(name.Schema) + "." + strconv.Quote(name.Table)
}

// tableOf undoes noteName.
func (f *Fence) tableOf(output string) (name Name, ok bool) {
	text, ok := strings.CutPrefix(output, f.Output+tableInfix)
	schema, err := strconv.QuotedPrefix(text)
	if !ok || err != nil {
		return name, false
	}
	name.Schema, _ = strconv.Unquote(schema) // it was just matched
	name.Table, err = strconv.Unquote(strings.TrimPrefix(text[len(schema):], "."))
	return name, err == nil
}

// Owns reports whether this output needs to understand a row.
func (f *Fence) Owns(key RowKey) bool {
	return key == idKey || key.Output == f.Output || strings.HasPrefix(key.Output, f.Output+" #")
}

// outputsOf sorts one reader's rows by the digest of their output's name.
func outputsOf(rows Rows) map[string]*continuity.Stored {
	outputs := map[string]*continuity.Stored{}
	of := func(name string) *continuity.Stored {
		digest := continuity.Digest(name)
		if outputs[digest] == nil {
			outputs[digest] = &continuity.Stored{Held: map[dedup.Key]continuity.Held{}}
		}
		return outputs[digest]
	}
	for key, numbers := range rows {
		if numbers[1] != noteOffset {
			of(key.Output).Held[key.Key] = continuity.Held{Offset: new(numbers.Mark()), Writes: rows[RowKey{key.Output + writesSuffix, key.Key}][2]}
		} else if name, ok := strings.CutSuffix(key.Output, writesSuffix); ok && of(name).Held[key.Key].Offset == nil {
			of(name).Held[key.Key] = continuity.Held{Writes: numbers[2]}
		} else if name, table, ok := strings.Cut(key.Output, tableInfix); ok {
			of(name).Filled = append(of(name).Filled, table)
		}
	}
	return outputs
}

// Located is a table that exists.
type Located struct {
	// Ref is its name, if the target has no numbers for it. The whole is the same for all spellings.
	Ref string
	// ID changes when the table is dropped and made again. It means nothing once Home
	// has changed, as in a restore from a dump. Both are 0 if the target has no such numbers.
	Home, ID int64
}

// Store is what a [Ledger] needs of a target. It connects when first used.
type Store interface {
	// ReadPositions gives a reader's rows and the database's id, and creates no table for them.
	ReadPositions(ctx context.Context, reader string) (Rows, error)
	// WritePositions stores rows in a durable transaction of their own. It never replaces the id.
	WritePositions(ctx context.Context, rows Rows) error
	// Locate gives those of the tables that exist.
	Locate(ctx context.Context, names []Name) (map[Name]Located, error)
	HasRows(ctx context.Context, name Name) (bool, error)
	// DeleteSQL is the statement that removes the rows of the positions table with this output.
	DeleteSQL(output string) string
}
