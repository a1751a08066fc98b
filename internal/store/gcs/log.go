package gcs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"slices"
	"strconv"

	"cloud.google.com/go/storage"
	"golang.org/x/sync/errgroup"

	"github.com/foz-stream/foz/internal/store"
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
		w.ChunkSize = len(data) + 1                                                            // one request, which the client can repeat
		w.CRC32C, w.SendCRC32C = crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), true // so that a damaged part is never stored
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
		size += o.Size
		return each(path.Join(log, name), o, size)
	})
	return size, err
}

func (s *Store) short(log string, have, want int64) error {
	return store.Short("gs://"+s.Bucket+"/"+s.full(log), have, want)
}

// Notes implements [store.Store].
func (s *Store) Notes(ctx context.Context, log string, each func([]byte) error) (int64, error) {
	return s.parts(ctx, log, func(_ string, o *storage.ObjectAttrs, _ int64) error { return each([]byte(o.Metadata[noteKey])) })
}

// gather gives the start of a log as no more than so many objects.
func (s *Store) gather(ctx context.Context, log string, size int64, most int) (parts []string, err error) {
	var have int64
	_, err = s.parts(ctx, log, func(name string, _ *storage.ObjectAttrs, end int64) error {
		if end <= size {
			parts, have = append(parts, name), end
		}
		return nil
	})
	if err == nil || errors.Is(err, store.ErrShort) {
		if err = nil; have != size {
			err = s.short(log, have, size)
		}
	}
	for err == nil && len(parts) > most {
		var joined []string
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(atOnce)
		for some := range slices.Chunk(parts, maxSources) {
			name := path.Join(log, "joined-"+rand.Text())
			joined = append(joined, name)
			group.Go(func() error { return s.compose(ctx, name, some, nil) })
		}
		parts, err = joined, group.Wait()
	}
	return parts, err
}

// Open composes first, as a request for each part would take longer.
func (s *Store) Open(ctx context.Context, log string, size int64) (io.ReadCloser, error) {
	whole, err := s.gather(ctx, log, size, 1)
	if err != nil {
		return nil, err
	}
	return s.download(ctx, whole[0])
}

// Join implements [store.Store].
func (s *Store) Join(ctx context.Context, log string, size int64, to string) error {
	parts, err := s.gather(ctx, log, size, maxSources)
	if err != nil {
		return err
	}
	return s.create(ctx, to, path.Base(log), parts)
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
