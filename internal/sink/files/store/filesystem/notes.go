package filesystem

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// maxLine is the size of the longest line of the notes.
const maxLine = store.MaxNote + 32

var errBadLine = errors.New("has a line with the wrong checksum")

func checksum(text []byte) []byte { return fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(text)) }

// lineOf is a checksum, the size of the log after an append, and its note.
func lineOf(end int64, note []byte) []byte {
	entry := fmt.Appendf(nil, "%d %s", end, note)
	return fmt.Appendf(nil, "%s %s\n", checksum(entry), entry)
}

func parseLine(line []byte) (end int64, note []byte, ok bool) {
	line, whole := bytes.CutSuffix(line, []byte{'\n'})
	sum, entry, _ := bytes.Cut(line, []byte{' '})
	number, note, _ := bytes.Cut(entry, []byte{' '})
	end, err := strconv.ParseInt(string(number), 10, 64)
	return end, note, whole && err == nil && bytes.Equal(sum, checksum(entry))
}

// torn reports whether a crash could have left a bad line last: it lacks its end,
// or has zeros for what never reached the disk. Zeros and then a whole line are
// what a server that can't append makes of all the lines before.
func torn(line []byte) bool {
	_, _, afterZeros := parseLine(bytes.TrimLeft(line, "\x00"))
	return len(line) <= maxLine && !afterZeros && (!bytes.HasSuffix(line, []byte{'\n'}) || bytes.IndexByte(line, 0) >= 0)
}

// readNotes stops at a last line that is torn. It gives the size that was written,
// and how much of that is in whole appends that the data still has.
func readNotes(notes io.Reader, buffer int, have int64, each store.EachNote) (size, written int64, err error) {
	lines := bufio.NewReaderSize(notes, max(buffer, 2*maxLine))
	for {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return size, written, err
		}
		end, note, ok := parseLine(line)
		if !ok || end <= written {
			if !torn(line) {
				return size, written, errBadLine
			} else if _, err := lines.Peek(1); !errors.Is(err, io.EOF) {
				return size, written, cmp.Or(err, errBadLine)
			}
			return size, written, nil
		}
		if written = end; end > have {
			continue
		}
		if err := each(end, note); err != nil {
			return size, written, err
		}
		size = end
	}
}
