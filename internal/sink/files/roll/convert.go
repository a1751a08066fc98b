package roll

import (
	"context"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/foz-stream/foz/internal/format/parquet"
)

// convert writes an output file from its staging log.
func (h *leaseHolder) convert(ctx context.Context, f *file, w io.Writer) error {
	switch {
	case f.Parquet != nil:
		return h.toParquet(ctx, f, w)
	case f.Gzip:
		zipper := gzip.NewWriter(w)
		if err := h.copyLog(ctx, f, zipper); err != nil {
			return err
		}
		return zipper.Close()
	}
	return h.copyLog(ctx, f, w)
}

func (h *leaseHolder) copyLog(ctx context.Context, f *file, w io.Writer) error {
	return h.readLog(ctx, f, func(log io.Reader) error {
		_, err := io.Copy(w, log)
		return err
	})
}

func (h *leaseHolder) inferSchema(ctx context.Context, f *file) error {
	if f.Parquet == nil || f.schema != nil {
		return nil
	}
	var schema *parquet.Schema
	err := h.readLog(ctx, f, func(log io.Reader) (err error) {
		schema, err = parquet.Infer(*f.Parquet, log)
		return err
	})
	if err == nil {
		f.schema = schema
	}
	return err
}

// toParquet writes nothing if every message was rejected.
func (h *leaseHolder) toParquet(ctx context.Context, f *file, w io.Writer) error {
	if !f.schema.HasRows() {
		return nil
	}
	if missing := f.schema.Unsorted(); len(missing) > 0 {
		h.log.Warnf("File %s is not sorted by %q, as none of its rows has those columns", f.Name, missing)
	}
	return h.readLog(ctx, f, func(log io.Reader) error { return f.schema.Write(ctx, w, log) })
}
