package roll

import (
	"bufio"
	"context"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/foz-stream/foz/internal/parquet"
)

// bufferOf spares a remote store round trips.
func bufferOf(f *file) int { return int(min(f.size+4096, 1<<20)) }

// convert writes a file from its log.
func (h *hold) convert(ctx context.Context, f *file, to io.Writer) (err error) {
	w := bufio.NewWriterSize(to, bufferOf(f))
	switch {
	case f.Parquet != nil:
		err = h.toParquet(ctx, f, w)
	case f.Gzip:
		zipper := gzip.NewWriter(w)
		if err = h.copyLog(ctx, f, zipper); err == nil {
			err = zipper.Close()
		}
	default:
		err = h.copyLog(ctx, f, w)
	}
	if err != nil {
		return err
	}
	return w.Flush()
}

func (h *hold) reading(ctx context.Context, f *file, use func(io.Reader) error) error {
	log, err := h.store.Open(ctx, h.path(f.id, extLog), f.size)
	if err != nil {
		return err
	}
	defer log.Close()
	return use(bufio.NewReaderSize(log, bufferOf(f)))
}

func (h *hold) copyLog(ctx context.Context, f *file, w io.Writer) error {
	return h.reading(ctx, f, func(log io.Reader) error {
		_, err := io.Copy(w, log)
		return err
	})
}

func (h *hold) toParquet(ctx context.Context, f *file, w io.Writer) error {
	if f.schema == nil {
		err := h.reading(ctx, f, func(log io.Reader) (err error) {
			f.schema, err = parquet.Infer(*f.Parquet, log)
			return err
		})
		if err != nil {
			return err
		}
	}
	if missing := f.schema.Unsorted(); len(missing) > 0 {
		h.log.Warnf("No row of %s has the sort columns %q", f.Name, missing)
	}
	return h.reading(ctx, f, func(log io.Reader) error { return f.schema.Write(ctx, w, log) })
}
