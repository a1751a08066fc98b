package sqlserver

const (
	// pageBudget bounds the bytes of all rows that are read from the server and not yet dispatched.
	pageBudget = 32 << 20
	// PageRows is the default [Config.PageRows].
	PageRows = 5000
)

// page sizes successive queries. No query stays open under backpressure, as it would hold locks on the
// server, or block a replica's redo. A page ends with the row that exceeds its share of the budget.
type page struct {
	budget, maxRows, limit int
	rows, bytes            int
}

func (s *session) newPage(shares int) page {
	return page{budget: pageBudget / max(shares, 4), maxRows: s.conf.PageRows, limit: s.conf.PageRows}
}

// start returns the next query's row limit.
func (p *page) start() int {
	if p.bytes >= p.budget { // don't ask for rows that would be discarded
		p.limit = p.rows
	} else if p.bytes < p.budget/2 {
		p.limit = min(2*p.limit, p.maxRows)
	}
	p.rows, p.bytes = 0, 0
	return p.limit
}

// take counts a row, and reports whether there is room for another.
func (p *page) take(values []any) bool {
	p.rows, p.bytes = p.rows+1, p.bytes+sizeOf(values)
	return p.bytes < p.budget
}

// last reports whether the query returned all remaining rows.
func (p *page) last() bool { return p.rows < p.limit && p.bytes < p.budget }
