package roll

import (
	"context"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/foz-stream/foz/internal/format/parquet"
)

// convert writes an output file from its staging log. It writes nothing if Parquet rejected every message.
func (h *leaseHolder) convert(ctx context.Context, f *file, w io.Writer) error {
	if f.Parquet != nil {
		if !f.schema.HasRows() {
			return nil
		} else if missing := f.schema.Unsorted(); len(missing) > 0 {
			h.log.Warnf("File %s is not sorted by %q, as none of its rows has those columns", f.Name, missing)
		}
	}
	return h.readLog(ctx, f, func(log io.Reader) error {
		if f.Parquet != nil {
			return f.schema.Write(ctx, w, log)
		} else if !f.Gzip {
			_, err := io.Copy(w, log)
			return err
		}
		zipper := gzip.NewWriter(w)
		if _, err := io.Copy(zipper, log); err != nil {
			return err
		}
		return zipper.Close()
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
