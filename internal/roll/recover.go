package roll

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/fence"
)

// recover finds the files that earlier holders left, oldest first, and the marks
// of all that they wrote.
func (h *hold) recover(ctx context.Context) (files []*file, marks fence.Marks, err error) {
	entries, err := h.store.List(ctx, h.folder)
	if err == nil && len(entries) > 0 {
		err = h.verify(ctx) // so none of it is a later holder's
	}
	if err != nil {
		return nil, nil, err
	}
	ids, marks := map[string]bool{}, fence.Marks{}
	for _, e := range entries {
		switch id, _, _ := strings.Cut(e.Name, "."); path.Ext(e.Name) {
		case extManifest, extLog, extReady:
			ids[id] = true
		case extDraft: // before all else, so that an earlier holder who wakes can't make it ready
			err = h.store.Remove(ctx, path.Join(h.folder, e.Name))
		case extPositions:
			err = h.readPositions(ctx, id)
			merge(marks, h.positions[id].Marks.marks())
		}
		if err != nil {
			return nil, nil, err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		f, err := h.recoverFile(ctx, id)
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

func (h *hold) recoverFile(ctx context.Context, id string) (_ *file, err error) {
	f := &file{id: id}
	if err := h.readManifest(ctx, f); errors.Is(err, fs.ErrNotExist) {
		// The file was published, and this came from a writer who had lost the lease.
		if err := h.verify(ctx); err != nil {
			return nil, err
		}
		return nil, errors.Join(h.store.RemoveLog(ctx, h.path(id, extLog)), h.store.Remove(ctx, h.path(id, extReady)))
	} else if err != nil {
		return nil, err
	}
	// A ready file's marks are in its positions. Its log may have more, which it lacks.
	if f.ready, err = h.exists(ctx, h.path(id, extReady)); err == nil && !f.ready {
		err = h.readLog(ctx, f)
	}
	if err == nil && f.Name == "" && (f.ready || f.size > 0) {
		err = fmt.Errorf("%s is damaged, so its file has no name: mend it, or move that id's files away", h.path(id, extManifest))
	}
	return f, err
}

func (h *hold) exists(ctx context.Context, name string) (bool, error) {
	err := h.store.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
