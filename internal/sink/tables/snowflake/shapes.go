package snowflake

// shapes are the ways in which upserts have or lack a part's columns. A shape has a flag for each column.
type shapes struct {
	all  []string
	seen map[string]bool
}

func (s *shapes) add(flags []byte) {
	if s.seen[string(flags)] {
		return
	}
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	shape := string(flags)
	s.all, s.seen[shape] = append(s.all, shape), true
}

// have reports whether some shape has the column, and whether some shape lacks it.
func (s *shapes) have(column int) (have, lack bool) {
	for _, shape := range s.all {
		have, lack = have || shape[column] != absent, lack || shape[column] == absent
	}
	return have, lack
}

// columnGroup is some columns, and one shape for each way in which upserts have or lack those.
type columnGroup struct {
	columns []int
	shapes  []string
}

// These bound a MERGE's clauses for updates, and the columns that they set in all.
const maxClauses, maxAssignments = 64, 4000

// split deals columns into at least one group, each of which fits a MERGE with a
// clause for each of its shapes. The first group's clauses set some others too.
func (s *shapes) split(columns []int, others int) (groups []columnGroup) {
	g, kinds := columnGroup{shapes: s.distinct(nil)}, make([]int, len(s.all))
	for _, column := range columns {
		finer := s.refine(kinds, len(g.shapes), column)
		if len(finer) > maxClauses || len(finer)*(others+len(g.columns)+1) > maxAssignments {
			clear(kinds)
			groups, g, finer, others = append(groups, g), columnGroup{}, s.refine(kinds, 1, column), 0
		}
		g = columnGroup{append(g.columns, column), finer}
	}
	return append(groups, g)
}

// distinct has one shape for each way in which upserts have or lack the columns.
func (s *shapes) distinct(columns []int) []string {
	samples, kinds := s.all[:min(len(s.all), 1)], make([]int, len(s.all))
	for _, column := range columns {
		samples = s.refine(kinds, len(samples), column)
	}
	return samples
}

// refine tells n kinds of shape apart by one more column. It renumbers kinds, and gives a shape of each.
func (s *shapes) refine(kinds []int, n, column int) (samples []string) {
	numbers := make([]int, 2*n) // from 1
	for i, shape := range s.all {
		kind := 2 * kinds[i]
		if shape[column] != absent {
			kind++
		}
		if numbers[kind] == 0 {
			samples = append(samples, shape)
			numbers[kind] = len(samples)
		}
		kinds[i] = numbers[kind] - 1
	}
	return samples
}
