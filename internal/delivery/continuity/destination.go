package continuity

import (
	"maps"
	"slices"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

// Unidentified is the Database of a destination that has no id yet. It never appears in a checkpoint.
const Unidentified = "?"

// Contents is what one output's destination has stored for one consumer group.
type Contents struct {
	// Name names the output in logs and errors.
	Name string
	// Target is zero for files. Consumers take files away, so a missing position there proves nothing.
	Target
	// Output is the digest of the name under which this output stores positions.
	Output string
	// Outputs has what is stored under each such digest, including other outputs'.
	Outputs map[string]*Stored
	// Read has the last record that the pipeline is known to have processed, whether or not it was written here.
	Read map[dedup.Key]message.Position
	// Routed is set for an output under a switch, and Sole for the stream's only output.
	Routed, Sole bool

	destination Destination
}

// Stored is what a destination keeps under one output's name.
type Stored struct {
	Held map[dedup.Key]Held
	// Filled has the names of the tables that the output has written to.
	Filled []string
}

// Held returns this output's stored position in a source.
func (c Contents) Held(key dedup.Key) Held { return c.under(c.Output).Held[key] }

func (c Contents) under(output string) Stored {
	if stored := c.Outputs[output]; stored != nil {
		return *stored
	}
	return Stored{}
}

// Keys lists the sources for which this output has a stored position or a last record read.
func (c Contents) Keys() []dedup.Key {
	return slices.AppendSeq(slices.Collect(maps.Keys(c.Read)), maps.Keys(c.under(c.Output).Held))
}

func (c Contents) storedOffset(output string, key dedup.Key) (dedup.StoredOffset, bool) {
	if stored := c.under(output).Held[key].Offset; stored != nil {
		return *stored, true
	}
	return dedup.StoredOffset{}, false
}

// IsTable reports whether the destination keeps its positions permanently.
func (c Contents) IsTable() bool { return c.Database != "" }

// ResumePoint is the offset from which a destination needs its source to be read.
type ResumePoint struct {
	Offset int64
	// Partial is set if the destination has that record, but may lack some of the messages that a processor made from it.
	Partial bool
}

// Next is the first offset of which the destination has nothing.
func (p ResumePoint) Next() int64 {
	if p.Partial {
		return p.Offset + 1
	}
	return p.Offset
}

// End returns where the destination ends, if it has anything from the source.
func (c Contents) End(key dedup.Key) (ResumePoint, bool) { return c.endOf(c.Output, key) }

func (c Contents) endOf(output string, key dedup.Key) (ResumePoint, bool) {
	stored, hasStored := c.storedOffset(output, key)
	hasStored = hasStored && stored.Last(key.Source).Offset >= 0 // otherwise it covers no record
	// In a transaction log, the last record read may have overtaken others.
	if read, ok := c.Read[key]; ok && output == c.Output && !key.Source.IsLog() && (!hasStored || read.Offset > stored.Last(key.Source).Offset) {
		return ResumePoint{Offset: read.Offset + 1}, true
	}
	return ResumePoint{Offset: stored.Offset, Partial: stored.Count > 0}, hasStored
}

// Last returns the latest record that the destination knows of. The source must still have the same record there.
func (c Contents) Last(key dedup.Key) (message.Position, bool) {
	read, known := c.Read[key]
	stored, hasStored := c.storedOffset(c.Output, key)
	last := stored.Last(key.Source)
	// In a transaction log, a stored position may be an LSN at which there was no change.
	if known && (!hasStored || read.Offset >= last.Offset || key.Source.IsLog()) {
		return read, true
	}
	return last, hasStored && last.Offset >= 0
}
