package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// publish can be called again after any error, and taken up by recover after a crash.
func (h *hold) publish(ctx context.Context, f *file) error {
	err := h.publishSteps(ctx, f)
	if errors.Is(err, store.ErrDamaged) {
		err = h.onDamage(ctx, f, err)
	}
	if err != nil {
		return fmt.Errorf("publishing %s: %w", cmp.Or(f.Name, "what a failed write left"), err)
	}
	return nil
}

// publishSteps removes the log only once the file is ready, and gives the file
// its name only once the log is gone, so it is never made twice.
func (h *hold) publishSteps(ctx context.Context, f *file) error {
	if err := h.verify(ctx); err != nil {
		return err
	}
	if err := h.makeReady(ctx, f); err != nil {
		return err
	}
	if err := h.verify(ctx); err != nil { // a later holder may not have seen it ready
		return err
	}
	if err := h.store.Remove(ctx, h.path(f.id, extStaged)); err != nil {
		return err
	}
	if err := h.store.RemoveLog(ctx, h.path(f.id, extLog)); err != nil {
		return err
	}
	if err := h.giveNames(ctx, f); err != nil {
		return err
	}
	if err := h.verify(ctx); err != nil { // what was missing was not the whole store
		return err
	}
	if err := h.removeAll(ctx, f.litter); err != nil {
		return err
	}
	return h.store.Remove(ctx, h.path(f.id, extManifest))
}

func (h *hold) removeAll(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := h.store.Remove(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (h *hold) giveNames(ctx context.Context, f *file) error {
	if f.Name == "" {
		return nil
	}
	for _, rejected := range f.rejected {
		if name, err := h.giveName(ctx, f, rejected, rejectedName(f.Name)); err != nil {
			return err
		} else if name != "" {
			h.log.Infof("Kept what Parquet left out in %s", name)
		}
	}
	ready := h.path(f.id, extReady)
	if sum, known := f.sums[ready]; known && sum.Size == 0 {
		delete(f.unnamed, ready)
		if err := h.store.Remove(ctx, ready); err != nil {
			return err
		}
	}
	name, err := h.giveName(ctx, f, ready, f.Name)
	if name != "" {
		h.published.Incr(1)
		h.log.Infof("Published %s", name)
	}
	return err
}

// giveName also runs with no ready file, to finish a move that was cut short. It then gives no name.
func (h *hold) giveName(ctx context.Context, f *file, ready, name string) (given string, err error) {
	unnamed := f.unnamed[ready]
	delete(f.unnamed, ready)
	if err = h.store.Move(ctx, ready, name); errors.Is(err, fs.ErrExist) {
		name = withSuffix(name, f.id)
		err = h.store.Move(ctx, ready, name)
	}
	if err == nil {
		if sum, known := f.sums[ready]; known {
			h.recent.add(name, sum, h.lease)
		}
		return name, nil
	}
	if store.IsRefused(err) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		there, statErr := h.exists(ctx, ready)
		if there && unnamed {
			f.unnamed[ready] = true
		} else if !there && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist)) {
			err = statErr
		}
	}
	return "", err
}
