package builtin

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/foz-stream/foz/internal/benthos/engine"
)

// textScanners read text. To the others a byte order mark is data.
var textScanners = []string{"csv", "json_array", "json_documents", "lines", "re_match"}

type opener func(io.ReadCloser, service.AckFunc, *service.ScannerSourceDetails) (service.BatchScanner, error)

func amendScanners(env *service.Environment) {
	original := env.Clone()
	original.WalkScanners(func(kind string, view *service.ConfigView) {
		must(env.RegisterBatchScannerCreator(kind, engine.Spec(view), func(conf *service.ParsedConfig, res *service.Resources) (service.BatchScannerCreator, error) {
			open, err := newOpener(original, kind, conf, res)
			return creator{open, slices.Contains(textScanners, kind)}, err
		}))
	})
}

func newOpener(original *service.Environment, kind string, conf *service.ParsedConfig, res *service.Resources) (opener, error) {
	switch kind {
	case "csv":
		return newCSVScanner(conf)
	case "json_documents":
		return openJSONDocuments, nil
	}
	builtIn, err := engine.NewScanner(original, kind, conf, res)
	return func(source io.ReadCloser, ack service.AckFunc, details *service.ScannerSourceDetails) (service.BatchScanner, error) {
		return builtIn.Create(source, ack, details)
	}, err
}

type creator struct {
	open   opener
	isText bool
}

func (c creator) Create(source io.ReadCloser, ack service.AckFunc, details *service.ScannerSourceDetails) (service.BatchScanner, error) {
	return &scan{creator: c, source: source, ack: ack, details: details}, nil
}

// Close has nothing to do for any built-in scanner.
func (creator) Close(context.Context) error { return nil }

// scan reads a source up to its first error, which names it. It opens the source
// at the first read, as the file input would retry a bad start forever.
type scan struct {
	creator
	source  io.ReadCloser
	ack     service.AckFunc
	details *service.ScannerSourceDetails

	inner  atomic.Pointer[service.BatchScanner]
	failed atomic.Bool
	ended  bool
}

func (s *scan) NextBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	if s.ended {
		return nil, nil, io.EOF
	}
	if s.inner.Load() == nil {
		if err := s.start(); errors.Is(err, io.EOF) { // the source is empty
			s.ended = true
			return nil, nil, cmp.Or(s.ack(ctx, nil), io.EOF)
		} else if err != nil {
			return nil, nil, s.fail(err)
		}
	}
	batch, ack, err := (*s.inner.Load()).NextBatch(ctx)
	switch {
	case err == nil, err == io.EOF, ctx.Err() != nil: //nolint:errorlint // a wrapped one is no clean end
		return batch, ack, err
	case errors.Is(err, io.EOF): // inputs would take it for one
		err = io.ErrUnexpectedEOF
	case errors.Is(err, context.DeadlineExceeded): // and this for a pause
		err = errors.New(err.Error())
	}
	return nil, nil, s.fail(err)
}

func (s *scan) start() error {
	source := s.source
	if s.isText {
		source = struct {
			io.Reader
			io.Closer
		}{withoutBOM(source), source}
	}
	inner, err := s.open(source, func(ctx context.Context, err error) error {
		if s.failed.Load() { // or delete_on_finish would remove what is unread
			err = cmp.Or(err, io.ErrUnexpectedEOF)
		}
		return s.ack(ctx, err)
	}, s.details)
	if err == nil {
		s.inner.Store(&inner)
	}
	return err
}

func (s *scan) fail(err error) error {
	s.ended = true
	s.failed.Store(true)
	if errors.As(err, new(sourceError)) { // a scanner inside this one has named it
		return err
	}
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("%w: raise the scanner's max_buffer_size", err)
	}
	return sourceError{s.details.Name(), err}
}

func (s *scan) Close(ctx context.Context) error {
	if inner := s.inner.Load(); inner != nil {
		return (*inner).Close(ctx)
	}
	return s.source.Close()
}

type sourceError struct {
	name string
	err  error
}

func (e sourceError) Unwrap() error { return e.err }

func (e sourceError) Error() string {
	if e.name == "" {
		return e.err.Error()
	}
	return e.name + ": " + e.err.Error()
}

// withoutBOM gives text that starts with a byte order mark as UTF-8, less the mark.
func withoutBOM(source io.Reader) io.Reader {
	buffered := bufio.NewReader(source)
	// BOMOverride waits for three bytes, which would hold up a short first line on a socket.
	if first, err := buffered.Peek(1); err != nil {
		return failing{err}
	} else if first[0] < 0xEF {
		return buffered
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }
