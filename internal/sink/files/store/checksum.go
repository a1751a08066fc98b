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

// Truncated is the error of a log that has less data than was written.
func Truncated(where string, have, want int64) error {
	return Damaged(where, "has %d bytes, where %d were written", have, want)
}

// Mismatch is the error of a file that fails verification straight after it was written.
func Mismatch(where string) error {
	return fmt.Errorf("reading %s back did not return what was just written to it: check the server's storage", where)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is the size and CRC32C of all that was written to it.
type Checksum struct {
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc32c"`
}

// Plus returns the checksum after data is appended.
func (s Checksum) Plus(data []byte) Checksum {
	return Checksum{s.Size + int64(len(data)), crc32.Update(s.CRC, castagnoli, data)}
}

func (s *Checksum) Write(data []byte) (int, error) {
	*s = s.Plus(data)
	return len(data), nil
}

// ChecksumOf reads r to the end, in requests that suit a file of about that size.
func ChecksumOf(r io.Reader, size int64) (s Checksum, err error) {
	_, err = io.CopyBuffer(&s, r, make([]byte, min(size+1, 1<<20)))
	return s, err
}

// Check fails with [ErrDamaged] unless s equals the checksum of what was written.
func (s Checksum) Check(where string, written Checksum) error {
	if s.Size != written.Size {
		return Truncated(where, s.Size, written.Size)
	} else if s != written {
		return Damaged(where, "has the checksum %08x, where %08x was written", s.CRC, written.CRC)
	}
	return nil
}
