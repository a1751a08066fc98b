package sqlserver

const (
	// pageBudget is the bytes of rows that are held between the server and the feed, in all.
	pageBudget = 32 << 20
	// PageRows is the usual [Config.PageRows].
	PageRows = 5000
)

// page sizes one query after another. No query stays open while the pipeline is
// slow: on the server it would hold locks, or a replica's redo. A page ends with
// the row that passes its share of the budget.
type page struct {
	budget, most, limit int
	rows, bytes         int
}

func (s *session) newPage(shares int) page {
	return page{budget: pageBudget / max(shares, 4), most: s.conf.PageRows, limit: s.conf.PageRows}
}

// start gives the next query's limit.
func (p *page) start() int {
	if p.bytes >= p.budget { // the server need not send what we would cut off
		p.limit = p.rows
	} else if p.bytes < p.budget/2 {
		p.limit = min(2*p.limit, p.most)
	}
	p.rows, p.bytes = 0, 0
	return p.limit
}

// take counts a row, and reports whether there is room for another.
func (p *page) take(values []any) bool {
	p.rows, p.bytes = p.rows+1, p.bytes+weight(values)
	return p.bytes < p.budget
}

// last reports whether the query gave all that there is.
func (p *page) last() bool { return p.rows < p.limit && p.bytes < p.budget }
