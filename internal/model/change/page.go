package change

// Page is rows as a database has returned them, in two allocations. A nil cell is NULL.
type Page struct {
	// Width is the number of cells in a row.
	Width int
	data  []byte
	// ends has where each cell ends, or its complement for NULL.
	ends []int
}

// NewPage returns a page with room for as much as like has, which may be nil.
func NewPage(width int, like *Page) *Page {
	if like == nil {
		return &Page{Width: width, data: make([]byte, 0, 4096)}
	}
	return &Page{Width: width, data: make([]byte, 0, len(like.data)*9/8+1), ends: make([]int, 0, len(like.ends))}
}

// Append adds a row.
func (p *Page) Append(row [][]byte) {
	for _, cell := range row {
		if p.data = append(p.data, cell...); cell == nil {
			p.ends = append(p.ends, ^len(p.data))
		} else {
			p.ends = append(p.ends, len(p.data))
		}
	}
}

// Len is the number of rows.
func (p *Page) Len() int { return len(p.ends) / p.Width }

// Size is about the memory that it takes.
func (p *Page) Size() int { return len(p.data) + 8*len(p.ends) }

// Row appends the cells of row i to dst.
func (p *Page) Row(dst [][]byte, i int) [][]byte {
	start := 0
	if i > 0 {
		start = max(p.ends[i*p.Width-1], ^p.ends[i*p.Width-1])
	}
	for _, end := range p.ends[i*p.Width : (i+1)*p.Width] {
		if end < 0 {
			dst = append(dst, nil)
		} else {
			dst, start = append(dst, p.data[start:end:end]), end
		}
	}
	return dst
}
