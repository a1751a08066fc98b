package filesystem

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// Touch writes to the file, so that the time is the server's own. A server that can't append would
// recreate a deleted file, so there it writes a companion file instead.
func (s *Store) Touch(ctx context.Context, name string) error {
	companion, blank := name+store.TouchExt, store.Bytes([]byte{'\n'})
	return s.with(ctx, func(op *operation) error {
		appendable, err := op.canAppend(companion)
		if err != nil {
			return err
		} else if appendable {
			return op.modify(name, os.O_WRONLY, func(h *handle) error { return blank(h) })
		}
		if err := op.write(companion, blank); err != nil {
			return err
		}
		if _, err = op.size(name); errors.Is(err, fs.ErrNotExist) {
			_ = op.remove(companion) // if this fails, it is listed and removed later
		}
		return err
	})
}

// withTouches replaces each companion file by giving its time to the file that it belongs to.
func withTouches(entries []store.DirEntry) []store.DirEntry {
	merged := map[string]bool{}
	for _, companion := range entries {
		name, ok := strings.CutSuffix(companion.Name, store.TouchExt)
		if !ok || companion.IsDir {
			continue
		}
		if i := slices.IndexFunc(entries, func(e store.DirEntry) bool { return e.Name == name }); i >= 0 {
			if merged[companion.Name] = true; companion.Modified.After(entries[i].Modified) {
				entries[i].Modified = companion.Modified
			}
		}
	}
	return slices.DeleteFunc(entries, func(e store.DirEntry) bool { return merged[e.Name] })
}
