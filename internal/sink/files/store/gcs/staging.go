package gcs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"

	"cloud.google.com/go/storage"
	"golang.org/x/sync/errgroup"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// A staging log is a prefix with an object for each batch, which is named for its byte offset and has
// its index entry as metadata.
const (
	indexKey = "foz-note"
	// maxSources is the most objects that one compose request takes.
	maxSources  = 32
	concurrency = 16
)

func partAt(offset int64) string { return fmt.Sprintf("%016d", offset) }

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, log string, at int64, data, entry []byte) error {
	return s.upload(ctx, path.Join(log, partAt(at)), store.Bytes(data), func(w *storage.Writer) {
		w.ChunkSize = len(data) + 1                                    // one request, which the client can retry
		w.CRC32C, w.SendCRC32C = store.Checksum{}.Plus(data).CRC, true // so that a damaged part is never stored
		w.Metadata = map[string]string{indexKey: string(entry)}
	})
}

// parts visits the contiguous parts from the start of a log.
func (s *Store) parts(ctx context.Context, log string, each func(name string, o *storage.ObjectAttrs, end int64) error) (size int64, err error) {
	err = s.list(ctx, log, func(name string, o *storage.ObjectAttrs) error {
		if at, err := strconv.ParseInt(name, 10, 64); err == nil && at > size {
			return store.Truncated(s.where(log), size, at+o.Size)
		} else if name != partAt(size) {
			return nil
		}
		if err := each(path.Join(log, name), o, size+o.Size); err != nil {
			return err
		}
		size += o.Size
		return nil
	})
	return size, err
}

func (s *Store) where(name string) string { return "gs://" + s.Bucket + "/" + s.full(name) }

// ReadIndex implements [store.Store].
func (s *Store) ReadIndex(ctx context.Context, log string, each store.EachIndexEntry) (int64, error) {
	return s.parts(ctx, log, func(_ string, o *storage.ObjectAttrs, end int64) error {
		return each(end, []byte(o.Metadata[indexKey]))
	})
}

// concat composes the first size bytes of a log into one object.
func (s *Store) concat(ctx context.Context, log string, size int64) (whole string, err error) {
	var parts []string
	var have int64
	_, err = s.parts(ctx, log, func(name string, _ *storage.ObjectAttrs, end int64) error {
		if end <= size {
			parts, have = append(parts, name), end
		}
		return nil
	})
	if err == nil || errors.Is(err, store.ErrDamaged) {
		if err = nil; have != size {
			err = store.Truncated(s.where(log), have, size)
		}
	}
	for err == nil && len(parts) > 1 {
		var joined []string
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(concurrency)
		for some := range slices.Chunk(parts, maxSources) {
			// A retry replaces these, so that they don't pile up while publishing is stuck.
			name := path.Join(log, fmt.Sprintf("joined-%d-%d-%d", size, len(parts), len(joined)))
			joined = append(joined, name)
			group.Go(func() error { return s.compose(ctx, name, some, nil) })
		}
		parts, err = joined, group.Wait()
	}
	if err != nil {
		return "", err
	}
	return parts[0], nil
}

// Open composes first, as a request for each part would take longer.
func (s *Store) Open(ctx context.Context, log string, size int64) (io.ReadCloser, error) {
	whole, err := s.concat(ctx, log, size)
	if err != nil {
		return nil, err
	}
	return s.download(ctx, whole)
}

// Finalize downloads nothing, as GCS reports the checksum of what it composed.
func (s *Store) Finalize(ctx context.Context, log string, sum store.Checksum, to string) error {
	whole, err := s.concat(ctx, log, sum.Size)
	if err != nil {
		return err
	}
	got, err := s.Checksum(ctx, whole)
	if err == nil {
		err = got.Check(s.where(log), sum)
	}
	if err != nil {
		return err
	}
	return s.create(ctx, to, path.Base(log), []string{whole})
}

// RemoveLog implements [store.Store].
func (s *Store) RemoveLog(ctx context.Context, log string) error {
	entries, err := s.List(ctx, log)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, e := range entries {
		group.Go(func() error { return s.Remove(ctx, path.Join(log, e.Name)) })
	}
	return group.Wait()
}
