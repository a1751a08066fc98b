package roll

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"time"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// keepUnknown is how long a mark is kept for a source that no input knows.
const keepUnknown = 7 * 24 * time.Hour

// positions outlive their file's log, as its messages may yet be read again.
type positions struct {
	Version int         `json:"version"`
	Written time.Time   `json:"written"`
	Marks   storedMarks `json:"marks"`
}

// storedMarks is marks in few bytes, as a note must be.
type storedMarks []storedSource

type storedSource struct {
	Reader string `json:"reader"`
	Name   string `json:"source"`
	ID     string `json:"id"`
	// Partitions has the epoch, offset, row, count and checksum of each. Format 1 had no checksum.
	Partitions map[int32][5]int64 `json:"partitions"`
}

func storedOf(marks dedup.StoredOffsets) storedMarks {
	stored, sources := storedMarks{}, map[dedup.Key]map[int32][5]int64{}
	for key, m := range marks {
		partition := key.Source.Partition
		if key.Source.Partition = 0; sources[key] == nil {
			sources[key] = map[int32][5]int64{}
			stored = append(stored, storedSource{key.Group, key.Source.Name, key.Source.ID, sources[key]})
		}
		sources[key][partition] = [5]int64{m.Epoch, m.Offset, m.Row, m.Count, int64(m.Checksum)}
	}
	return stored
}

func (stored storedMarks) marks() dedup.StoredOffsets {
	marks := dedup.StoredOffsets{}
	for _, s := range stored {
		for partition, m := range s.Partitions {
			key := dedup.Key{Group: s.Reader, Source: message.Source{Name: s.Name, ID: s.ID, Partition: partition}}
			marks[key] = dedup.StoredOffset{Epoch: m[0], Offset: m[1], Row: m[2], Count: m[3], Checksum: uint32(m[4])}
		}
	}
	return marks
}

func merge(into, more dedup.StoredOffsets) { maps.Copy(into, more.Beyond(into)) }

func (h *hold) savePositions(ctx context.Context, f *file) error {
	if len(f.marks) == 0 {
		return nil
	}
	h.positions[f.id] = positions{Version: version, Written: time.Now().UTC(), Marks: storedOf(f.marks)}
	return h.store.Write(ctx, h.path(f.id, extPositions), store.Bytes(mustJSON(h.positions[f.id])))
}

func (h *hold) readPositions(ctx context.Context, id string) error {
	name := h.path(id, extPositions)
	text, err := h.store.Read(ctx, name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var p positions
	if err := json.Unmarshal(text, &p); p.Version > version {
		return laterVersion(name, p.Version)
	} else if err != nil {
		p = positions{} // torn, so the log is still there
	}
	h.positions[id] = p
	return nil
}

// prune removes the positions that no replay can need. With keepLast, each source's
// last one stays, which shows after a restart that the source has gone back.
func (h *hold) prune(ctx context.Context, keepLast bool) error {
	if len(h.positions) == 0 {
		return nil
	}
	committed, all := h.progress.Committed(ctx)
	last := dedup.StoredOffsets{}
	for _, p := range h.positions {
		merge(last, p.Marks.marks())
	}
	for id, p := range h.positions {
		needed := false
		for key, mark := range p.Marks.marks() {
			offset, known := committed[key]
			needed = needed || known && (!mark.Before(offset) || keepLast && mark == last[key]) || !known && (!all || time.Since(p.Written) < keepUnknown)
		}
		if !needed {
			if err := h.store.Remove(ctx, h.path(id, extPositions)); err != nil {
				return err
			}
			delete(h.positions, id)
		}
	}
	return nil
}
