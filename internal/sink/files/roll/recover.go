package roll

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// recover finds the files that earlier holders left, oldest first, and the marks
// of all that they wrote.
func (h *hold) recover(ctx context.Context) (files []*file, marks dedup.StoredOffsets, err error) {
	entries, err := h.store.List(ctx, h.folder)
	if err == nil && len(entries) > 0 {
		err = h.verify(ctx) // so none of it is a later holder's
	}
	if err != nil {
		return nil, nil, err
	}
	left, marks := map[string][]string{}, dedup.StoredOffsets{} // names by id
	for _, e := range entries {
		name := path.Join(h.folder, e.Name)
		switch id, _, _ := strings.Cut(e.Name, "."); path.Ext(e.Name) {
		case extManifest, extLog, extStaged, extReady, extSum, extRejected, extAcceptLoss:
			left[id] = append(left[id], name)
		case extDraft: // before all else, so that an earlier holder who wakes can't move it
			err = h.store.Remove(ctx, name)
		case extPositions:
			err = h.readPositions(ctx, id)
			merge(marks, h.positions[id].Marks.marks())
		}
		if err != nil {
			return nil, nil, err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(left)) {
		f, err := h.recoverFile(ctx, id, left[id])
		if err != nil {
			return nil, nil, err
		}
		if f != nil {
			files = append(files, f)
			merge(marks, f.marks)
		}
	}
	if len(files) > 0 {
		h.log.Infof("Publishing %d file(s) that writer %s left", len(files), h.writer)
	}
	return files, marks, nil
}

// recoverFile leaves damaged data for publish to report, so that the roller writes on.
func (h *hold) recoverFile(ctx context.Context, id string, names []string) (_ *file, err error) {
	f := &file{id: id, sums: map[string]store.Sum{}}
	for _, name := range names {
		switch path.Ext(name) {
		case extRejected:
			f.rejected = append(f.rejected, name)
		case extSum, extAcceptLoss:
			f.litter = append(f.litter, name)
		}
	}
	if err := h.readManifest(ctx, f); errors.Is(err, fs.ErrNotExist) {
		return nil, h.removeStrays(ctx, f)
	} else if err != nil {
		return nil, err
	}
	// A ready file's marks are in its positions. Its log may have more, which it lacks.
	if f.ready, err = h.exists(ctx, h.path(id, extReady)); err == nil && !f.ready {
		if err = h.readLeftLog(ctx, f); errors.Is(err, store.ErrDamaged) {
			err = nil
		}
	}
	if err == nil && f.Name == "" && (f.ready || f.unread || f.sum.Size > 0) {
		err = h.nameless(f, "is damaged")
	}
	return f, err
}

func (h *hold) nameless(f *file, how string) error {
	return store.Damaged(h.path(f.id, extManifest), "%s, so its file has no name. Put it back as it was; or move %s away, to go on without those messages",
		how, h.path(f.id, ".*"))
}

// removeStrays is for a file with no manifest. It was published, and these came
// from a writer who had lost the lease, unless something says that it was not.
func (h *hold) removeStrays(ctx context.Context, f *file) error {
	for _, ext := range []string{extStaged, extReady} {
		if there, err := h.exists(ctx, h.path(f.id, ext)); err != nil {
			return err
		} else if there {
			return cmp.Or(h.verify(ctx), h.nameless(f, "is missing"))
		}
	}
	if err := h.verify(ctx); err != nil {
		return err
	}
	return errors.Join(h.store.RemoveLog(ctx, h.path(f.id, extLog)), h.removeAll(ctx, slices.Concat(f.rejected, f.litter)))
}

// readLeftLog learns what an earlier holder's log must have.
func (h *hold) readLeftLog(ctx context.Context, f *file) error {
	text, err := h.store.Read(ctx, h.path(f.id, extStaged))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	staged := err == nil
	if err = h.readNotes(ctx, f); err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	var recorded store.Sum
	switch {
	case json.Unmarshal(text, &recorded) == nil && recorded.Size >= max(f.sum.Size, 1):
		f.sum, err = recorded, nil // the data may be whole without its notes
	case f.sum.Size == 0 && staged:
		err = cmp.Or(err, store.Damaged(h.path(f.id, extLog), "is missing or empty, though it had acknowledged messages"))
	case f.sum.Size == 0 && f.Version != 1:
		err = nil // it is the rest of an append that came too late
	}
	f.unread = err != nil
	return err
}

func (h *hold) exists(ctx context.Context, name string) (bool, error) {
	err := h.store.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
