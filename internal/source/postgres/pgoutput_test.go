package postgres

import (
	"bytes"
	"testing"

	"github.com/jackc/pglogrepl"
)

// What our parser takes, pglogrepl's must read alike.
func FuzzChange(f *testing.F) {
	for _, seed := range []string{"I\x00\x00\x00\x07N\x00\x03t\x00\x00\x00\x02abnt\x00\x00\x00\x00", "U\x00\x00\x00\x07K\x00\x01nN\x00\x01u", "D\x00\x00\x00\x07O\x00\x00"} {
		if err := new(rowChange).parse([]byte(seed)); err != nil {
			f.Errorf("%q: %v", seed, err)
		}
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var c rowChange
		if c.parse(data) != nil || !bytes.ContainsAny(data[:1], "IUD") {
			return
		}
		parsed, err := pglogrepl.Parse(data)
		var old, now *pglogrepl.TupleData
		switch m := parsed.(type) {
		case *pglogrepl.InsertMessage:
			now = m.Tuple
		case *pglogrepl.UpdateMessage:
			old, now = m.OldTuple, m.NewTuple
		case *pglogrepl.DeleteMessage:
			old = m.OldTuple
		default:
			t.Skip(err) // it wants a least length, which a table with no columns falls short of
		}
		if !alike(c.old, old) || !alike(c.now, now) {
			t.Errorf("we read %+v, and pglogrepl %+v and %+v", c, old, now)
		}
	})
}

func alike(ours []value, theirs *pglogrepl.TupleData) bool {
	if ours == nil || theirs == nil {
		return ours == nil && theirs == nil
	}
	same := len(ours) == len(theirs.Columns)
	for i := 0; same && i < len(ours); i++ {
		v, c := ours[i], theirs.Columns[i]
		same = bytes.Equal(v.text, c.Data) && v.unchanged == (c.DataType == 'u') && (v.text != nil) == (c.DataType == 't')
	}
	return same
}
