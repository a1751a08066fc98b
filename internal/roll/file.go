package roll

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/fence"
	"github.com/foz-stream/foz/internal/parquet"
	"github.com/foz-stream/foz/internal/store"
)

// version is that of all that is staged: names, manifests, logs, notes and positions.
const version = 1

// In a writer's folder, a name is a file's id and one of these. None is an
// extension that a reader of the lake would look for.
const (
	// The manifest is made first and removed last.
	extManifest = ".manifest"
	extLog      = ".log"
	// A draft is being made from the log.
	extDraft = ".draft"
	// A ready file is complete, and lacks only its name.
	extReady = ".ready"
	// The positions are kept until Kafka has them.
	extPositions = ".positions"
)

// manifest is all that another writer needs to publish a log.
type manifest struct {
	Version int `json:"version"`
	// Name is empty in memory when there is nothing to publish.
	Name string `json:"name"`
	Format
}

// file is one that is open, or closed and not yet published.
type file struct {
	manifest
	id    string
	size  int64
	marks fence.Marks
	// schema is that of the log, if it is at hand.
	schema *parquet.Schema
	// settled is set while no append to the log can still be on its way.
	settled bool

	opened, written time.Time
	full            bool
	// failed has the messages of the append that failed, which ends the log.
	failed service.MessageBatch

	draft string
	ready bool
}

func random() string { return strings.ToLower(rand.Text()[:8]) }

func mustJSON(stored any) []byte {
	text, _ := json.Marshal(stored) // it is only strings, numbers and times
	return text
}

// newFile stores nothing yet: no message, no file.
func (r *Roller) newFile() (_ *file, err error) {
	now := time.Now()
	f := &file{manifest: manifest{Version: version, Format: r.config.Format}, marks: fence.Marks{}, settled: true, opened: now}
	// Ids sort in the order in which files opened.
	if r.lastID = r.lastID.Add(time.Millisecond); r.lastID.Before(now) {
		r.lastID = now.UTC()
	}
	f.id = strings.Replace(r.lastID.Format("20060102T150405.000-"), ".", "", 1) + random()
	if f.Name, err = r.config.Names.Render(now); err == nil && f.Parquet != nil {
		f.schema, err = parquet.NewSchema(*f.Parquet)
	}
	return f, err
}

func (h *hold) path(id, ext string) string { return path.Join(h.folder, id+ext) }

// append returns nil only if whoever holds the lease next will see the data.
func (h *hold) append(ctx context.Context, f *file, data, note []byte) (err error) {
	if f.size == 0 {
		err = h.store.Write(ctx, h.path(f.id, extManifest), store.Bytes(mustJSON(f.manifest)))
	}
	if err == nil {
		err = h.store.Append(ctx, h.path(f.id, extLog), f.size, data, note)
		f.settled = err == nil || store.IsRefused(err)
	}
	if err == nil {
		err = h.verify(ctx)
	}
	if err == nil {
		f.size += int64(len(data))
	}
	return err
}

// readLog learns a file's size and marks from the store, unless that has less
// than we know was written: then publishing finds the data, or is stuck.
func (h *hold) readLog(ctx context.Context, f *file) error {
	log, marks := h.path(f.id, extLog), fence.Marks{}
	size, err := h.store.Notes(ctx, log, func(note []byte) error {
		var stored storedMarks
		err := json.Unmarshal(note, &stored)
		merge(marks, stored.marks())
		return err
	})
	if err != nil && !errors.Is(err, store.ErrShort) {
		return fmt.Errorf("reading %s: %w", log, err)
	}
	// Or a lost lease, or a missing mount, would pass for an empty log.
	if err := h.verify(ctx); err != nil {
		return err
	}
	if size < f.size {
		return nil
	}
	if f.size, f.marks = size, marks; err != nil {
		h.log.Errorf("Acknowledged messages are missing from %s, which gets only those before them: %v", f.Name, err)
	}
	return nil
}

func (h *hold) readManifest(ctx context.Context, f *file) error {
	name := h.path(f.id, extManifest)
	text, err := h.store.Read(ctx, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &f.manifest); f.Version > version {
		return laterVersion(name, f.Version)
	} else if err != nil || checkName(f.Name) != nil {
		f.Name = "" // torn, which is harmless unless there is something to publish
	}
	return nil
}

func laterVersion(name string, found int) error {
	return fmt.Errorf("%s is of format %d, and this Foz knows only %d: a later release must finish that work", name, found, version)
}
