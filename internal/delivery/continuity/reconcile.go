package continuity

import (
	"errors"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

// maxRetired bounds the states that are kept for outputs that the pipeline no longer has.
const maxRetired = 8

// Checkpoint is where a source will resume, and what its outputs had stored by then.
type Checkpoint struct {
	Key    dedup.Key
	Offset int64
	// Outputs is empty if the checkpoint is new, was set by hand or was written by an earlier release.
	Outputs []OutputState
}

// Gap is a destination that lacks records that were acknowledged.
type Gap struct {
	// Output names it.
	Output string
	// From is where the source must rewind to.
	From ResumePoint
	// Stored is the destination's last stored offset, if it has one.
	Stored *dedup.StoredOffset
	// Cause says how the gap came about. It follows the output's name in a sentence.
	Cause string
}

// Result is what [Reconcile] finds.
type Result struct {
	// Mismatch is set if the checkpoint was made for other destinations than the pipeline's. Its text follows the checkpoint's name.
	Mismatch error
	Gaps     []Gap
	// Added names the new cases of a switch, which start where the source is.
	Added []string
	// Outputs replaces the checkpoint's, once all of the above is fixed or skipped.
	Outputs []OutputState
}

// Reconcile compares a checkpoint with what the stream's destinations have stored.
func Reconcile(cp Checkpoint, destinations Destinations) (result Result) {
	tables := slices.DeleteFunc(slices.Clone(destinations.States), func(c Contents) bool { return !c.IsTable() })
	if len(tables) == 0 && destinations.Unchecked {
		return result
	} else if len(tables) == 0 {
		tables = []Contents{{}} // a table that is added later must find out that it has missed records
	}
	result.Added, result.Mismatch = cp.checkTargets(tables)

	for _, c := range tables {
		state := OutputState{Target: c.Target, Output: c.Output, From: cp.Offset}
		if i := slices.IndexFunc(cp.Outputs, c.owns); i >= 0 {
			state.From = cp.Outputs[i].From
		}
		state.Set(c.Held(cp.Key))
		result.Outputs = append(result.Outputs, state)
	}
	for _, state := range cp.Outputs {
		if state.Database == "" {
			continue
		}
		own := slices.IndexFunc(tables, func(c Contents) bool { return c.owns(state) })
		same := slices.IndexFunc(tables, func(c Contents) bool { return c.Target == state.Target })
		switch {
		case own >= 0:
			result.compare(cp, state, tables[own])
			continue
		case same < 0:
			if state.RemovedAt == nil {
				state.RemovedAt = &cp.Offset
			}
		default: // the output was renamed, and its old positions count until it has new ones
			c := tables[same]
			if _, hasStored := c.storedOffset(c.Output, cp.Key); !hasStored || state.RemovedAt != nil {
				result.compare(cp, state, c)
				state.Set(c.under(state.Output).Held[cp.Key])
			}
			state.RemovedAt, state.Renamed = nil, true
		}
		if len(result.Outputs) < len(tables)+maxRetired {
			result.Outputs = append(result.Outputs, state)
		}
	}
	return result
}

func (c Contents) owns(state OutputState) bool {
	return c.Target == state.Target && c.Output == state.Output
}

// Adopt gives a database with no id the id in the checkpoint, if it has positions for the same source and
// output: it is then a backup from before Foz stored ids. Call it before [Reconcile], inside [Outputs.Check].
func (destinations Destinations) Adopt(cp Checkpoint) {
	sameSource := func(key dedup.Key) bool {
		key.Source.Partition = cp.Key.Source.Partition
		return key == cp.Key
	}
	for i, c := range destinations.States {
		for _, state := range cp.Outputs {
			if c.Database == Unidentified && state.Tables == c.Tables && state.Output == c.Output && state.RemovedAt == nil && slices.ContainsFunc(c.Keys(), sameSource) {
				destinations.States[i].Database = state.Database
				break
			}
		}
	}
}

// sharedByTwoPipelines tells two pipelines that share a target from one whose output was renamed and then renamed back.
func (cp Checkpoint) sharedByTwoPipelines(c Contents) bool {
	if !slices.ContainsFunc(cp.Outputs, func(state OutputState) bool { return c.owns(state) && state.Renamed }) {
		return false
	}
	ours := c.under(c.Output).Filled
	return len(ours) > 0 && slices.ContainsFunc(cp.Outputs, func(state OutputState) bool {
		theirs := c.under(state.Output).Filled
		return state.Target == c.Target && !state.Renamed && len(theirs) > 0 && !slices.ContainsFunc(theirs, func(table string) bool { return slices.Contains(ours, table) })
	})
}

// checkTargets allows outputs to be removed, and a switch to gain cases. Any other change would leave a destination incomplete.
func (cp Checkpoint) checkTargets(tables []Contents) (added []string, err error) {
	var used, missing bool
	for _, state := range cp.Outputs {
		if state.RemovedAt == nil && (state.Stored != nil || state.Writes > 0 || cp.Offset > state.From) {
			here := slices.ContainsFunc(tables, func(c Contents) bool { return c.Target == state.Target })
			used, missing = true, missing || !here
		}
	}
	if !used {
		return nil, nil
	}
	for _, c := range tables {
		i := slices.IndexFunc(cp.Outputs, func(state OutputState) bool { return state.Target == c.Target })
		switch {
		case !c.IsTable() && missing:
			return nil, errors.New("has been feeding a database that this pipeline doesn't write to, and that database would miss every record that this pipeline reads")
		case missing && (i < 0 || cp.Outputs[i].RemovedAt != nil):
			return nil, fmt.Errorf("has been feeding another destination, so %s would get only a part of the records. "+
				"Either another pipeline uses it, or the database, its table of positions, or the output's schema or table is not the same as before", c.Name)
		case cp.sharedByTwoPipelines(c):
			return nil, fmt.Errorf("has been feeding other tables, through another output, since it last fed %s: another pipeline uses it, and each gets only a part of the records", c.Name)
		case i < 0 && !c.Routed:
			return nil, fmt.Errorf("has been feeding other outputs; %s is new to it, and lacks all the records that were read before", c.Name)
		case i < 0:
			added = append(added, c.Name)
		}
	}
	return added, nil
}

func (result *Result) compare(cp Checkpoint, state OutputState, c Contents) {
	position := c.under(state.Output).Held[cp.Key]
	gap := Gap{Output: c.Name, From: ResumePoint{Offset: state.From}, Stored: position.Offset}
	if state.exceeds(position) {
		if end, ok := c.endOf(state.Output, cp.Key); ok {
			gap.From = end
		}
		gap.Cause = "holds less than it had stored, as after a restore or a failover"
	} else if state.RemovedAt != nil && *state.RemovedAt < cp.Offset {
		gap.From, gap.Cause = ResumePoint{Offset: *state.RemovedAt}, "was left out of the pipeline for a time"
	} else {
		return
	}
	result.Gaps = append(result.Gaps, gap)
}

// StopError stops an input until an operator fixes or skips its cause. Unlike other errors, it is not retried.
type StopError struct{ Err error }

func (e StopError) Error() string { return e.Err.Error() }

// Stopf formats a [StopError].
func Stopf(format string, args ...any) error { return StopError{fmt.Errorf(format, args...)} }

// StopAtGap returns the [StopError] for a gap. The text gives its cause and what to do.
func StopAtGap(source message.Source, text string) error {
	return Stopf("the input has stopped at a gap in %v: %s", source, text)
}
