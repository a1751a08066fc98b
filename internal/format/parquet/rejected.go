package parquet

import "io"

// rejectedPrefix starts a staged line that is not a row. Staging those among the rows makes one write
// of both, so that a crash repeats or loses neither.
const rejectedPrefix = '!'

// Reject appends the staged form of a line that the file leaves out.
func (s *Schema) Reject(dst, line []byte) []byte {
	s.hasRejected = true
	return append(append(append(dst, rejectedPrefix), line...), '\n')
}

// HasRows reports whether a row is staged.
func (s *Schema) HasRows() bool { return s.hasRows }

// HasRejected reports whether a rejected line is staged.
func (s *Schema) HasRejected() bool { return s.hasRejected }

// WriteRejected copies the lines that [Schema.Reject] staged.
func WriteRejected(w io.Writer, staged io.Reader) error {
	return eachLine(staged, func(line []byte) (err error) {
		if len(line) > 0 && line[0] == rejectedPrefix {
			if _, err = w.Write(line[1:]); err == nil {
				_, err = io.WriteString(w, "\n")
			}
		}
		return err
	})
}
