package filesystem

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

const (
	// piece is the most in one request, so that a slow link stays within the timeout.
	piece = 1 << 20
	// syncEvery keeps the last sync of a large file within it too.
	syncEvery = 64 << 20
)

// handle reads or writes a file from an offset on.
type handle struct {
	*use
	file     File
	name     string
	at, size int64
	unsynced int
}

func (u *use) open(name string, flag int) (*handle, error) {
	h := &handle{use: u, name: name}
	open := func(full string) (err error) {
		h.file, err = u.session.OpenFile(full, flag)
		return err
	}
	err := u.call("opening", name, open)
	if flag&os.O_CREATE != 0 && errors.Is(err, fs.ErrNotExist) {
		if err = u.makeFolder(path.Dir(name)); err == nil {
			err = u.call("creating", name, open)
		}
	}
	return h, err
}

func (h *handle) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		next := data[written:min(written+piece, len(data))]
		err = h.call("writing", h.name, func(string) error {
			_, err := h.file.WriteAt(next, h.at)
			return err
		})
		if err == nil {
			h.at, h.unsynced, written = h.at+int64(len(next)), h.unsynced+len(next), written+len(next)
		}
		if err == nil && h.unsynced >= syncEvery {
			err = h.sync()
		}
	}
	return written, err
}

func (u *use) openWhole(name string) (*handle, error) {
	size, err := u.size(name)
	if err != nil {
		return nil, err
	}
	h, err := u.open(name, os.O_RDONLY)
	h.size = size
	return h, err
}

// Read goes by h.size, as a lost connection can look like the end of the file.
func (h *handle) Read(data []byte) (n int, err error) {
	if h.at == h.size {
		return 0, io.EOF
	}
	err = h.call("reading", h.name, func(string) (err error) {
		if n, err = h.file.ReadAt(data[:min(int64(len(data)), piece, h.size-h.at)], h.at); errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	if h.at += int64(n); n == 0 && err == nil {
		err = h.whyEnded()
	}
	return n, err
}

func (h *handle) whyEnded() error {
	have, err := h.use.size(h.name)
	if err != nil {
		return h.lost(h.name, err)
	} else if have >= h.size {
		return fmt.Errorf("reading %s: the server stopped after %d of its %d bytes", h.where(h.name), h.at, have)
	}
	return h.short(h.name, have, h.size)
}

func (h *handle) cut(size int64) error {
	return h.call("cutting", h.name, func(string) error { return h.file.Truncate(size) })
}

func (h *handle) sync() error {
	h.unsynced = 0
	return h.call("syncing", h.name, func(string) error { return h.file.Sync() })
}

func (h *handle) Close() error {
	if h.ctx.Err() != nil { // call would leave it open
		h.drop()
		return cmp.Or(h.ctx.Err(), h.file.Close())
	}
	return h.call("closing", h.name, func(string) error { return h.file.Close() })
}

// change opens a file, changes it, and makes that durable.
func (u *use) change(name string, flag int, work func(*handle) error) error {
	h, err := u.open(name, flag)
	if err != nil {
		return err
	}
	if err = work(h); err == nil {
		err = h.sync()
	}
	if err = cmp.Or(err, h.Close()); err == nil && flag&os.O_CREATE != 0 {
		err = u.syncFolderOf(name)
	}
	return err
}

func (u *use) syncFolderOf(name string) error {
	return u.call("syncing", path.Join(name, ".."), u.session.SyncFolder)
}

// makeFolder makes the folders above it too, the root among them.
func (u *use) makeFolder(name string) error {
	made := false
	mkdir := func(full string) error {
		err := u.session.Mkdir(full)
		if made = err == nil; made {
			return nil
		}
		if info, statErr := u.session.Stat(full); statErr == nil && info.IsDir() {
			return nil
		} else if statErr == nil {
			return errFileInTheWay
		} else if errors.Is(err, fs.ErrExist) { // which would pass for a name that is taken
			return statErr
		}
		return err
	}
	err := u.call("making folder", name, mkdir)
	if full := path.Join(u.Root, name); errors.Is(err, fs.ErrNotExist) && path.Dir(full) != full {
		if err = u.makeFolder(path.Join(name, "..")); err == nil {
			err = u.call("making folder", name, mkdir)
		}
	}
	// What is above the root may be closed to us. Below it, a crash may have left the sync undone.
	if above := name == "." || path.Base(name) == ".."; err != nil || above && !made {
		return err
	}
	return u.syncFolderOf(name)
}
