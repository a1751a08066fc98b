package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/delivery/operator"
)

// judge ends a round. With late, a suspect that is still changing is undecided.
func (c *Check) judge(ctx context.Context, open *[]*suspect, behind lag, round int, late bool) error {
	var different, left []*suspect
	for _, s := range *open {
		t := s.target
		if s.steady++; s.sourceMoved || s.targetMoved {
			s.steady = 0
		}
		proved := !s.sourceMoved && s.expected.version != 0 || !s.targetMoved && s.actual.version != 0
		switch why := behind.of(t.sources); {
		case why != "":
			t.undecided, t.unsure = t.undecided+1, why
		case t.mayKeep != "" && s.kind() == Extra && (proved || s.steady >= steadyRounds):
			t.undecided, t.unsure = t.undecided+1, "the source lacks them, but "+t.mayKeep+". If they are another's, add --ignore-extra"
		case proved, s.steady >= steadyRounds:
			s.wrong, different = nil, append(different, s)
		case round >= wrongRounds && len(s.wrong) > 0 && s.direct:
			different = append(different, s)
		case late:
			t.undecided, t.unsure = t.undecided+1, fmt.Sprintf("they have kept changing for %v, and never matched", c.Wait)
		default:
			left = append(left, s)
		}
	}
	c.sumUp(*open, different)
	*open = slices.DeleteFunc(left, (*suspect).isSummed)
	var listed []*suspect
	for _, s := range different {
		if s.count(); len(s.target.listed) < c.MaxKeys && s.kind() != "" {
			s.target.listed, listed = append(s.target.listed, s), append(listed, s)
		}
		s.versions = nil
	}
	if !c.ShowValues {
		return nil
	}
	// The copies take the samples, so that the verdicts stay as they are.
	copies := make([]*suspect, len(listed))
	for i, s := range listed {
		copies[i] = &suspect{target: s.target, key: s.key, source: s.source, id: s.id, direct: s.direct}
	}
	err := cmp.Or(c.sampleTargets(ctx, copies, true, true), c.lookUpSources(ctx, copies, 0, true), c.scanSources(ctx, copies, 0, true))
	for i, s := range listed {
		s.expectedValues, s.actualValues = copies[i].expectedValues, copies[i].actualValues
	}
	return err
}

// maxUnsummed is how many rows are listed though a column differs in all of them.
const maxUnsummed = 20

func isNearlyAll(n, all int64) bool { return n > 1 && n*10 >= all*9 }

// sumUp marks the columns that the first pass found to differ nearly everywhere, once it is clear that lag was not why.
func (c *Check) sumUp(open, different []*suspect) {
	targets, groups := groupBy(different, func(s *suspect) *target { return s.target })
	_, all := groupBy(open, func(s *suspect) *target { return s.target })
	for _, t := range targets {
		for i, n := range t.mismatches {
			if t.summed[i] || n <= maxUnsummed || !isNearlyAll(n, t.paired) {
				continue
			}
			confirmed := 0
			for _, s := range groups[t] {
				if slices.Contains(s.differing(), i) {
					confirmed++
				}
			}
			if confirmed > 0 && int64(2*confirmed) >= min(n, int64(len(all[t])), maxPolled) {
				t.summed[i], t.byColumn[i], t.reread = true, n, true
			}
		}
	}
}

// differing lists the columns in which a row that both sides have differs.
func (s *suspect) differing() []int {
	if len(s.wrong) > 0 {
		return slices.DeleteFunc(slices.Clone(s.wrong), func(i int) bool { return s.target.summed[i] })
	} else if s.expected.hashes == "" || s.actual.hashes == "" || s.target.keyless() {
		return nil
	}
	return s.target.differing(s.expected.hashes, s.actual.hashes)
}

// The kinds of difference.
const (
	Missing   = "missing"
	Extra     = "extra"
	Different = "different"
)

// wanted is how many such rows the target should have.
func (s *suspect) wanted() int {
	if s.target.keyless() {
		return s.expected.rows
	}
	return min(s.expected.rows, 1)
}

// kind is "" if it differs only in columns that are summed up.
func (s *suspect) kind() string {
	switch want, got := s.wanted(), s.actual.rows; {
	case got < want:
		return Missing
	case got > want:
		return Extra
	case s.expected.refusal != "" || len(s.differing()) > 0:
		return Different
	}
	return ""
}

// count adds a suspect that differs to its target's counts, and notes how to repair it.
func (s *suspect) count() {
	t, want := s.target, s.wanted()
	switch s.kind() {
	case Missing:
		t.missing += int64(want - s.actual.rows)
	case Extra:
		t.extra += int64(s.actual.rows - want)
	default:
		t.different++
	}
	for _, i := range s.differing() {
		t.byColumn[i]++
	}
	// A row that its source still has, but the processors drop, would not go by being sent again.
	sent := s.expected.rows > 0 && s.actual.rows <= 1 || s.expected.rows == 0 && s.direct && s.deletes
	switch {
	case s.expected.refusal != "":
		t.refusal = s.expected.refusal
	case s.kind() == "":
	case s.kind() == Extra && t.undeleted:
		t.stays = "the processors make no deletes for " + t.view.Label
	case s.kind() == Extra && len(t.sources) > 1:
		t.stays = "Foz removes no rows from " + t.view.Label + ", which several source tables fill"
	case !sent || s.source == nil || t.keyless() || len(s.wrong) > 0 || len(s.source.resend) >= maxResent:
		t.reread = true
	default:
		s.source.resend = append(s.source.resend, resend{operator.RowKey{Values: s.id.Values(), Version: s.expected.version}, s.expected.rows == 0})
	}
}
