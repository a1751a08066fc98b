package continuity

import (
	"maps"
	"slices"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

// Unidentified is the Database of a destination that has no id yet. No receipt has it.
const Unidentified = "?"

// Contents is what one output's destination holds of one reader.
type Contents struct {
	// Name is the output's, for people.
	Name string
	// Target is zero for files, which are collected, so that what they lack proves nothing.
	Target
	// Output is the digest of the name under which it stores positions.
	Output string
	// Outputs has what is stored under each such digest, that of other outputs too.
	Outputs map[string]*Stored
	// Read has the last record that the pipeline is known to have dealt with, written here or not.
	Read map[dedup.Key]message.Position
	// Routed is set under a switch, and Sole for the stream's only output.
	Routed, Sole bool

	of Destination
}

// Stored is what is kept under one output's name.
type Stored struct {
	Held map[dedup.Key]Held
	// Filled has the names of the tables that it has filled.
	Filled []string
}

// Held is how far this output has got with a source.
func (c Contents) Held(key dedup.Key) Held { return c.under(c.Output).Held[key] }

func (c Contents) under(output string) Stored {
	if stored := c.Outputs[output]; stored != nil {
		return *stored
	}
	return Stored{}
}

// Keys lists the sources of which this output has a position or a note.
func (c Contents) Keys() []dedup.Key {
	return slices.AppendSeq(slices.Collect(maps.Keys(c.Read)), maps.Keys(c.under(c.Output).Held))
}

func (c Contents) mark(output string, key dedup.Key) (dedup.StoredOffset, bool) {
	if mark := c.under(output).Held[key].Offset; mark != nil {
		return *mark, true
	}
	return dedup.StoredOffset{}, false
}

// IsTable reports whether the destination keeps its positions for good.
func (c Contents) IsTable() bool { return c.Database != "" }

// Place is where a destination needs its source to go on.
type Place struct {
	Offset int64
	// Begun is set if it has that record already, unless a processor made more of it.
	Begun bool
}

// Next is the first offset of which the destination has nothing.
func (p Place) Next() int64 {
	if p.Begun {
		return p.Offset + 1
	}
	return p.Offset
}

// End is where the destination ends, if it has anything of the source.
func (c Contents) End(key dedup.Key) (Place, bool) { return c.endOf(c.Output, key) }

func (c Contents) endOf(output string, key dedup.Key) (Place, bool) {
	mark, marked := c.mark(output, key)
	marked = marked && mark.Last(key.Source).Offset >= 0 // else it covers nothing
	// In a log, the last record may have overtaken others.
	if read, ok := c.Read[key]; ok && output == c.Output && !key.Source.IsLog() && (!marked || read.Offset > mark.Last(key.Source).Offset) {
		return Place{Offset: read.Offset + 1}, true
	}
	return Place{Offset: mark.Offset, Begun: mark.Count > 0}, marked
}

// Last is the latest record that the destination knows of. The source must still agree with it.
func (c Contents) Last(key dedup.Key) (message.Position, bool) {
	read, known := c.Read[key]
	mark, marked := c.mark(c.Output, key)
	last := mark.Last(key.Source)
	// In a log, a position may be of a place where there was no change.
	if known && (!marked || read.Offset >= last.Offset || key.Source.IsLog()) {
		return read, true
	}
	return last, marked && last.Offset >= 0
}
