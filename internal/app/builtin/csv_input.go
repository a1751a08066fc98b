package builtin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
)

// csvInput takes the place of Benthos's, which passes on the start of a malformed
// row, and deletes a file before its rows are written.
type csvInput struct {
	files     *service.FS
	paths     []string
	format    csvFormat
	batchSize int
	deletes   bool
	current   service.BatchScanner
}

func newCSVInput(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
	f := fields.Read(conf)
	in := &csvInput{files: res.FS(), format: readCSVFormat(f, "delimiter"), batchSize: f.Int("batch_count"), deletes: f.Bool("delete_on_finish")}
	delimiter := []rune(f.String("delimiter"))
	if len(delimiter) != 1 {
		return nil, errors.New("delimiter must be one character")
	}
	if in.format.delimiter, in.format.shortRows = delimiter[0], true; in.batchSize < 1 {
		f.Check(errors.New("batch_count must be at least 1"))
	}
	patterns := f.Strings("paths")
	var err error
	if in.paths, err = service.Globs(in.files, patterns...); err == nil && len(in.paths) == 0 {
		err = fmt.Errorf("no file matches paths %q", patterns)
	}
	if f.Check(err); f.Err() != nil {
		return nil, f.Err()
	}
	return service.AutoRetryNacksBatchedToggled(conf, in)
}

func (*csvInput) Connect(context.Context) error { return nil }

func (in *csvInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	for in.current != nil || len(in.paths) > 0 {
		if in.current == nil {
			if err := in.open(in.paths[0]); err != nil {
				return nil, nil, err
			}
			in.paths = in.paths[1:]
		}
		batch, ack, err := in.current.NextBatch(ctx)
		if err == nil {
			return batch, ack, nil
		}
		_ = in.current.Close(ctx) // it was only read
		if in.current = nil; !errors.Is(err, io.EOF) {
			return nil, nil, err
		}
	}
	return nil, nil, service.ErrEndOfInput
}

func (in *csvInput) open(path string) error {
	file, err := in.files.Open(path)
	if err != nil {
		return err
	}
	details := service.NewScannerSourceDetails()
	details.SetName(path)
	in.current, err = creator{isText: true, open: func(source io.ReadCloser, ack service.AckFunc, _ *service.ScannerSourceDetails) (service.BatchScanner, error) {
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		rows, err := in.format.open(source)
		return service.AutoAggregateBatchScannerAcks(&csvFile{source: source, path: path, info: info, rows: rows, batchSize: in.batchSize}, ack), err
	}}.Create(file, func(_ context.Context, err error) error {
		if err == nil && in.deletes {
			return in.files.Remove(path)
		}
		return nil
	}, details)
	return err
}

func (in *csvInput) Close(ctx context.Context) error {
	if in.current == nil {
		return nil
	}
	return in.current.Close(ctx)
}

type csvFile struct {
	source    io.Closer
	path      string
	info      fs.FileInfo
	rows      *csvRows
	batchSize int
	// err waits for the rows before it to be sent.
	err error
}

func (f *csvFile) NextBatch(context.Context) (batch service.MessageBatch, _ error) {
	for f.err == nil && len(batch) < f.batchSize {
		var row any
		if row, f.err = f.rows.next(); f.err != nil {
			break
		}
		m := service.NewMessage(nil)
		if m.SetStructuredMut(row); f.rows.hasHeader {
			m.MetaSetMut("header", anys(f.rows.header))
		}
		m.MetaSetMut("path", f.path)
		m.MetaSetMut("mod_time_unix", f.info.ModTime().Unix())
		m.MetaSetMut("mod_time", f.info.ModTime().UTC().Format(time.RFC3339))
		batch = append(batch, m)
	}
	if len(batch) == 0 {
		return nil, f.err
	}
	return batch, nil
}

func (f *csvFile) Close(context.Context) error { return f.source.Close() }
