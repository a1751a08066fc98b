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

// version is the format version of all that is staged: names, manifests, logs, index entries and positions.
// Version 1 has no checksums of data.
const version = 2

// A name in a writer's directory is a file's id and one of these extensions, none of which a query engine looks for.
const (
	// The manifest is created before the staging log, and removed last.
	extManifest = ".manifest"
	extLog      = ".log"
	// While this marker exists, the log must have data. It is empty, or holds the log's checksum.
	extStaged = ".staged"
	// A draft is a temporary file that will be renamed. Removing it fences a writer that has lost the lease.
	extDraft = ".draft"
	// A ready file is complete, and waits to be moved to its final name. An empty one is deleted instead.
	extReady = ".ready"
	// The ready file's checksum is part of this name, so that a delayed write can't change it.
	extSum = ".sum"
	// This is the ready file of the messages that made no Parquet row. Its name includes its checksum.
	extRejected = ".rejected"
	// The user creates this to discard damaged data.
	extAcceptLoss = ".accept-loss"
	// This holds a file's offsets, until the consumer group has committed them.
	extPositions = ".positions"
)

// manifest is all that another writer needs to publish a staging log.
type manifest struct {
	Version int `json:"version"`
	// Name is empty in memory when there is nothing to publish.
	Name string `json:"name"`
	Format
}

func (m manifest) hasChecksums() bool { return m.Version > 1 }

// file is an output file that is open, or closed and not yet published.
type file struct {
	manifest
	id string
	// sum is the expected size and checksum of the staging log.
	sum     store.Checksum
	offsets dedup.StoredOffsets
	// schema is nil if it must be inferred from the log again.
	schema *parquet.Schema
	// settled is true while no append to the log can still be in flight.
	settled bool
	// ours is true if we wrote the log. unread is true while damage hides the checksum of another writer's log.
	ours, unread bool

	opened, written time.Time
	full            bool
	// failed has the messages of a failed append, after which the log takes no more.
	failed service.MessageBatch

	draft string
	ready bool
	// sums has the verified checksums of its ready files, by name.
	sums map[string]store.Checksum
	// rejected names its extRejected files, and obsolete names the files to remove once it is published.
	rejected, obsolete []string
	// unmoved has the ready files that we created and have certainly not moved, so a missing one is damage.
	unmoved map[string]bool
}

func random() string { return strings.ToLower(rand.Text()[:8]) }

func mustJSON(stored any) []byte {
	text, _ := json.Marshal(stored) // it is only strings, numbers and times
	return text
}

// newFile stores nothing yet, so that a quiet period leaves no file.
func (r *Roller) newFile() (_ *file, err error) {
	now := time.Now()
	f := &file{manifest: manifest{Version: version, Format: r.config.Format}, offsets: dedup.StoredOffsets{}, sums: map[string]store.Checksum{}, settled: true, ours: true, opened: now}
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

func (h *leaseHolder) path(id, ext string) string { return path.Join(h.dir, id+ext) }

func (h *leaseHolder) pathWithSum(id string, sum store.Checksum, ext string) string {
	return h.path(id, fmt.Sprintf(".%d-%08x%s", sum.Size, sum.CRC, ext))
}

func (h *leaseHolder) newDraft(f *file) string {
	f.draft = h.path(f.id, "."+random()+extDraft)
	return f.draft
}

func (h *leaseHolder) writeManifest(ctx context.Context, f *file) error {
	return h.store.Write(ctx, h.path(f.id, extManifest), store.Bytes(mustJSON(f.manifest)))
}

func (h *leaseHolder) readManifest(ctx context.Context, f *file) error {
	name := h.path(f.id, extManifest)
	text, err := h.store.Read(ctx, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &f.manifest); f.Version > version {
		return laterVersion(name, f.Version)
	} else if err != nil || checkName(f.Name) != nil {
		f.Name = "" // a torn write, which is harmless unless there is data to publish
	}
	return nil
}

func laterVersion(name string, found int) error {
	return fmt.Errorf("%s is in staging format %d, and this Foz supports formats up to %d: run a later release to publish it", name, found, version)
}
