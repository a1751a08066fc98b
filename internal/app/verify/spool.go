package verify

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// spoolBuffer is how much of a spool stays in memory.
const spoolBuffer = 128 << 10

// spool is a list of records that goes to a temporary file once it is long. The zero value is empty.
type spool struct {
	buffer []byte
	file   *os.File
	count  int64
}

func (s *spool) add(fields ...string) error {
	for _, field := range fields {
		s.buffer = append(binary.AppendUvarint(s.buffer, uint64(len(field))), field...)
	}
	if s.count++; len(s.buffer) < spoolBuffer {
		return nil
	}
	var err error
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "foz-verify-"); err == nil {
			_ = os.Remove(s.file.Name()) // so that it goes even if the process is killed; Windows refuses
		}
	}
	if err == nil {
		_, err = s.file.Write(s.buffer)
	}
	if s.buffer = s.buffer[:0]; err != nil {
		return fmt.Errorf("writing a temporary file: %w: make room, or set TMPDIR", err)
	}
	return nil
}

// each passes on the records, which have n fields.
func (s *spool) each(n int, each func(fields []string) error) error {
	var all io.Reader = bytes.NewReader(s.buffer)
	if s.file != nil {
		all = io.MultiReader(io.NewSectionReader(s.file, 0, 1<<62), all)
	}
	in, fields := bufio.NewReaderSize(all, spoolBuffer), make([]string, n)
	var text []byte
	for range s.count {
		for i := range fields {
			size, err := binary.ReadUvarint(in)
			text = append(text[:0], make([]byte, size)...)
			if _, short := io.ReadFull(in, text); err != nil || short != nil {
				return fmt.Errorf("reading a temporary file: %w", errors.Join(err, short))
			}
			fields[i] = string(text)
		}
		if err := each(fields); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing more is read from it
		_ = os.Remove(s.file.Name())
	}
	*s = spool{}
}
