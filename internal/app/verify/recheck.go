package verify

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/redact"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// A round reads the target and then the source, waits until the target has all that the source then had, and reads both again.
// If either side's row has kept its version all that time, no change of it was on the way, so a difference is real. A row
// that changes is sampled all the while, and is equal once the target has a version that the source was seen to have.

const (
	// suspectBudget is the memory for the suspects that are checked together, and versionBudget that for their versions.
	suspectBudget, versionBudget = 24 << 20, 24 << 20
	suspectOverhead              = 600
	// steadyRounds is how many rounds it takes where neither side has versions, as a row may change and change back.
	steadyRounds = 3
	// wrongRounds is how many it takes to blame a column that stays the same in a row that doesn't.
	wrongRounds = 5
	// maxPolled is how many suspects are sampled during a wait, though they have not been seen to change.
	maxPolled = 1000
	// maxResent is the most rows of a table that a repair sends by their keys.
	maxResent = 100_000
)

func (c *Check) recheck(ctx context.Context, spooled *spool) error {
	var batch []*suspect
	var size int
	seen := map[string]bool{}
	flush := func() error {
		open := batch
		batch, size, seen = nil, 0, map[string]bool{}
		for len(open) > 0 {
			err := c.resolve(ctx, &open)
			failure, ok := errors.AsType[tableError](err)
			if !ok || ctx.Err() != nil {
				return err
			}
			t := failure.target // DDL is the usual cause
			t.doubt, t.again, t.unread = redact.Error(err), true, true
			open = slices.DeleteFunc(open, func(s *suspect) bool { return s.target == t })
		}
		return nil
	}
	err := spooled.each(3, func(fields []string) error {
		s := c.parseSuspect(fields[0], fields[1], fields[2])
		if seen[fields[0]] || s.target.unread || s.isSummed() {
			return nil
		} else if t := s.target; t.rescanned && t.missing+t.extra+t.different > maxPolled { // each batch would read the whole table again
			t.undecided, t.reread, t.unsure = t.undecided+1, true, "Foz has not looked at them again, with so many that differ"
			return nil
		}
		seen[fields[0]], batch = true, append(batch, s)
		if size += suspectOverhead + 3*len(fields[0]) + 3*len(fields[1]); size < suspectBudget {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

func (c *Check) parseSuspect(id, data, columns string) *suspect {
	t := c.targets[numberOf(id)]
	s := &suspect{target: t, key: id[numberSize:], raw: binary.LittleEndian.Uint64([]byte(data[headSize-hashSize : headSize]))}
	if key := data[headSize+len(t.hashesOf(data)):]; key != "" && !t.keyless() {
		s.source, s.id = c.sources[numberOf(data[1:])], cdc.Key(key)
	}
	for ; columns != ""; columns = columns[numberSize:] {
		s.columns = append(s.columns, numberOf(columns))
	}
	s.wrong = slices.Clone(s.columns)
	return s
}

// isSummed counts a suspect that differs only in columns that differ nearly everywhere, and reports whether it is one.
func (s *suspect) isSummed() bool {
	if len(s.columns) == 0 || slices.ContainsFunc(s.columns, func(i int) bool { return !s.target.summed[i] }) {
		return false
	}
	s.target.different++
	return true
}

// guessSource takes the source's key to be the target's: by the columns' names, or else in their order.
func (s *suspect) guessSource() {
	t := s.target
	if t.view == nil || len(t.sources) != 1 || len(t.key) == 0 || len(t.key) != len(t.sources[0].Key) {
		return
	}
	var values []string
	cells := keyCells(s.key)
	for n, name := range t.sources[0].KeyNames() {
		if named := slices.Index(t.key, t.view.Column(name)); named >= 0 {
			n = named
		}
		values = append(values, t.view.Text(t.key[n], cells[n]))
	}
	s.source, s.id = t.sources[0], cdc.NewKey(values)
}

// findDirect marks the suspects that their source row's delete would remove. Their key then depends on that row's key alone.
func (c *Check) findDirect(ctx context.Context, suspects []*suspect) error {
	known := slices.DeleteFunc(slices.Clone(suspects), func(s *suspect) bool { return s.source == nil })
	guessed := slices.DeleteFunc(slices.Clone(suspects), func(s *suspect) bool { return s.source != nil })
	for _, s := range guessed {
		s.guessSource()
	}
	mark := func(s *suspect, _ cdc.ReadRow, e *expected) {
		s.direct = s.target.view == nil || e != nil && e.isDelete() && len(s.target.sources) == 1
	}
	err := cmp.Or(c.eachSourceRow(ctx, known, true, false, mark), c.eachSourceRow(ctx, guessed, true, false, mark))
	for _, s := range guessed {
		if !s.direct {
			s.source, s.id = nil, ""
		}
	}
	return err
}

// resolve takes each suspect out of open once it has a verdict.
func (c *Check) resolve(ctx context.Context, open *[]*suspect) error {
	c.doing(fmt.Sprintf("Looking again at %d rows", len(*open)))
	if err := c.findDirect(ctx, *open); err != nil {
		return err
	}
	if err := c.sample(ctx, open, *open, true); err != nil {
		return err
	}
	var start time.Time
	for round := 1; len(*open) > 0; round++ {
		for _, s := range *open {
			s.sourceMoved, s.targetMoved = false, false
			s.versions, s.recent = slices.Clone(s.versions[max(s.recent-1, 0):]), len(s.versions)-max(s.recent-1, 0)
		}
		confirming := !slices.ContainsFunc(*open, func(s *suspect) bool { return s.steady == 0 })
		behind, err := c.lag.await(ctx, confirming, func() (bool, error) {
			err := c.poll(ctx, open, round)
			return len(*open) > 0, err
		})
		if err == nil {
			err = c.sample(ctx, open, *open, true)
		}
		if err != nil {
			return err
		} else if round == 1 {
			start = time.Now()
		}
		if err := c.judge(ctx, open, behind, round, round >= max(steadyRounds, wrongRounds) && time.Since(start) > c.Wait); err != nil {
			return err
		}
	}
	return nil
}

// sample reads both sides for some of the open suspects, and drops those that are equal. Only a full one scans tables.
func (c *Check) sample(ctx context.Context, open *[]*suspect, some []*suspect, full bool) error {
	if len(some) == 0 {
		return nil
	}
	room := max(versionBudget/len(*open)/(suspectOverhead/4+hashSize*len(some[0].target.ignored)), 2)
	isEqual := func(s *suspect) bool { return s.equal }
	some = slices.Clone(some)
	defer func() {
		*open = slices.DeleteFunc(*open, func(s *suspect) bool {
			if s.unstable {
				s.target.undecided, s.target.doubt = s.target.undecided+1, "the processors make other rows each time, which no key pairs with the target's: --ignore the columns that vary"
			}
			return s.equal || s.unstable
		})
	}()
	if err := c.sampleTargets(ctx, some, full, false); err != nil {
		return err
	}
	some = slices.DeleteFunc(some, isEqual)
	if err := c.lookUpSources(ctx, some, room, false); err != nil || !full {
		return err
	}
	return c.scanSources(ctx, slices.DeleteFunc(some, isEqual), room, false)
}

// poll samples the suspects that may be changing, and then rests as long as that took.
func (c *Check) poll(ctx context.Context, open *[]*suspect, round int) error {
	start := time.Now()
	changing := slices.DeleteFunc(slices.Clone(*open), func(s *suspect) bool {
		hot := s.sourceMoved || s.targetMoved || round > 1 && s.steady == 0
		return s.source == nil || !hot && len(*open) > maxPolled
	})
	if err := c.sample(ctx, open, changing, false); err != nil {
		return err
	}
	rest := time.Millisecond
	if !slices.ContainsFunc(changing, func(s *suspect) bool { return s.sourceMoved }) {
		rest = pollInterval / 4
	}
	return retry.Sleep(ctx, max(time.Since(start), rest))
}
