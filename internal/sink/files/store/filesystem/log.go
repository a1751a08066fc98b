package filesystem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// A log is a folder of two files. The data is all that it will publish. Once an
// append to it is durable, the notes get a line. What lies past the last whole
// line is a torn tail. Where the server can't append, each append is a [part].
func dataOf(log string) string    { return path.Join(log, "data") }
func notesOf(log string) string   { return path.Join(log, "notes") }
func scratchOf(log string) string { return path.Join(log, "scratch") }

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, log string, at int64, data, note []byte) error {
	flag := os.O_WRONLY
	if at == 0 {
		flag |= os.O_CREATE
	}
	line := lineOf(at+int64(len(data)), note)
	return s.with(ctx, func(u *use) error {
		inPlace, err := u.inPlace(scratchOf(log))
		if err != nil {
			return err
		} else if !inPlace {
			return u.addPart(log, at, data, line)
		}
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
		return u.writeAt(notesOf(log), flag, noted, line)
	})
}

// writeAt also reads the data back, as it is about to be acknowledged.
func (u *use) writeAt(name string, flag int, at int64, data []byte) error {
	err := u.change(name, flag, func(h *handle) error {
		h.at = at
		err := store.Bytes(data)(h)
		if store.IsRefused(err) {
			_ = h.cut(at) // on a full disk, publishing needs that room
		}
		return err
	})
	if err != nil {
		return err
	}
	want := store.Sum{}.Plus(data)
	got, err := u.sum(name, at, at+want.Size)
	if errors.Is(err, store.ErrDamaged) || err == nil && got != want {
		return store.Refused{Err: fmt.Errorf("%s does not give back what was just written to it: check the server's storage", u.where(name))}
	}
	return err
}

func (u *use) sum(name string, from, to int64) (store.Sum, error) {
	h, err := u.open(name, os.O_RDONLY)
	if err != nil {
		return store.Sum{}, err
	}
	h.at, h.size = from, to
	sum, err := store.SumOf(h, to-from)
	return sum, cmp.Or(err, h.Close())
}

// dataSize fails if a log has less data than that.
func (u *use) dataSize(log string, least int64) (int64, error) {
	have, err := u.size(dataOf(log))
	if err == nil && have < least {
		err = u.short(dataOf(log), have, least)
	}
	return have, u.lost(dataOf(log), err)
}

// Notes implements [store.Store].
func (s *Store) Notes(ctx context.Context, log string, each store.EachNote) (size int64, err error) {
	err = s.with(ctx, func(u *use) error {
		parts, err := u.partsOf(log)
		if err != nil {
			return err
		}
		if size, err = u.notesOfData(log, each); err != nil {
			return err
		}
		for r := (partReader{use: u, parts: parts, at: size}); ; {
			p := r.next()
			if errors.Is(p.err, io.EOF) {
				return nil
			} else if p.err != nil {
				return p.err
			}
			if err := each(p.end, p.note); err != nil {
				return err
			}
			size = p.end
		}
	})
	return size, err
}

func (u *use) notesOfData(log string, each store.EachNote) (size int64, err error) {
	h, err := u.openWhole(notesOf(log))
	if err != nil {
		return 0, unlessMissing(err)
	}
	var written int64
	have, err := u.size(dataOf(log))
	if err = unlessMissing(err); err == nil {
		size, written, err = readNotes(h, int(min(h.size, piece)), have, each)
	}
	if err = cmp.Or(err, h.Close()); errors.Is(err, errBadLine) {
		err = u.damaged(notesOf(log), err.Error())
	} else if err == nil && written > size {
		err = u.short(dataOf(log), have, written)
	}
	return size, err
}

// Open implements [store.Store].
func (s *Store) Open(ctx context.Context, log string, size int64) (_ io.ReadCloser, err error) {
	u, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			u.end()
		}
	}()
	parts, err := u.partsOf(log)
	if err != nil {
		return nil, err
	}
	parts = slices.DeleteFunc(parts, func(p part) bool { return p.end > size })
	inData := size
	if len(parts) > 0 {
		if inData = parts[0].start; parts[len(parts)-1].end != size {
			return nil, u.short(log, parts[len(parts)-1].end, size)
		}
	}
	r := &reader{use: u, Reader: &partData{partReader: partReader{use: u, withData: true, parts: parts, at: inData}}}
	if inData > 0 {
		if r.data, err = u.open(dataOf(log), os.O_RDONLY); err != nil {
			return nil, u.lost(log, err)
		}
		r.data.size, r.Reader = inData, io.MultiReader(r.data, r.Reader)
	}
	return r, nil
}

type reader struct {
	io.Reader
	use  *use
	data *handle // may be nil
}

func (r *reader) Close() error {
	defer r.use.end()
	if r.data == nil {
		return nil
	}
	return r.data.Close()
}

// Join implements [store.Store].
func (s *Store) Join(ctx context.Context, log string, sum store.Sum, to string) error {
	if s.wholeOnly.Load() {
		return errors.ErrUnsupported
	}
	return s.with(ctx, func(u *use) error {
		have, err := u.dataSize(log, sum.Size)
		if err == nil && have > sum.Size {
			err = u.change(dataOf(log), os.O_RDWR, func(h *handle) error { return h.cut(sum.Size) })
			if store.IsRefused(err) {
				return errors.ErrUnsupported
			}
		}
		if err != nil {
			return err
		}
		got, err := u.sum(dataOf(log), 0, sum.Size)
		if err = cmp.Or(err, got.Check(u.where(dataOf(log)), sum)); err != nil {
			return err
		}
		return u.rename(dataOf(log), to)
	})
}

// RemoveLog implements [store.Store].
func (s *Store) RemoveLog(ctx context.Context, log string) error {
	return s.with(ctx, func(u *use) error {
		if err := u.remove(notesOf(log)); err != nil { // first, or they would tell of lost data
			return err
		}
		rest, err := u.readDir(log)
		if err != nil {
			return err
		}
		if err := inParallel(len(rest), func(i int) error { return u.remove(path.Join(log, rest[i].Name())) }); err != nil {
			return err
		}
		if err := u.remove(log); err != nil {
			return err
		}
		// Or a power cut could bring it back after its file is published.
		return unlessMissing(u.syncFolderOf(log))
	})
}

func (s *Store) where(name string) string { return s.show(path.Join(s.Root, name)) }

func (s *Store) damaged(name, how string) error { return store.Damaged(s.where(name), "%s", how) }

func (s *Store) short(name string, have, want int64) error {
	return store.Short(s.where(name), have, want)
}

// lost makes damage of the error that a file is missing.
func (s *Store) lost(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return s.damaged(name, "is missing, or a part of it")
	}
	return err
}
