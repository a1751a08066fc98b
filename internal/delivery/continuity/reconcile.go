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
	Receipts []Receipt
}

// Gap is a destination that lacks records that were acknowledged.
type Gap struct {
	// Output names it.
	Output string
	// From is where the source must rewind to.
	From Place
	// Stored is the destination's last stored offset, if it has one.
	Holds *dedup.StoredOffset
	// Cause says how the gap came about. It follows the output's name in a sentence.
	Cause string
}

// Result is what [Reconcile] finds.
type Verdict struct {
	// Mismatch is set if the checkpoint was made for other destinations than the pipeline's. Its text follows the checkpoint's name.
	Foreign error
	Gaps    []Gap
	// Added names the new cases of a switch, which start where the source is.
	Added []string
	// Outputs replaces the checkpoint's, once all of the above is fixed or skipped.
	Receipts []Receipt
}

// Reconcile compares a checkpoint with what the stream's destinations have stored.
func Reconcile(cp Checkpoint, found Found) (v Verdict) {
	mine := slices.DeleteFunc(slices.Clone(found.Contents), func(c Contents) bool { return !c.IsTable() })
	if len(mine) == 0 && found.Unchecked {
		return v
	} else if len(mine) == 0 {
		mine = []Contents{{}} // a table that is added later must find out that it has missed records
	}
	v.Added, v.Foreign = cp.judgeTargets(mine)

	for _, c := range mine {
		r := Receipt{Target: c.Target, Output: c.Output, From: cp.Offset}
		if i := slices.IndexFunc(cp.Receipts, c.owns); i >= 0 {
			r.From = cp.Receipts[i].From
		}
		r.Set(c.Held(cp.Key))
		v.Receipts = append(v.Receipts, r)
	}
	for _, r := range cp.Receipts {
		if r.Database == "" {
			continue
		}
		own := slices.IndexFunc(mine, func(c Contents) bool { return c.owns(r) })
		same := slices.IndexFunc(mine, func(c Contents) bool { return c.Target == r.Target })
		switch {
		case own >= 0:
			v.compare(cp, r, mine[own])
			continue
		case same < 0:
			if r.Left == nil {
				r.Left = &cp.Offset
			}
		default: // the output was renamed, and its old positions count until it has new ones
			c := mine[same]
			if _, marked := c.mark(c.Output, cp.Key); !marked || r.Left != nil {
				v.compare(cp, r, c)
				r.Set(c.under(r.Output).Held[cp.Key])
			}
			r.Left, r.Renamed = nil, true
		}
		if len(v.Receipts) < len(mine)+maxRetired {
			v.Receipts = append(v.Receipts, r)
		}
	}
	return v
}

func (c Contents) owns(r Receipt) bool { return c.Target == r.Target && c.Output == r.Output }

// Adopt gives a database with no id the id in the checkpoint, if it has positions for the same source and
// output: it is then a backup from before Foz stored ids. Call it before [Reconcile], inside [Outputs.Check].
func (found Found) Adopt(cp Checkpoint) {
	sameSource := func(key dedup.Key) bool {
		key.Source.Partition = cp.Key.Source.Partition
		return key == cp.Key
	}
	for i, c := range found.Contents {
		for _, r := range cp.Receipts {
			if c.Database == Unidentified && r.Tables == c.Tables && r.Output == c.Output && r.Left == nil && slices.ContainsFunc(c.Keys(), sameSource) {
				found.Contents[i].Database = r.Database
				break
			}
		}
	}
}

// sharedByTwoPipelines tells two pipelines that share a target from one whose output was renamed and then renamed back.
func (cp Checkpoint) tookTurns(c Contents) bool {
	if !slices.ContainsFunc(cp.Receipts, func(r Receipt) bool { return c.owns(r) && r.Renamed }) {
		return false
	}
	ours := c.under(c.Output).Filled
	return len(ours) > 0 && slices.ContainsFunc(cp.Receipts, func(r Receipt) bool {
		theirs := c.under(r.Output).Filled
		return r.Target == c.Target && !r.Renamed && len(theirs) > 0 && !slices.ContainsFunc(theirs, func(table string) bool { return slices.Contains(ours, table) })
	})
}

// checkTargets allows outputs to be removed, and a switch to gain cases. Any other change would leave a destination incomplete.
func (cp Checkpoint) judgeTargets(mine []Contents) (added []string, err error) {
	var used, missing bool
	for _, r := range cp.Receipts {
		if r.Left == nil && (r.Stored != nil || r.Writes > 0 || cp.Offset > r.From) {
			here := slices.ContainsFunc(mine, func(c Contents) bool { return c.Target == r.Target })
			used, missing = true, missing || !here
		}
	}
	if !used {
		return nil, nil
	}
	for _, c := range mine {
		i := slices.IndexFunc(cp.Receipts, func(r Receipt) bool { return r.Target == c.Target })
		switch {
		case !c.IsTable() && missing:
			return nil, errors.New("has been feeding a database that this pipeline doesn't write to, and that database would miss every record that this pipeline reads")
		case missing && (i < 0 || cp.Receipts[i].Left != nil):
			return nil, fmt.Errorf("has been feeding another destination, so %s would get only a part of the records. "+
				"Either another pipeline uses it, or the database, its table of positions, or the output's schema or table is not the same as before", c.Name)
		case cp.tookTurns(c):
			return nil, fmt.Errorf("has been feeding other tables, through another output, since it last fed %s: another pipeline uses it, and each gets only a part of the records", c.Name)
		case i < 0 && !c.Routed:
			return nil, fmt.Errorf("has been feeding other outputs; %s is new to it, and lacks all the records that were read before", c.Name)
		case i < 0:
			added = append(added, c.Name)
		}
	}
	return added, nil
}

func (v *Verdict) compare(cp Checkpoint, r Receipt, c Contents) {
	held := c.under(r.Output).Held[cp.Key]
	gap := Gap{Output: c.Name, From: Place{Offset: r.From}, Holds: held.Offset}
	if r.exceeds(held) {
		if end, ok := c.endOf(r.Output, cp.Key); ok {
			gap.From = end
		}
		gap.Cause = "is behind the position that it had stored, as after a restore or a failover"
	} else if r.Left != nil && *r.Left < cp.Offset {
		gap.From, gap.Cause = Place{Offset: *r.Left}, "was left out of the pipeline for a time"
	} else {
		return
	}
	v.Gaps = append(v.Gaps, gap)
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
