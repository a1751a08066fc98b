package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// ErrDamaged is the error of staged data that is not as it was written.
var ErrDamaged = errors.New("staged data was changed or deleted by another program, or lost by the server")

// Damaged says what is wrong with a file or a log.
func Damaged(where, format string, args ...any) error {
	return Refused{fmt.Errorf("%w: %s %s", ErrDamaged, where, fmt.Sprintf(format, args...))}
}

// Short is the error of a log that has less than it should.
func Short(where string, have, want int64) error {
	return Damaged(where, "has %d bytes, where %d were written", have, want)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Sum is the size and CRC32C of all that was written to it.
type Sum struct {
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc32c"`
}

// Plus is the sum once data has followed.
func (s Sum) Plus(data []byte) Sum {
	return Sum{s.Size + int64(len(data)), crc32.Update(s.CRC, castagnoli, data)}
}

func (s *Sum) Write(data []byte) (int, error) {
	*s = s.Plus(data)
	return len(data), nil
}

// SumOf reads to the end, in requests that suit a file of about that size.
func SumOf(r io.Reader, size int64) (s Sum, err error) {
	_, err = io.CopyBuffer(&s, r, make([]byte, min(size+1, 1<<20)))
	return s, err
}

// Check fails with [ErrDamaged] unless s is the sum of what was written.
func (s Sum) Check(where string, written Sum) error {
	if s.Size != written.Size {
		return Short(where, s.Size, written.Size)
	} else if s != written {
		return Damaged(where, "has the checksum %08x, where %08x was written", s.CRC, written.CRC)
	}
	return nil
}
