package verify

import (
	"hash/maphash"
	"strings"
)

const (
	// joinBudget is the memory for rows that await their partners, each of which also takes entryOverhead.
	joinBudget, entryOverhead = 24 << 20, 96
	// spillParts is how many files they are divided among beyond that.
	spillParts = 64
)

// The sides of a join.
const (
	sourceSide = 's'
	targetSide = 't'
)

// entry is a row of one side. Its strings may be parts of a much longer one.
type entry struct {
	// id is what pairs it, and data starts with its side.
	id, data string
}

type waiting struct {
	data  string
	count int
}

// join pairs the entries of two sides by id. Sides that come in the same order need little memory; others need temporary files.
type join struct {
	budget int
	// pair takes two partners. single takes an entry that has none, and how many such have that id.
	pair   func(id, source, target string) error
	single func(e entry, count int) error
	// counts reports whether entries of one side may share an id. Otherwise each but the first is single.
	counts func(id string) bool

	waiting map[string]waiting
	// lead is how many more of the source's entries are waiting than of the target's.
	lead int
	// size is the memory of the waiting entries, and added that of all since they were last copied.
	size, added int
	seed        maphash.Seed
	spilled     []spool
}

func (e entry) size() int { return len(e.id) + len(e.data) + entryOverhead }

func (j *join) add(e entry) error {
	if j.added += e.size(); j.added > j.budget {
		if err := j.tidy(); err != nil {
			return err
		}
	}
	if e.data[0] == sourceSide {
		j.lead++
	} else {
		j.lead--
	}
	other, found := j.waiting[e.id]
	switch {
	case !found:
		if j.waiting == nil {
			j.waiting = map[string]waiting{}
		}
		j.waiting[e.id], j.size = waiting{e.data, 1}, j.size+e.size()
		return nil
	case other.data[0] == e.data[0] && !j.counts(e.id):
		return j.single(e, 1)
	case other.data[0] == e.data[0]:
		other.count++
		j.waiting[e.id] = other
		return nil
	case other.count > 1:
		other.count--
		j.waiting[e.id] = other
	default:
		delete(j.waiting, e.id)
		j.size -= entry{e.id, other.data}.size()
	}
	if e.data[0] == sourceSide {
		return j.pair(e.id, e.data, other.data)
	}
	return j.pair(e.id, other.data, e.data)
}

// tidy frees the memory that the waiting entries were parts of. It copies them, or spills them if they are many.
func (j *join) tidy() error {
	if j.added = 0; j.size > j.budget && len(j.waiting) > spillParts { // a few large ones can't be divided
		return j.spill()
	}
	kept := make(map[string]waiting, len(j.waiting))
	for id, w := range j.waiting {
		kept[strings.Clone(id)] = waiting{strings.Clone(w.data), w.count}
	}
	j.waiting = kept
	return nil
}

func (j *join) spill() error {
	if j.spilled == nil {
		j.seed, j.spilled = maphash.MakeSeed(), make([]spool, spillParts)
	}
	for id, w := range j.waiting {
		for range w.count {
			if err := j.spilled[maphash.String(j.seed, id)%spillParts].add(id, w.data); err != nil {
				return err
			}
		}
	}
	j.waiting, j.size = nil, 0
	return nil
}

// finish pairs what was spilled, and passes on all that is then single.
func (j *join) finish() error {
	if j.spilled == nil {
		for id, w := range j.waiting {
			if err := j.single(entry{id, w.data}, w.count); err != nil {
				return err
			}
		}
		return nil
	}
	err := j.spill()
	for i := 0; i < spillParts && err == nil; i++ {
		part := join{budget: j.budget, pair: j.pair, single: j.single, counts: j.counts}
		if err = j.spilled[i].each(2, func(fields []string) error { return part.add(entry{fields[0], fields[1]}) }); err == nil {
			err = part.finish()
		}
		part.close()
		j.spilled[i].close()
	}
	return err
}

func (j *join) close() {
	for i := range j.spilled {
		j.spilled[i].close()
	}
}
