package roll

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/format/parquet"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// version is that of all that is staged: names, manifests, logs, notes and positions.
// Version 1 has no checksums of data.
const version = 2

// In a writer's folder, a name is a file's id and one of these. None is an
// extension that a reader of the lake would look for.
const (
	// The manifest is made before the log, and removed last.
	extManifest = ".manifest"
	extLog      = ".log"
	// While this is there, the log must have data. It is empty, or has the log's sum.
	extStaged = ".staged"
	// A draft is on its way to another name. Removing it stops a writer that lost the lease.
	extDraft = ".draft"
	// A ready file is complete, and lacks only its name. An empty one gets none.
	extReady = ".ready"
	// The ready file's sum is in this name, so that a late write can't change it.
	extSum = ".sum"
	// This is the ready file of what Parquet left out. Its own name has its sum.
	extRejected = ".rejected"
	// The user makes this, to give up what is damaged.
	extAcceptLoss = ".accept-loss"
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

func (m manifest) hasChecksums() bool { return m.Version > 1 }

// file is one that is open, or closed and not yet published.
type file struct {
	manifest
	id string
	// sum is that of what the log must have.
	sum   store.Sum
	marks dedup.StoredOffsets
	// schema is that of the log, if it is at hand.
	schema *parquet.Schema
	// settled is set while no append to the log can still be on its way.
	settled bool
	// ours is set if we wrote the log, and unread while damage keeps us from learning another's sum.
	ours, unread bool

	opened, written time.Time
	full            bool
	// failed has the messages of the append that failed, which ends the log.
	failed service.MessageBatch

	draft string
	ready bool
	// sums has those of its ready files, by name, once they are verified.
	sums map[string]store.Sum
	// rejected has the names of its extRejected files, and litter those to remove once it is published.
	rejected, litter []string
	// unnamed has the ready files that we made, and that no move can have taken.
	unnamed map[string]bool
}

func random() string { return strings.ToLower(rand.Text()[:8]) }

func mustJSON(stored any) []byte {
	text, _ := json.Marshal(stored) // it is only strings, numbers and times
	return text
}

// newFile stores nothing yet: no message, no file.
func (r *Roller) newFile() (_ *file, err error) {
	now := time.Now()
	f := &file{manifest: manifest{Version: version, Format: r.config.Format}, marks: dedup.StoredOffsets{}, sums: map[string]store.Sum{}, settled: true, ours: true, opened: now}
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

func (h *hold) pathWithSum(id string, sum store.Sum, ext string) string {
	return h.path(id, fmt.Sprintf(".%d-%08x%s", sum.Size, sum.CRC, ext))
}

func (h *hold) newDraft(f *file) string {
	f.draft = h.path(f.id, "."+random()+extDraft)
	return f.draft
}

func (h *hold) writeManifest(ctx context.Context, f *file) error {
	return h.store.Write(ctx, h.path(f.id, extManifest), store.Bytes(mustJSON(f.manifest)))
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
