package parquet

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// leastShare is the fewest rows that are worth a goroutine.
const leastShare = 500

// Knows reports that n rows need not go through [Schema.Stage]: it would accept
// each that is not empty, and learn nothing. Most batches are such, and finding
// that out can use every core, as staging can't. It says no to a small batch.
func (s *Schema) Knows(n int, row func(i int) (value []byte, header string)) bool {
	shares := min(runtime.GOMAXPROCS(0), n/leastShare)
	if shares < 2 || len(s.columns) == 0 {
		return false
	}
	var news atomic.Bool
	var all sync.WaitGroup
	for share := range shares {
		all.Go(func() {
			trial := s.clone()
			for i := n * share / shares; i < n*(share+1)/shares && !news.Load(); i++ {
				value, header := row(i)
				if len(value) > 0 && (header != s.header || trial.add(value, header) != nil || len(trial.byName) > len(s.byName)) {
					news.Store(true)
				}
			}
			if !slices.EqualFunc(trial.columns, s.columns, func(a, b *column) bool { return a.facts == b.facts }) {
				news.Store(true)
			}
		})
	}
	all.Wait()
	return !news.Load()
}

// clone is for rows with the last header.
func (s *Schema) clone() *Schema {
	c := &Schema{declared: s.declared, byName: make(map[string]*column, len(s.byName)), rows: s.rows, header: s.header, types: s.types}
	for _, column := range s.columns {
		c.columns = append(c.columns, new(*column))
	}
	for name, column := range s.byName {
		c.byName[name] = c.columns[column.index]
	}
	return c
}
