package filesystem

import (
	"errors"
	"io/fs"
	"os"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// canAppend reports whether the server can change an existing file. Most gateways to object stores can't. Some refuse; others
// truncate or create any file that is opened for writing, and report success. So we probe a scratch file.
func (op *operation) canAppend(scratch string) (bool, error) {
	if op.appendless.Load() || op.probed.Load() {
		return !op.appendless.Load(), nil
	}
	if err := op.write(scratch, store.Bytes([]byte("a"))); err != nil {
		return false, err
	}
	can, err := op.probeAppend(scratch)
	if err != nil && !store.IsRefused(err) {
		return false, err
	}
	if !can {
		op.appendless.Store(true)
	}
	op.probed.Store(true)
	return can, op.remove(scratch)
}

func (op *operation) probeAppend(scratch string) (bool, error) {
	err := op.modify(scratch, os.O_WRONLY, func(h *handle) error {
		h.at = 1
		return store.Bytes([]byte("b"))(h)
	})
	if err != nil {
		return false, err
	}
	if text, err := op.read(scratch); err != nil || string(text) != "ab" {
		return false, err
	}
	if err := op.remove(scratch); err != nil {
		return false, err
	}
	h, err := op.open(scratch, os.O_WRONLY)
	if err == nil {
		return false, h.Close()
	}
	return errors.Is(err, fs.ErrNotExist), err
}
