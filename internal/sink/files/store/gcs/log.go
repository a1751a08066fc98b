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

// A log is a folder with an object for each append, which is named for its
// offset and has its note as metadata.
const (
	noteKey = "foz-note"
	// maxSources is the most that one compose takes.
	maxSources = 32
	atOnce     = 16
)

func partAt(offset int64) string { return fmt.Sprintf("%016d", offset) }

// Append implements [store.Store].
func (s *Store) Append(ctx context.Context, log string, at int64, data, note []byte) error {
	return s.upload(ctx, path.Join(log, partAt(at)), store.Bytes(data), func(w *storage.Writer) {
		w.ChunkSize = len(data) + 1                               // one request, which the client can repeat
		w.CRC32C, w.SendCRC32C = store.Sum{}.Plus(data).CRC, true // so that a damaged part is never stored
		w.Metadata = map[string]string{noteKey: string(note)}
	})
}

// parts goes through those that follow each other from the start.
func (s *Store) parts(ctx context.Context, log string, each func(name string, o *storage.ObjectAttrs, end int64) error) (size int64, err error) {
	err = s.list(ctx, log, func(name string, o *storage.ObjectAttrs) error {
		if at, err := strconv.ParseInt(name, 10, 64); err == nil && at > size {
			return s.short(log, size, at+o.Size)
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

func (s *Store) short(log string, have, want int64) error {
	return store.Short(s.where(log), have, want)
}

func (s *Store) where(name string) string { return "gs://" + s.Bucket + "/" + s.full(name) }

// Notes implements [store.Store].
func (s *Store) Notes(ctx context.Context, log string, each store.EachNote) (int64, error) {
	return s.parts(ctx, log, func(_ string, o *storage.ObjectAttrs, end int64) error { return each(end, []byte(o.Metadata[noteKey])) })
}

// gather gives the start of a log as one object.
func (s *Store) gather(ctx context.Context, log string, size int64) (whole string, err error) {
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
			err = s.short(log, have, size)
		}
	}
	for err == nil && len(parts) > 1 {
		var joined []string
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(atOnce)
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
	whole, err := s.gather(ctx, log, size)
	if err != nil {
		return nil, err
	}
	return s.download(ctx, whole)
}

// Join fetches nothing: GCS gives the checksum of what it composed.
func (s *Store) Join(ctx context.Context, log string, sum store.Sum, to string) error {
	whole, err := s.gather(ctx, log, sum.Size)
	if err != nil {
		return err
	}
	got, err := s.Sum(ctx, whole)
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
	group.SetLimit(atOnce)
	for _, e := range entries {
		group.Go(func() error { return s.Remove(ctx, path.Join(log, e.Name)) })
	}
	return group.Wait()
}
