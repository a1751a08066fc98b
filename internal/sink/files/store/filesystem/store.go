// Package filesystem makes a [store.Store] of a file system: a local one, SFTP or SMB.
package filesystem

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

var errFileInTheWay = store.Refused{Err: errors.New("a file has that name")}

// Config says where a file system is.
type Config struct {
	// Address names the server in errors.
	Address string
	Root    string
	Dial    func(context.Context) (Conn, error)
	// Timeout bounds each request.
	Timeout time.Duration
}

// Store keeps one session, and makes another when that fails.
type Store struct {
	Config
	dialling chan struct{}
	mu       sync.Mutex
	session  *session
	// probed is set while we know whether the server changes files in place.
	// wholeOnly is set for good once it doesn't, as whole files work anywhere.
	probed, wholeOnly atomic.Bool
}

// New returns a store that connects on first use.
func New(c Config) *Store { return &Store{Config: c, dialling: make(chan struct{}, 1)} }

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, folder string) (entries []store.Entry, err error) {
	err = s.with(ctx, func(u *use) (err error) {
		entries, err = u.list(folder)
		return err
	})
	return entries, err
}

func (u *use) list(folder string) (entries []store.Entry, err error) {
	infos, err := u.readDir(folder)
	for _, info := range infos {
		entries = append(entries, store.Entry{Name: info.Name(), Folder: info.IsDir(), Modified: info.ModTime()})
	}
	if folder == store.Work {
		entries = withTouches(entries)
	}
	return entries, err
}

func (u *use) readDir(folder string) (infos []fs.FileInfo, err error) {
	err = u.call("listing", folder, func(full string) (err error) {
		infos, err = u.session.ReadDir(full)
		return err
	})
	return infos, unlessMissing(err)
}

// Stat implements [store.Store].
func (s *Store) Stat(ctx context.Context, name string) error {
	return s.with(ctx, func(u *use) error {
		_, err := u.size(name)
		return err
	})
}

func (u *use) size(name string) (size int64, err error) {
	err = u.call("looking for", name, func(full string) error {
		info, err := u.session.Stat(full)
		if err == nil {
			size = info.Size()
		}
		return err
	})
	return size, err
}

// Read implements [store.Store].
func (s *Store) Read(ctx context.Context, name string) (data []byte, err error) {
	err = s.with(ctx, func(u *use) (err error) {
		data, err = u.read(name)
		return err
	})
	return data, err
}

func (u *use) read(name string) ([]byte, error) {
	h, err := u.openWhole(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(h)
	return data, cmp.Or(err, h.Close())
}

// Sum reads the file.
func (s *Store) Sum(ctx context.Context, name string) (sum store.Sum, err error) {
	err = s.with(ctx, func(u *use) error {
		size, err := u.size(name)
		if err == nil {
			sum, err = u.sum(name, 0, size)
		}
		return err
	})
	return sum, err
}

// Write implements [store.Store].
func (s *Store) Write(ctx context.Context, name string, content func(io.Writer) error) error {
	return s.with(ctx, func(u *use) error { return u.write(name, content) })
}

func (u *use) write(name string, content func(io.Writer) error) error {
	return u.change(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(h *handle) error { return content(h) })
}

// Remove implements [store.Store].
func (s *Store) Remove(ctx context.Context, name string) error {
	return s.with(ctx, func(u *use) error {
		if path.Dir(name) == store.Work {
			if err := u.remove(name + store.TouchExt); err != nil {
				return err
			}
		}
		return u.remove(name)
	})
}

func (u *use) remove(name string) error {
	return unlessMissing(u.call("removing", name, u.session.Remove))
}

// Move looks before it renames, as many servers would replace the file. So that
// two writers can't both find a name free, each first leaves a claim to it, and
// gives way if it then sees another's.
func (s *Store) Move(ctx context.Context, from, to string) error {
	return s.with(ctx, func(u *use) error {
		if strings.HasPrefix(to, store.Work+"/") {
			return u.rename(from, to)
		}
		hash := sha256.Sum256([]byte(strings.ToLower(to))) // SMB ignores case
		target := fmt.Sprintf("%x.", hash[:8])
		ours := target + path.Base(from) + store.ClaimExt
		stem, _, _ := strings.Cut(path.Base(from), ".")
		if err := u.write(path.Join(store.Work, ours), store.Bytes(nil)); err != nil {
			return err
		}
		entries, err := u.list(store.Work)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if e.Name != ours && strings.HasPrefix(e.Name, target) && strings.HasSuffix(e.Name, store.ClaimExt) {
				err = fmt.Errorf("another writer is publishing %s: %w", to, fs.ErrExist)
			}
		}
		if err == nil {
			err = u.rename(from, to)
		}
		if err != nil && !store.IsRefused(err) && !errors.Is(err, fs.ErrExist) {
			return err // the rename may yet happen
		}
		for _, e := range entries {
			// A crash may have left one for another name.
			if _, source, _ := strings.Cut(e.Name, "."); strings.HasPrefix(source, stem+".") && strings.HasSuffix(source, store.ClaimExt) {
				if err := u.remove(path.Join(store.Work, e.Name)); err != nil {
					return err
				}
			}
		}
		return err
	})
}

func (u *use) rename(from, to string) error {
	if _, err := u.size(from); err != nil {
		return err
	}
	if _, err := u.size(to); err == nil {
		return fmt.Errorf("%s: %w", to, fs.ErrExist)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := u.makeFolder(path.Dir(to)); err != nil {
		return err
	}
	return u.renameTo(from, to)
}

// renameTo may replace a file.
func (u *use) renameTo(from, to string) error {
	err := u.call("renaming a file to", to, func(full string) error { return u.session.Rename(path.Join(u.Root, from), full) })
	if err != nil {
		return err
	}
	return u.syncFolderOf(to)
}
