package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"

	"github.com/foz-stream/foz/internal/store"
)

// A log is a folder of two files. The data is all that it will publish. Once an
// append to it is durable, the notes get a line: a checksum, the new size and
// the note. What lies past the last whole line is a torn tail.
func dataOf(log string) string  { return path.Join(log, "data") }
func notesOf(log string) string { return path.Join(log, "notes") }

func checksum(text []byte) []byte { return fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(text)) }

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, log string, at int64, data, note []byte) error {
	flag := os.O_WRONLY
	if at == 0 {
		flag |= os.O_CREATE
	}
	entry := fmt.Appendf(nil, "%d %s", at+int64(len(data)), note)
	return s.with(ctx, func(u *use) (err error) {
		var noted int64
		if at > 0 {
			if noted, err = u.size(notesOf(log)); err != nil {
				return err
			}
			if _, err := u.dataSize(log, at); err != nil { // or the gap would be filled with zeros
				return err
			}
		}
		if err := u.writeAt(dataOf(log), flag, at, data); err != nil {
			return err
		}
		return u.writeAt(notesOf(log), flag, noted, fmt.Appendf(nil, "%s %s\n", checksum(entry), entry))
	})
}

func (u *use) writeAt(name string, flag int, at int64, data []byte) error {
	return u.change(name, flag, func(h *handle) error {
		h.at = at
		err := store.Bytes(data)(h)
		if store.IsRefused(err) {
			_ = h.cut(at) // on a full disk, publishing needs that room
		}
		return err
	})
}

// dataSize fails if a log has less data than that.
func (u *use) dataSize(log string, least int64) (int64, error) {
	have, err := u.size(dataOf(log))
	if err == nil && have < least {
		err = u.short(dataOf(log), have, least)
	}
	return have, err
}

// Notes implements [store.Store].
func (s *Store) Notes(ctx context.Context, log string, each func([]byte) error) (size int64, err error) {
	err = s.with(ctx, func(u *use) error {
		h, err := u.openWhole(notesOf(log))
		if err != nil {
			return unlessMissing(err)
		}
		var written int64
		have, err := u.size(dataOf(log))
		if err = unlessMissing(err); err == nil {
			size, written, err = readNotes(bufio.NewReaderSize(h, int(min(h.size, piece))), have, each)
		}
		if err = cmp.Or(err, h.Close()); err == nil && written > size {
			err = s.short(dataOf(log), have, written)
		}
		return err
	})
	return size, err
}

// readNotes stops at a line that is torn. It gives the size that was written, and
// how much of that is in whole appends that the data still has.
func readNotes(lines *bufio.Reader, have int64, each func([]byte) error) (size, written int64, err error) {
	for n := 1; ; n++ {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			return size, written, nil
		} else if err != nil {
			return 0, 0, err
		}
		sum, entry, _ := bytes.Cut(line[:len(line)-1], []byte{' '})
		number, note, _ := bytes.Cut(entry, []byte{' '})
		end, _ := strconv.ParseInt(string(number), 10, 64)
		if !bytes.Equal(sum, checksum(entry)) || end <= written {
			if rest, _ := lines.ReadSlice('\n'); bytes.HasSuffix(rest, []byte{'\n'}) {
				return 0, 0, fmt.Errorf("line %d of its notes is damaged, and is not the last", n)
			}
			return size, written, nil
		}
		if written = end; end > have {
			continue
		}
		if err := each(note); err != nil {
			return 0, 0, err
		}
		size = end
	}
}

// Open implements [store.Store].
func (s *Store) Open(ctx context.Context, log string, size int64) (io.ReadCloser, error) {
	u, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	h, err := u.open(dataOf(log), os.O_RDONLY)
	if err != nil {
		u.end()
		return nil, err
	}
	h.size = size
	return reader{h}, nil
}

type reader struct{ *handle }

func (r reader) Close() error {
	defer r.end()
	return r.handle.Close()
}

func (s *Store) short(name string, have, want int64) error {
	return store.Short(s.show(path.Join(s.Root, name)), have, want)
}

// Join implements [store.Store].
func (s *Store) Join(ctx context.Context, log string, size int64, to string) error {
	return s.with(ctx, func(u *use) error {
		have, err := u.dataSize(log, size)
		if err == nil && have > size {
			err = u.change(dataOf(log), os.O_RDWR, func(h *handle) error { return h.cut(size) })
		}
		if err != nil {
			return err
		}
		return u.rename(dataOf(log), to)
	})
}

// RemoveLog implements [store.Store].
func (s *Store) RemoveLog(ctx context.Context, log string) error {
	return s.with(ctx, func(u *use) error {
		for _, name := range []string{notesOf(log), dataOf(log), log} {
			if err := u.remove(name); err != nil {
				return err
			}
		}
		// Or a power cut could bring it back after its file is published.
		if err := u.syncFolderOf(log); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}
