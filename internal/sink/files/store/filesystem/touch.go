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

// Touch writes, so that the time is the server's own. A server that takes only
// whole files would make a deleted one anew, so there it writes a file beside it.
func (s *Store) Touch(ctx context.Context, name string) error {
	beside, blank := name+store.TouchExt, store.Bytes([]byte{'\n'})
	return s.with(ctx, func(u *use) error {
		inPlace, err := u.inPlace(beside)
		if err != nil {
			return err
		} else if inPlace {
			return u.change(name, os.O_WRONLY, func(h *handle) error { return blank(h) })
		}
		if err := u.write(beside, blank); err != nil {
			return err
		}
		if _, err = u.size(name); errors.Is(err, fs.ErrNotExist) {
			_ = u.remove(beside) // else it is listed, and so removed later
		}
		return err
	})
}

// withTouches gives each file the time of the one beside it, in place of that.
func withTouches(entries []store.Entry) []store.Entry {
	merged := map[string]bool{}
	for _, beside := range entries {
		name, ok := strings.CutSuffix(beside.Name, store.TouchExt)
		if !ok || beside.Folder {
			continue
		}
		if i := slices.IndexFunc(entries, func(e store.Entry) bool { return e.Name == name }); i >= 0 {
			if merged[beside.Name] = true; beside.Modified.After(entries[i].Modified) {
				entries[i].Modified = beside.Modified
			}
		}
	}
	return slices.DeleteFunc(entries, func(e store.Entry) bool { return merged[e.Name] })
}
