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

// maxMarks leaves room in a note for the sum.
const maxMarks = store.MaxNote - 64

// note goes with each append. Its sum is that of the whole log so far.
type note struct {
	store.Sum
	Marks storedMarks `json:"marks"`
	// end is where the store says that the append ends.
	end int64
}

// append returns nil only if whoever holds the lease next will see the data.
func (h *hold) append(ctx context.Context, f *file, data []byte, marks storedMarks) (err error) {
	first, sum := f.sum.Size == 0, f.sum.Plus(data)
	if first {
		if err = h.store.Write(ctx, h.newDraft(f), store.Bytes(nil)); err == nil {
			err = h.writeManifest(ctx, f)
		}
	}
	if err == nil {
		err = h.store.Append(ctx, h.path(f.id, extLog), f.sum.Size, data, mustJSON(note{Sum: sum, Marks: marks}))
		f.settled = err == nil || store.IsRefused(err)
	}
	if err == nil && first {
		// A write could arrive after the file is published, and tell of a loss.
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

// eachNote has given all that comes before the damage, if it fails with [store.ErrDamaged].
func (h *hold) eachNote(ctx context.Context, f *file, each func(note)) error {
	log := h.path(f.id, extLog)
	_, err := h.store.Notes(ctx, log, func(end int64, text []byte) error {
		n := note{Sum: store.Sum{Size: end}, end: end}
		var into any = &n
		if bytes.HasPrefix(text, []byte("[")) { // version 1
			into = &n.Marks
		}
		if json.Unmarshal(text, into) != nil {
			return store.Damaged(log, "has a note that can't be read")
		}
		each(n)
		return nil
	})
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return fmt.Errorf("reading %s: %w", log, err)
	}
	// Or a lost lease, or a missing mount, would pass for an empty log.
	if err := h.verify(ctx); err != nil {
		return err
	}
	return err
}

// readNotes learns a file's sum and marks from the store, unless that has less than
// we know was written. It does so up to any damage, which it then reports.
func (h *hold) readNotes(ctx context.Context, f *file) error {
	var sum store.Sum
	marks := dedup.StoredOffsets{}
	err := h.eachNote(ctx, f, func(n note) {
		sum = n.Sum
		merge(marks, n.Marks.marks())
	})
	if (err == nil || errors.Is(err, store.ErrDamaged)) && sum.Size > f.sum.Size {
		f.sum, f.marks = sum, marks
	}
	return err
}

// bufferOf spares a remote store round trips.
func bufferOf(f *file) int { return int(min(f.sum.Size+4096, 1<<20)) }

// reading fails, once use has returned, unless the log is as it was written.
func (h *hold) reading(ctx context.Context, f *file, use func(io.Reader) error) error {
	name := h.path(f.id, extLog)
	log, err := h.store.Open(ctx, name, f.sum.Size)
	if err != nil {
		return err
	}
	defer log.Close()
	var got store.Sum
	data := bufio.NewReaderSize(io.TeeReader(log, &got), bufferOf(f))
	if err = use(data); store.IsRefused(err) {
		return err
	}
	// Damage may be why use failed, and is the better cause.
	if _, restErr := data.WriteTo(io.Discard); restErr != nil {
		return cmp.Or(err, restErr)
	}
	if !f.hasChecksums() {
		got.CRC = f.sum.CRC
	}
	return cmp.Or(got.Check(name, f.sum), err)
}
