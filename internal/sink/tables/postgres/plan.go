package postgres

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/foz-stream/foz/internal/model/change"
)

// sizes are numbers of rows, found by measuring.
type sizes struct {
	// The fewest that are worth a COPY, and one statement for all.
	minCopy, minSet int
	// Chunks start small, as the server is idle until it has the first.
	firstChunk, lastChunk int
}

var defaultSizes = sizes{minCopy: 64, minSet: 4, firstChunk: 256, lastChunk: 2048}

// conflictBackoffBatches is for how long COPY is not used after it met an existing key.
const conflictBackoffBatches = 32

// planner chooses statements that give what one for each row would.
type planner struct {
	sizes
	// conflictBackoff counts down the batches in which an insert may well find its key taken.
	conflictBackoff atomic.Int32
	folder          change.Folder
	key             []byte
}

func (p *planner) nextBatch()          { p.conflictBackoff.Store(max(p.conflictBackoff.Load()-1, 0)) }
func (p *planner) trustsInserts() bool { return p.conflictBackoff.Load() == 0 }

func inOrder(rows []row) (steps []step) {
	for i, r := range rows {
		if r.layout != nil {
			steps = append(steps, r.step(i))
		}
	}
	return steps
}

func isInOrder(steps []step, rows []row) bool {
	next := 0
	for i, r := range rows {
		if r.layout != nil {
			if next == len(steps) || steps[next].row != i {
				return false
			}
			next++
		}
	}
	return true
}

// plan folds the rows of each table in which keys can't affect each other, and
// keeps the rest in order. A trigger may look at any table.
func (p *planner) plan(rows []row) (steps []step) {
	type part struct {
		rows    []int
		ordered bool
	}
	var parts []*part
	var ordered []int
	byTable := map[*table]*part{}
	for i, r := range rows {
		if r.layout == nil {
			continue
		}
		if r.layout.table.triggers {
			return inOrder(rows)
		}
		t := byTable[r.layout.table]
		if t == nil {
			t = &part{}
			byTable[r.layout.table], parts = t, append(parts, t)
		}
		t.rows, t.ordered = append(t.rows, i), t.ordered || !r.layout.reorderable
	}
	for _, t := range parts {
		if n := runOf(rows, t.rows); !t.ordered && n == len(t.rows) && p.copiesRun(rows[t.rows[0]], n) {
			steps = append(steps, copyStep(rows, t.rows)) // it fails if a key comes twice
		} else if t.ordered {
			ordered = append(ordered, t.rows...)
		} else {
			steps = p.appendFolded(steps, rows, t.rows)
		}
	}
	slices.Sort(ordered)
	return p.appendOrdered(steps, rows, ordered)
}

// appendOrdered uses COPY for long runs of inserts, as it keeps their order.
func (p *planner) appendOrdered(steps []step, rows []row, which []int) []step {
	for len(which) > 0 {
		n := runOf(rows, which)
		if p.copiesRun(rows[which[0]], n) {
			steps = append(steps, copyStep(rows, which[:n]))
		} else {
			steps = appendEach(steps, rows, which[:n])
		}
		which = which[n:]
	}
	return steps
}

// runOf counts the leading rows that have one layout and op.
func runOf(rows []row, which []int) int {
	first, n := &rows[which[0]], 1
	for n < len(which) && rows[which[n]].layout == first.layout && rows[which[n]].op == first.op {
		n++
	}
	return n
}

func (p *planner) copiesRun(first row, n int) bool {
	return first.op == change.Insert && !first.layout.table.selfReference && p.copies(first.layout, n)
}

func (p *planner) copies(l *layout, rows int) bool {
	return rows >= p.minCopy && l.binary && p.trustsInserts()
}

func appendEach(steps []step, rows []row, which []int) []step {
	for _, i := range which {
		steps = append(steps, rows[i].step(i))
	}
	return steps
}

// group is the rows of a round that one statement can apply.
type group struct {
	layout *layout
	// fresh are the rows that are thought to be new, and rest all others.
	fresh, rest []int
}

func (p *planner) appendFolded(steps []step, rows []row, which []int) []step {
	replaces := func(earlier, later int) bool { return rows[later].replaces(rows[earlier]) }
	p.folder.Reset()
	for _, i := range which {
		p.key = p.key[:0]
		for k, part := range rows[i].layout.key {
			start := len(p.key)
			p.key = part.appendKey(p.key, rows[i].cells[k])
			p.key = binary.BigEndian.AppendUint32(p.key, uint32(len(p.key)-start))
		}
		p.folder.Add(i, rows[i].op, p.key, replaces)
	}

	for _, round := range p.folder.Rounds() {
		for _, g := range groupsOf(rows, round) {
			if p.copies(g.layout, len(g.fresh)) {
				steps = append(steps, copyStep(rows, g.fresh))
			} else {
				g.rest = append(g.rest, g.fresh...)
			}
			if len(g.rest) >= p.minSet {
				steps = append(steps, setStep(rows, g.rest))
			} else {
				steps = appendEach(steps, rows, g.rest)
			}
		}
	}
	return steps
}

func groupsOf(rows []row, round []change.Step) (groups []*group) {
	byLayout := map[*layout]*group{}
	var g *group
	for _, s := range round {
		l := rows[s.Event].layout
		if g == nil || g.layout != l {
			if g = byLayout[l]; g == nil {
				g = &group{layout: l}
				byLayout[l], groups = g, append(groups, g)
			}
		}
		if s.New && l.Upsert && (l.softDelete == nil || s.Round == 0) { // a soft delete leaves its row
			g.fresh = append(g.fresh, s.Event)
		} else {
			g.rest = append(g.rest, s.Event)
		}
	}
	return groups
}

// replaces reports whether r leaves no trace of an earlier row of its key. One
// that the server might refuse has a trace: it must follow on_error.
func (r row) replaces(earlier row) bool {
	l, e := r.layout, earlier.layout
	if !e.cannotFail || !l.cannotFail || !e.insertable && e != l {
		return false
	}
	for i, cell := range earlier.cells {
		if cell == nil && e.columns[i].notNull {
			return false
		}
	}
	switch {
	case !l.Upsert:
		return l.softDelete == nil || !e.Upsert
	case !e.Upsert:
		return l.fullRow
	}
	return e == l || l.fullRow || !slices.ContainsFunc(e.columns, func(c *column) bool { return !slices.Contains(l.columns, c) })
}

// analyze works out what the planner may do with the layout's rows.
func (l *layout) analyze() {
	t := l.table
	l.reorderable = !t.crossRow && len(l.key) > 0 && len(l.key) == len(t.unique[0]) &&
		!slices.ContainsFunc(l.key, func(k *column) bool { return !k.exact || k.Generated })
	l.binary, l.cannotFail, l.fullRow, l.insertable = true, !t.checks, l.Upsert, true
	for _, c := range t.columns {
		switch i := slices.Index(l.columns, c); {
		case i >= 0:
			l.binary = l.binary && c.typ.binary() && !c.Generated
			l.cannotFail = l.cannotFail && c.typ.binary() && (!c.always || i < len(l.key))
		case l.Upsert && !c.Generated && c != l.softDelete:
			l.fullRow = false
			l.reorderable = l.reorderable && !c.countingDefault
			l.insertable = l.insertable && (c.hasDefault || !c.notNull)
		}
	}
}
