package snowflake

// presence is the patterns in which upserts have or lack columns. A pattern has a flag for each column.
type presence struct {
	all  []string
	seen map[string]bool
}

func (s *presence) add(flags []byte) {
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	if !s.seen[string(flags)] {
		s.all, s.seen[string(flags)] = append(s.all, string(flags)), true
	}
}

// have reports whether some pattern has the column, and whether some pattern lacks it.
func (s *presence) have(column int) (have, lack bool) {
	for _, pattern := range s.all {
		have, lack = have || pattern[column] != absent, lack || pattern[column] == absent
	}
	return have, lack
}

// columnGroup is some columns, and one pattern for each way in which upserts have or lack those.
type columnGroup struct {
	columns  []int
	patterns []string
}

// These bound a MERGE's clauses for updates, and the columns that they set in all.
const maxClauses, maxAssignments = 64, 4000

// split sorts columns into at least one group, each of which fits a MERGE with a
// clause for each of its patterns. The first group's clauses set some others too.
func (s *presence) split(columns []int, others int) (groups []columnGroup) {
	g, kinds := columnGroup{patterns: s.distinct(nil)}, make([]int, len(s.all))
	for _, column := range columns {
		finer := s.refine(kinds, len(g.patterns), column)
		if len(finer) > maxClauses || len(finer)*(others+len(g.columns)+1) > maxAssignments {
			clear(kinds)
			groups, g, finer, others = append(groups, g), columnGroup{}, s.refine(kinds, 1, column), 0
		}
		g = columnGroup{append(g.columns, column), finer}
	}
	return append(groups, g)
}

// distinct has one pattern for each way in which upserts have or lack the columns.
func (s *presence) distinct(columns []int) []string {
	samples, kinds := s.all[:min(len(s.all), 1)], make([]int, len(s.all))
	for _, column := range columns {
		samples = s.refine(kinds, len(samples), column)
	}
	return samples
}

// refine tells n kinds of pattern apart by one more column. It renumbers kinds, and gives a pattern of each.
func (s *presence) refine(kinds []int, n, column int) (samples []string) {
	numbers := make([]int, 2*n) // from 1
	for i, pattern := range s.all {
		kind := 2 * kinds[i]
		if pattern[column] != absent {
			kind++
		}
		if numbers[kind] == 0 {
			samples = append(samples, pattern)
			numbers[kind] = len(samples)
		}
		kinds[i] = numbers[kind] - 1
	}
	return samples
}
