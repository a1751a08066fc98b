package parquet

import (
	"math"

	"github.com/foz-stream/foz/internal/model/change"
)

// column is one column of a file.
type column struct {
	name  string
	index int
	observed

	// row is the last row that had the column.
	row int64
	// header caches the type that the last types header gave the column.
	header struct {
		of         *change.Types
		columnType columnType
		has        bool
	}
}

// observed is what the rows so far show about a column.
type observed struct {
	// fixedType is the type that the columns setting or a types header gave it.
	fixedType     columnType
	fixed, config bool
	// mixed is set once no fixed type fits all its values.
	mixed bool

	kinds uint8 // a bit for each change.Kind
	// unbounded is set by a value that must not become a minimum or maximum in the statistics.
	unbounded bool
	numbers   numbers
}

// fixedTypeOf returns the type that a row's own value must fit, if there is one.
func (c *column) fixedTypeOf(v change.Value, types *change.Types) (columnType, bool) {
	if c.config || types == nil {
		return c.fixedType, c.config
	}
	if h := &c.header; h.of != types {
		t, has := types.Of(c.name)
		h.of, h.has = types, has
		if t.Family == change.TimestampOrBinary { // each value says which
			h.of = nil
			t, h.has = change.TypeFor(c.name, v, types)
		}
		h.columnType, _ = columnTypeOf(t)
	}
	return c.header.columnType, c.header.has
}

// observe records a value of an accepted row.
func (c *column) observe(v change.Value, types *change.Types, buf *[]byte) {
	switch fixedType, own := c.fixedTypeOf(v, types); {
	case own && !c.fixed:
		c.fixedType, c.fixed, c.mixed = fixedType, true, c.kinds != 0
	case own:
		c.mixed = c.mixed || fixedType != c.fixedType
	case c.fixed && !c.mixed && v.Kind != change.Null:
		_, err := c.fixedType.encode(v, buf)
		c.mixed = err != nil
	}
	if v.Kind == change.Null {
		return
	}
	c.kinds |= 1 << v.Kind
	c.unbounded = c.unbounded || len(v.Text) > maxBound
	if v.Kind == change.Number && !c.config {
		c.numbers.observe(v.Text)
	} else if c.fixedType.family == change.Float32 || c.fixedType.family == change.Float64 {
		f, _ := v.Special()
		c.unbounded = c.unbounded || math.IsNaN(f)
	}
}

func (c *column) columnType() columnType {
	switch {
	case c.fixed && !c.mixed:
		return c.fixedType
	case c.kinds == 1<<change.Bool:
		return columnType{family: change.Boolean}
	case c.kinds == 1<<change.Number:
		return c.numbers.columnType()
	}
	return text
}

// numbers finds the first type that holds every number seen.
type numbers struct {
	fractions, notInt64, notDouble, notDecimal bool
	whole, scale                               int
}

func (n *numbers) observe(number []byte) {
	if len(number) <= 15 && n.observeShort(number) {
		return
	}
	var digits [maxPrecision]byte
	d, err := change.ParseDecimal(digits[:0], number)
	if err != nil {
		n.notInt64, n.notDouble, n.notDecimal = true, true, true
		return
	}
	for _, c := range number {
		n.fractions = n.fractions || c == '.' || c|0x20 == 'e'
	}
	n.whole, n.scale = max(n.whole, len(d.Digits)+d.Exponent), max(n.scale, d.Scale)
	if _, err := d.Int(64); err != nil {
		n.notInt64 = true
	}
	if !n.notDouble {
		_, err := change.ParseFloat(number, 64)
		n.notDouble = err != nil
	}
}

// observeShort is the fast path for a number with no exponent, and so few digits that a double holds it exactly.
func (n *numbers) observeShort(number []byte) bool {
	whole, scale := len(number), 0
	for i, c := range number {
		if c == '.' {
			whole, scale = i, len(number)-1-i
		} else if c > '9' {
			return false
		}
	}
	if number[0] == '-' {
		number, whole = number[1:], whole-1
	}
	if number[0] == '0' {
		whole = 0
	}
	n.fractions, n.whole, n.scale = n.fractions || scale > 0, max(n.whole, whole), max(n.scale, scale)
	return true
}

func (n *numbers) columnType() columnType {
	switch {
	case !n.fractions && !n.notInt64:
		return columnType{family: change.Int64}
	case n.fractions && !n.notDouble:
		return columnType{family: change.Float64}
	case !n.notDecimal && n.whole+n.scale <= maxPrecision:
		return columnType{family: change.Numeric, precision: maxPrecision, scale: n.scale}
	}
	return text
}
