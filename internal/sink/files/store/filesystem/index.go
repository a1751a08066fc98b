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

// maxLine is the size of the longest line of the index.
const maxLine = store.MaxIndexEntry + 32

var errBadLine = errors.New("has a line with the wrong checksum")

func checksum(text []byte) []byte { return fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(text)) }

// lineOf formats a checksum, the size of the log after a batch, and the batch's index entry.
func lineOf(end int64, entry []byte) []byte {
	body := fmt.Appendf(nil, "%d %s", end, entry)
	return fmt.Appendf(nil, "%s %s\n", checksum(body), body)
}

func parseLine(line []byte) (end int64, entry []byte, ok bool) {
	line, whole := bytes.CutSuffix(line, []byte{'\n'})
	sum, body, _ := bytes.Cut(line, []byte{' '})
	number, entry, _ := bytes.Cut(body, []byte{' '})
	end, err := strconv.ParseInt(string(number), 10, 64)
	return end, entry, whole && err == nil && bytes.Equal(sum, checksum(body))
}

// torn reports whether a crash could explain a bad last line: it has no newline, or has zeros for what never reached the
// disk. Zeros before a complete line are damage: a server that can't append has erased the earlier lines.
func torn(line []byte) bool {
	_, _, afterZeros := parseLine(bytes.TrimLeft(line, "\x00"))
	return len(line) <= maxLine && !afterZeros && (!bytes.HasSuffix(line, []byte{'\n'}) || bytes.IndexByte(line, 0) >= 0)
}

// readIndex stops at a torn last line. It returns the size of the complete batches that the data still
// has, and the size that was written.
func readIndex(index io.Reader, buffer int, have int64, each store.EachIndexEntry) (size, written int64, err error) {
	lines := bufio.NewReaderSize(index, max(buffer, 2*maxLine))
	for {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return size, written, err
		}
		end, entry, ok := parseLine(line)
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
		if err := each(end, entry); err != nil {
			return size, written, err
		}
		size = end
	}
}
