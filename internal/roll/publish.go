package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/foz-stream/foz/internal/store"
)

// publish can be called again after any error, and taken up by recover after a
// crash. The log goes only once the file is ready, and the file gets its name
// only once the log is gone, so it is never made twice.
func (h *hold) publish(ctx context.Context, f *file) (err error) {
	defer func() {
		if errors.Is(err, store.ErrShort) {
			err = fmt.Errorf("%w; put it back, or restart Foz to publish what is left", err)
		}
		if err != nil {
			err = fmt.Errorf("publishing %s: %w", cmp.Or(f.Name, "what a failed write left"), err)
		}
	}()
	if err := h.verify(ctx); err != nil {
		return err
	}
	if err := h.makeReady(ctx, f); err != nil {
		return err
	}
	if err := h.store.RemoveLog(ctx, h.path(f.id, extLog)); err != nil {
		return err
	}
	if f.Name != "" {
		if err := h.giveName(ctx, f); err != nil {
			return err
		}
	}
	if err := h.verify(ctx); err != nil { // what was missing was not the whole store
		return err
	}
	return h.store.Remove(ctx, h.path(f.id, extManifest))
}

func (h *hold) makeReady(ctx context.Context, f *file) (err error) {
	ready := h.path(f.id, extReady)
	if f.draft != "" {
		if err := h.store.Remove(ctx, f.draft); err != nil {
			return err
		}
	}
	if f.ready || f.size == 0 {
		return nil
	}
	if f.ready, err = h.exists(ctx, ready); f.ready || err != nil {
		return err
	}
	if err := h.savePositions(ctx, f); err != nil {
		return err
	}
	if f.settled && f.Format == (Format{}) {
		err = h.store.Join(ctx, h.path(f.id, extLog), f.size, ready)
	} else {
		// Even plain text is copied, where a late append could still change the log.
		f.draft = h.path(f.id, "."+random()+extDraft)
		if err = h.store.Write(ctx, f.draft, func(w io.Writer) error { return h.convert(ctx, f, w) }); err == nil {
			err = h.verify(ctx) // a later holder will find the draft, and remove it
		}
		if err == nil {
			err = h.store.Move(ctx, f.draft, ready)
		}
	}
	if f.ready = err == nil; f.ready {
		f.draft, f.schema = "", nil
	}
	return err
}

// giveName also runs with no ready file, to finish a move that was cut short.
func (h *hold) giveName(ctx context.Context, f *file) error {
	ready, name := h.path(f.id, extReady), f.Name
	err := h.store.Move(ctx, ready, name)
	if errors.Is(err, fs.ErrExist) {
		name = withSuffix(name, f.id)
		err = h.store.Move(ctx, ready, name)
	}
	if err == nil {
		h.published.Incr(1)
		h.log.Infof("Published %s", name)
	} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		if there, statErr := h.exists(ctx, ready); !there {
			return statErr
		}
	}
	return err
}
