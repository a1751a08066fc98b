package snowflake

import (
	"bytes"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/model/change"
)

// A loaded row's flags are its action, whether it is fresh, and one for each of its part's columns.
const (
	upsert     = 'u'
	remove     = 'd'
	upsertSoft = 's' // and then set the soft-delete column

	absent, present = '0', '1'
	// late is a required column that the key's first upsert lacks: that is a bad row if there is no stored one.
	late = '2'

	actionFlag, freshFlag, firstColumnFlag = 0, 1, 2
)

// tableBatch is what a batch does to one table. It is one part of the load.
type tableBatch struct {
	table *table
	rows  []row
	// columns are those that any row has, the key's first.
	columns    []*column
	keys       int
	softDelete *column // may be nil
	// places has the index in columns of each of a layout's.
	places    map[*layout][]int
	truncated bool
	// longest has each layout's longest row. A folded row is no longer than their sum, bound.
	longest map[*layout]int
	bound   int

	// These are set by fold.
	lines, upserts int
	anyFresh       bool
	presence       presence
}

// byTable sorts leading rows by table, and counts them: it stops at one that
// finds its table's rows by other columns than those before it, or could fold into too long a row.
func byTable(rows []row) (parts []*tableBatch, n int) {
	found := map[*table]*tableBatch{}
	for _, r := range rows {
		if l := r.layout; l != nil {
			p := found[l.table]
			if p == nil {
				p = &tableBatch{table: l.table, places: map[*layout][]int{}, longest: map[*layout]int{}}
				found[l.table], parts = p, append(parts, p)
			}
			if !p.add(r) {
				break
			}
		}
		n++
	}
	// All writers lock tables in one order.
	slices.SortFunc(parts, func(a, b *tableBatch) int { return strings.Compare(a.table.SQL, b.table.SQL) })
	return parts, n
}

func (p *tableBatch) add(r row) bool {
	l := r.layout
	if more := len(r.data) - p.longest[l]; more > 0 {
		if p.bound += more; p.bound > maxRow && len(p.rows) > 0 {
			return false
		}
		p.longest[l] += more
	}
	if _, seen := p.places[l]; !seen {
		if p.keys > 0 && len(l.Key) > 0 && !slices.Equal(p.columns[:p.keys], l.columns[:len(l.Key)]) {
			return false
		}
		places := make([]int, len(l.columns))
		for i, c := range l.columns {
			if places[i] = slices.Index(p.columns, c); places[i] < 0 {
				places[i], p.columns = len(p.columns), append(p.columns, c)
			}
		}
		if p.places[l], p.keys = places, max(p.keys, len(l.Key)); l.SoftDelete >= 0 {
			p.softDelete = p.table.columns[l.SoftDelete]
		}
	}
	p.rows, p.truncated = append(p.rows, r), p.truncated || r.op == change.Truncate
	return true
}

// fold writes one line for each key, as MERGE takes a key only once.
func (p *tableBatch) fold(f *change.Folder, number int, out *lines) {
	f.Reset()
	for i, r := range p.rows {
		if key, _ := r.split(); r.op == change.Truncate {
			f.Truncate()
		} else {
			f.Add(i, r.op, key, func(int, int) bool { return false })
		}
	}
	flags, cells := make([]byte, firstColumnFlag+len(p.columns)), make([][]byte, len(p.columns))
	for net := range f.Nets {
		events, action := net.Upserts, byte(upsert)
		switch {
		case net.Deleted && p.softDelete != nil && len(events) > 0:
			action = upsertSoft
		case net.Deleted && p.truncated:
			continue // the truncate removes it
		case net.Deleted:
			events, action = []int{net.Last}, remove
		}
		p.overlay(events, flags[firstColumnFlag:], cells)
		if flags[actionFlag], flags[freshFlag] = action, absent; net.Fresh {
			flags[freshFlag] = present
		}
		out.add(number, flags, cells)
		if p.lines++; action != remove {
			p.upserts++
			p.anyFresh = p.anyFresh || net.Fresh
			p.presence.add(flags[firstColumnFlag:])
		}
	}
}

// overlay takes each column from the last event that has it.
func (p *tableBatch) overlay(events []int, flags []byte, cells [][]byte) {
	for i := range flags {
		flags[i], cells[i] = absent, nil
	}
	for n, event := range events {
		r := p.rows[event]
		_, rest := r.split()
		for _, at := range p.places[r.layout] {
			end := bytes.IndexByte(rest, '\n')
			if cells[at], rest = rest[:end], rest[end+1:]; flags[at] != absent {
				continue
			}
			if flags[at] = present; n > 0 && p.columns[at].required() {
				flags[at] = late
			}
		}
	}
}
