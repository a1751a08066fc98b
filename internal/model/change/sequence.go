package change

// Sequence is a database's counter, such as that of a serial or identity column.
type Sequence struct {
	// Name is quoted, and has the schema.
	Name string
	// Table is the oid of the table whose Column takes its values, or 0.
	Table     uint32
	Column    string
	Increment int64
	// Last and Called are known only if it is Readable. Unless it has been Called, it gives Last next.
	Readable, Called bool
	Last             int64
}

// Passed reports whether it will never give a value again.
func (s Sequence) Passed(value int64) bool {
	if value == s.Last {
		return s.Called
	}
	return value < s.Last == (s.Increment > 0)
}
