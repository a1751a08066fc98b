package verify

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// suspect is a row of a target, or the lack of one, that has not matched its source.
type suspect struct {
	target *target
	key    string
	// source and id name the source row that it should be made from, if that is known or guessed.
	source *source
	id     cdc.Key
	// raw is the [rawHash] of the row that it was first made from, or 0. unstable is set if that row no longer makes it.
	raw      uint64
	unstable bool
	// direct is set if no other source row can have a part in it. Otherwise only a scan of its sources shows what it should be.
	direct bool
	// columns are those in which it first differed.
	columns []int

	// expected and actual are the last samples of the two sides.
	expected, actual sample
	// versions are those that the source has had lately, from the start of the previous round. The current one's start at recent.
	versions []sample
	recent   int
	// fewest and most are the counts that the source has had of a row with no key.
	fewest, most int
	// sourceMoved and targetMoved are set if a sample has differed from the one before, in this round.
	sourceMoved, targetMoved bool
	// steady counts the rounds in a row in which it has not moved.
	steady int
	// wrong are the columns that have differed in every sample, and never changed in the source.
	wrong []int
	// deletes is set if its source row, as it was last read, makes a delete of it.
	equal, deletes bool
	// These are for --show-values.
	expectedValues, actualValues []*string
}

// sample is what one side had of a suspect at some time.
type sample struct {
	taken bool
	rows  int
	// hashes are those of one of the rows, and sum is of all.
	hashes, refusal string
	sum             uint64
	// version changes with the row, unless it is 0.
	version uint32
}

func (s *sample) add(hashes, refusal string) {
	s.rows, s.hashes, s.refusal, s.sum = s.rows+1, hashes, refusal, s.sum+maphash.String(seed, hashes)
}

func (s sample) sameAs(other sample) bool {
	return s.rows == other.rows && s.version == other.version && (s.version != 0 || s.sum == other.sum)
}

func (s *suspect) matches(want sample) bool {
	t, got := s.target, s.actual
	switch {
	case !got.taken || want.refusal != "" || s.unstable:
		return false
	case t.keeps != "" && got.rows > want.rows && (want.rows == 0 || t.keyless()):
		return true
	case t.keyless() || want.rows == 0:
		return got.rows == want.rows
	}
	return got.rows == 1 && len(t.differing(want.hashes, got.hashes)) == 0
}

// saw takes a version that the source has had. At most room of them are kept.
func (s *suspect) saw(version sample, room int) {
	s.equal = s.equal || s.matches(version)
	if n := len(s.versions); n < room && (n == 0 || version.rows != s.versions[n-1].rows || version.hashes != s.versions[n-1].hashes) {
		s.versions = append(s.versions, version)
	}
}

// setExpected takes all that the source has for it now.
func (s *suspect) setExpected(now sample) {
	before := s.expected
	if now.taken = true; !before.taken {
		s.fewest, s.most = now.rows, now.rows
	}
	s.expected, s.fewest, s.most = now, min(s.fewest, now.rows), max(s.most, now.rows)
	s.sourceMoved = s.sourceMoved || before.taken && !now.sameAs(before)
	s.wrong = slices.DeleteFunc(s.wrong, func(i int) bool {
		return now.hashes == "" || before.hashes != "" && hashAt(now.hashes, i) != hashAt(before.hashes, i)
	})
}

func (s *suspect) setActual(now sample) {
	before := s.actual
	now.taken = true
	s.actual, s.targetMoved = now, s.targetMoved || before.taken && !now.sameAs(before)
	s.equal = s.equal || slices.ContainsFunc(s.versions, s.matches) || s.target.keyless() && !s.unstable && s.expected.taken && s.fewest <= now.rows && now.rows <= s.most
	s.wrong = slices.DeleteFunc(s.wrong, func(i int) bool {
		return now.rows != 1 || s.expected.hashes != "" && hashAt(now.hashes, i) == hashAt(s.expected.hashes, i)
	})
}

// groupBy keeps the order in which the groups first appear. It leaves out the suspects that are in the zero group.
func groupBy[K comparable](suspects []*suspect, keyOf func(*suspect) K) (keys []K, groups map[K][]*suspect) {
	groups = map[K][]*suspect{}
	for _, s := range suspects {
		if key := keyOf(s); key != *new(K) {
			if groups[key] == nil {
				keys = append(keys, key)
			}
			groups[key] = append(groups[key], s)
		}
	}
	return keys, groups
}

func keyCells(key string) (cells [][]byte) {
	for _, value := range cdc.Key(key).Values() {
		cells = append(cells, append([]byte{}, value...))
	}
	return cells
}

// sampleTargets reads the suspects' rows. Those with no key need a scan, and are left out unless full is set.
func (c *Check) sampleTargets(ctx context.Context, suspects []*suspect, full, withValues bool) error {
	targets, groups := groupBy(suspects, func(s *suspect) *target { return s.target })
	for _, t := range targets {
		group, columns := groups[t], indexes(len(t.ignored))
		samples := make([]sample, len(group))
		take := func(i int, version uint32, cells [][]byte) {
			samples[i].add(string(t.appendRow(nil, columns, cells)), "")
			if samples[i].version = version; withValues {
				group[i].actualValues = t.values(columns, cells)
			}
		}
		var err error
		switch {
		case t.view == nil:
		case t.keyless() && !full:
			continue
		case t.keyless():
			err = c.scanFor(ctx, t, group, take)
		default:
			keys := make([][][]byte, len(group))
			for i, s := range group {
				keys[i] = keyCells(s.key)
			}
			err = errors.Join(t.output.Tables.Lookup(ctx, t.view, t.key, keys, take), pace(ctx, c.targetRate, len(keys)))
		}
		if err != nil {
			return tableError{t, fmt.Errorf("reading it: %w", err)}
		}
		for i, s := range group {
			s.setActual(samples[i])
		}
	}
	return nil
}

func (c *Check) scanFor(ctx context.Context, t *target, group []*suspect, take func(i int, version uint32, cells [][]byte)) error {
	wanted, columns := map[string]int{}, indexes(len(t.ignored))
	for i, s := range group {
		wanted[s.key] = i
	}
	var cells [][]byte
	var hashes, key []byte
	return t.output.Tables.Scan(ctx, t.view, nil, c.pageRows(), func(p *change.Page) error {
		for n := range p.Len() {
			cells = p.Row(cells[:0], n)
			hashes = t.appendRow(hashes[:0], columns, cells)
			key = t.appendKey(key[:0], nil, nil, hashes)
			if i, ok := wanted[string(key)]; ok {
				take(i, 0, cells)
			}
		}
		return pace(ctx, c.targetRate, p.Len())
	})
}

// tableError is one that leaves a single target undecided.
type tableError struct {
	target *target
	error
}

// lookUpSources reads the source rows that are known for the suspects. It keeps up to room versions of each.
func (c *Check) lookUpSources(ctx context.Context, suspects []*suspect, room int, withValues bool) error {
	return c.eachSourceRow(ctx, suspects, false, withValues, func(s *suspect, row cdc.ReadRow, e *expected) {
		now := sample{version: row.Version}
		if e != nil && !e.isDelete() {
			now.add(e.hashes, e.refusal)
			s.expectedValues = e.values
		}
		s.deletes, s.unstable = e != nil && e.isDelete(), s.unstable || e == nil && s.raw == rawHash(&row)
		if s.saw(now, room); s.direct {
			s.setExpected(now)
		}
	})
}

// eachSourceRow passes on each suspect's source row, or with asDeletes that row's delete, and what that would do to the suspect, or nil.
func (c *Check) eachSourceRow(ctx context.Context, suspects []*suspect, asDeletes, withValues bool, each func(*suspect, cdc.ReadRow, *expected)) error {
	sources, groups := groupBy(suspects, func(s *suspect) *source { return s.source })
	for _, from := range sources {
		group := groups[from]
		keys := make([]cdc.Key, len(group))
		for i, s := range group {
			keys[i] = s.id
		}
		err := c.reader.Lookup(ctx, from.ReadTable, keys, func(rows []cdc.ReadRow) error {
			for i := 0; asDeletes && i < len(rows); i++ {
				rows[i] = rows[i].AsDelete()
			}
			all, _, err := c.expect(ctx, from, rows, withValues)
			if err != nil {
				return err
			}
			results := make([]*expected, len(rows))
			for i, e := range all {
				if s := group[rows[e.from].Index]; e.target == s.target && e.key == s.key {
					results[e.from] = &all[i]
				}
			}
			for i, row := range rows {
				each(group[row.Index], row, results[i])
			}
			return nil
		})
		if errors.Is(err, cdc.ErrBadKey) && asDeletes { // a guess was wrong
			continue
		} else if err = errors.Join(err, pace(ctx, c.sourceRate, len(keys))); err != nil {
			return tableError{group[0].target, fmt.Errorf("reading %v: %w", from.Name, err)}
		}
	}
	return nil
}

// scanSources reads all rows of the sources of the suspects that are not direct.
func (c *Check) scanSources(ctx context.Context, suspects []*suspect, room int, withValues bool) error {
	type place struct {
		*target
		key string
	}
	type scanned struct {
		*suspect
		sample
	}
	wanted := map[place]*scanned{}
	var sources []*source
	unchanged := map[uint64]bool{}
	for _, s := range suspects {
		if s.direct {
			continue
		}
		unchanged[s.raw], s.target.rescanned = false, true
		wanted[place{s.target, s.key}] = &scanned{suspect: s}
		for _, from := range s.target.sources {
			if !slices.Contains(sources, from) {
				sources = append(sources, from)
			}
		}
	}
	for _, from := range sources {
		c.doing(fmt.Sprintf("Reading %v again", from.Name))
		err := c.reader.Scan(ctx, from.ReadTable, c.pageRows(), func(rows []cdc.ReadRow) error {
			for i := range rows {
				if _, asked := unchanged[rawHash(&rows[i])]; asked {
					unchanged[rawHash(&rows[i])] = true
				}
			}
			all, _, err := c.expect(ctx, from, rows, withValues)
			for _, e := range all {
				found := wanted[place{e.target, e.key}]
				if found == nil || e.isDelete() {
					continue
				}
				if found.add(e.hashes, e.refusal); !e.target.keyless() { // of several rows with one key, any may have been written last
					found.saw(sample{rows: 1, hashes: e.hashes, refusal: e.refusal}, room)
				}
				if found.expectedValues = e.values; rows[e.from].ID != "" {
					found.source, found.id = from, rows[e.from].ID
				}
			}
			return errors.Join(err, pace(ctx, c.sourceRate, len(rows)))
		})
		if err != nil {
			i := slices.IndexFunc(suspects, func(s *suspect) bool { return !s.direct && slices.Contains(s.target.sources, from) })
			return tableError{suspects[i].target, fmt.Errorf("reading %v: %w", from.Name, err)}
		}
	}
	for _, found := range wanted {
		found.unstable = found.unstable || found.rows == 0 && unchanged[found.raw]
		if found.setExpected(found.sample); found.rows == 0 || found.target.keyless() {
			found.saw(found.sample, room)
		}
	}
	return nil
}
