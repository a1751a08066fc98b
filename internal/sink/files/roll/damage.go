package roll

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// onDamage keeps a file from being published until it is put right, or the user accepts the loss.
func (h *hold) onDamage(ctx context.Context, f *file, damage error) error {
	if err := h.verify(ctx); err != nil { // it may be a later holder's work
		return err
	}
	accept := h.path(f.id, extAcceptLoss)
	if accepted, err := h.exists(ctx, accept); err != nil {
		return err
	} else if accepted {
		if err := h.salvage(ctx, f); err != nil {
			return err
		}
		f.litter = append(f.litter, accept)
		h.log.Warnf("Gave up the damaged part of %s, as %s says: %v", f.Name, accept, damage)
		return h.publishSteps(ctx, f)
	}
	if f.ours && h.owes(f) {
		if err := h.recordDebt(ctx, f); err != nil {
			h.log.Warnf("A restart may not notice all that is missing from %s: %v", f.Name, err)
		}
	}
	return retry.After(fmt.Errorf("%w. Put it back as it was; or create the empty file %s, "+
		"to publish the batches before the damage and delete the rest", damage, accept), h.lease/2) // a try reads the whole log
}

// owes reports whether a file has messages that are certainly not published.
func (h *hold) owes(f *file) bool {
	return !f.ready && (f.sum.Size > 0 || f.unread) || f.unnamed[h.path(f.id, extReady)]
}

// recordDebt stores what only we may know of a file, for whoever holds the lease next.
func (h *hold) recordDebt(ctx context.Context, f *file) error {
	there, err := h.exists(ctx, h.path(f.id, extManifest))
	if err == nil && !there {
		err = h.writeManifest(ctx, f)
	}
	if err != nil {
		return err
	}
	var sum []byte
	if !f.unread {
		sum = mustJSON(f.sum)
	}
	return h.store.Write(ctx, h.path(f.id, extStaged), store.Bytes(sum))
}

// salvage leaves a file with only what can be verified.
func (h *hold) salvage(ctx context.Context, f *file) error {
	if f.ready {
		err := h.checkReady(ctx, f, func(name string, _ error) error {
			delete(f.unnamed, name)
			f.ready = f.ready && name != h.path(f.id, extReady) // its log may still be there
			return h.store.Remove(ctx, name)
		})
		if err != nil || f.ready {
			return err
		}
	}
	sum, err := h.intactStart(ctx, f)
	if err != nil {
		return err
	}
	// So that what is lost is not skipped, if the input sends it again after a restart.
	marks := dedup.StoredOffsets{}
	err = h.eachNote(ctx, f, func(n note) {
		if n.Size <= sum.Size {
			merge(marks, n.Marks.marks())
		}
	})
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	f.sum, f.marks, f.schema, f.settled, f.unread = sum, marks, nil, false, false
	return nil
}

// intactStart gives the sum of the appends that come before the first damage.
func (h *hold) intactStart(ctx context.Context, f *file) (intact store.Sum, _ error) {
	var sums []store.Sum
	var size int64
	err := h.eachNote(ctx, f, func(n note) {
		if n.Size == n.end {
			sums, size = append(sums, n.Sum), n.end
		}
	})
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return intact, err
	} else if size == 0 {
		return intact, nil
	}
	log, err := h.store.Open(ctx, h.path(f.id, extLog), size)
	if err != nil {
		return intact, err
	}
	defer log.Close()
	data := bufio.NewReaderSize(log, bufferOf(f))
	for _, want := range sums {
		got := intact
		if _, err := io.CopyN(&got, data, want.Size-got.Size); err != nil && !errors.Is(err, store.ErrDamaged) {
			return intact, err
		}
		if got.Size != want.Size || f.hasChecksums() && got != want {
			break
		}
		intact = got
	}
	return intact, nil
}
