package filesystem

import (
	"errors"
	"io/fs"
	"os"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// inPlace reports whether the server can change a file that exists. Gateways to
// object stores mostly can't. Some refuse; others empty a file that is opened
// to be written, or create it, and report success. So it is tried, on a scratch file.
func (u *use) inPlace(scratch string) (bool, error) {
	if u.wholeOnly.Load() || u.probed.Load() {
		return !u.wholeOnly.Load(), nil
	}
	if err := u.write(scratch, store.Bytes([]byte("a"))); err != nil {
		return false, err
	}
	can, err := u.tryInPlace(scratch)
	if err != nil && !store.IsRefused(err) {
		return false, err
	}
	if !can {
		u.wholeOnly.Store(true)
	}
	u.probed.Store(true)
	return can, u.remove(scratch)
}

func (u *use) tryInPlace(scratch string) (bool, error) {
	err := u.change(scratch, os.O_WRONLY, func(h *handle) error {
		h.at = 1
		return store.Bytes([]byte("b"))(h)
	})
	if err != nil {
		return false, err
	}
	if text, err := u.read(scratch); err != nil || string(text) != "ab" {
		return false, err
	}
	if err := u.remove(scratch); err != nil {
		return false, err
	}
	h, err := u.open(scratch, os.O_WRONLY)
	if err == nil {
		return false, h.Close()
	}
	return errors.Is(err, fs.ErrNotExist), err
}
