package roll

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// maxOffsetsSize leaves room in an index entry for the checksum.
const maxOffsetsSize = store.MaxIndexEntry - 64

// indexEntry is stored with each batch. Its checksum covers the whole staging log so far.
type indexEntry struct {
	store.Checksum
	Offsets packedOffsets `json:"marks"`
	// end is the size of the log after the batch, according to the store.
	end int64
}

// append returns nil only if the next lease holder is sure to see the data.
func (h *leaseHolder) append(ctx context.Context, f *file, data []byte, offsets packedOffsets) (err error) {
	first, sum := f.sum.Size == 0, f.sum.Plus(data)
	if first {
		if err = h.store.Write(ctx, h.newDraft(f), store.Bytes(nil)); err == nil {
			err = h.writeManifest(ctx, f)
		}
	}
	if err == nil {
		err = h.store.Append(ctx, h.path(f.id, extLog), f.sum.Size, data, mustJSON(indexEntry{Checksum: sum, Offsets: offsets}))
		f.settled = err == nil || store.IsRefused(err)
	}
	if err == nil && first {
		// The marker is moved into place, as a delayed write could recreate it after publishing and report a false loss.
		if err = h.store.Move(ctx, f.draft, h.path(f.id, extStaged)); err == nil {
			f.draft = ""
		}
	}
	if err == nil {
		err = h.verify(ctx)
	}
	if err == nil {
		f.sum = sum
	}
	return err
}

// eachIndexEntry visits the log's index. If it fails with [store.ErrDamaged], it has visited all before the damage.
func (h *leaseHolder) eachIndexEntry(ctx context.Context, f *file, each func(indexEntry)) error {
	log := h.path(f.id, extLog)
	_, err := h.store.ReadIndex(ctx, log, func(end int64, text []byte) error {
		n := indexEntry{Checksum: store.Checksum{Size: end}, end: end}
		var into any = &n
		if bytes.HasPrefix(text, []byte("[")) { // version 1
			into = &n.Offsets
		}
		if json.Unmarshal(text, into) != nil {
			return store.Damaged(log, "has an index entry that can't be parsed")
		}
		each(n)
		return nil
	})
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return fmt.Errorf("reading %s: %w", log, err)
	}
	// Otherwise a lost lease, or a missing mount, would look like an empty log.
	if err := h.verify(ctx); err != nil {
		return err
	}
	return err
}

// readIndex sets a file's checksum and offsets from the store, unless the store has less than we know
// was written. It reads up to any damage, which it then reports.
func (h *leaseHolder) readIndex(ctx context.Context, f *file) error {
	var sum store.Checksum
	offsets := dedup.StoredOffsets{}
	err := h.eachIndexEntry(ctx, f, func(n indexEntry) {
		sum = n.Checksum
		merge(offsets, n.Offsets.unpack())
	})
	if (err == nil || errors.Is(err, store.ErrDamaged)) && sum.Size > f.sum.Size {
		f.sum, f.offsets = sum, offsets
	}
	return err
}

// bufferSize is large, to save round trips to a remote store.
func bufferSize(f *file) int { return int(min(f.sum.Size+4096, 1<<20)) }

// readLog passes the staging log to use, and afterwards fails unless the log has the expected checksum.
func (h *leaseHolder) readLog(ctx context.Context, f *file, use func(io.Reader) error) error {
	name := h.path(f.id, extLog)
	log, err := h.store.Open(ctx, name, f.sum.Size)
	if err != nil {
		return err
	}
	defer log.Close()
	var got store.Checksum
	data := bufio.NewReaderSize(io.TeeReader(log, &got), bufferSize(f))
	if err = use(data); store.IsRefused(err) {
		return err
	}
	// Damage may be why use failed, and is the more useful error.
	if _, restErr := data.WriteTo(io.Discard); restErr != nil {
		return cmp.Or(err, restErr)
	}
	if !f.hasChecksums() {
		got.CRC = f.sum.CRC
	}
	return cmp.Or(got.Check(name, f.sum), err)
}
