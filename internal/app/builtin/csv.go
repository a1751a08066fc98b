package builtin

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
)

// errNotUTF8 is for text that would be changed on its way to JSON.
var errNotUTF8 = errors.New("is not UTF-8: convert the file, as with iconv -f WINDOWS-1252 -t UTF-8")

// csvFormat is what the csv input and the csv scanner are told of a file.
type csvFormat struct {
	delimiter rune
	// delimiterField is the name of that setting, for errors.
	delimiterField        string
	hasHeader, lazyQuotes bool
	// shortRows lets a row end early, or with no header have any length.
	shortRows bool
}

func readCSVFormat(f *fields.Reader, delimiterField string) csvFormat {
	return csvFormat{delimiter: ',', delimiterField: delimiterField, hasHeader: f.Bool("parse_header_row"), lazyQuotes: f.Bool("lazy_quotes")}
}

// csvRows reads the rows of one file.
type csvRows struct {
	csvFormat
	reader *csv.Reader
	header []string
}

// open reads the header, if there is to be one.
func (f csvFormat) open(source io.Reader) (*csvRows, error) {
	rows := &csvRows{csvFormat: f, reader: csv.NewReader(source)}
	if rows.reader.Comma, rows.reader.LazyQuotes = f.delimiter, f.lazyQuotes; f.shortRows {
		rows.reader.FieldsPerRecord = -1
	}
	if !f.hasHeader {
		return rows, nil
	}
	header, err := rows.read()
	if err != nil {
		return nil, err
	}
	if rows.header = header; slices.ContainsFunc(header, func(name string) bool { return strings.Contains(name, "\r") }) {
		return nil, rows.errorf("ends in a bare CR: save the file with LF or CRLF line ends")
	}
	if i := strings.IndexAny(header[0], ";\t|"); len(header) == 1 && f.delimiter == ',' && i >= 0 {
		return nil, rows.errorf("has no comma, but has %q: set %s to that", header[0][i:i+1], f.delimiterField)
	}
	return rows, nil
}

func (r *csvRows) read() ([]string, error) {
	record, err := r.reader.Read()
	if err == nil && slices.ContainsFunc(record, func(field string) bool { return !utf8.ValidString(field) }) {
		err = r.errorf("%w", errNotUTF8)
	}
	return record, err
}

// next gives a row as an object, or with no header as an array. Of a bad row it
// gives what it could read, with the error.
func (r *csvRows) next() (any, error) {
	record, err := r.read()
	if !r.hasHeader {
		return anys(record), err
	}
	if err == nil && len(record) > len(r.header) {
		err = r.errorf("has %d fields, and the header has %d", len(record), len(r.header))
	}
	row := make(map[string]any, len(record))
	for i, value := range record[:min(len(record), len(r.header))] {
		if other, twice := row[r.header[i]]; twice && other != value && err == nil {
			err = r.errorf("has two values for %.64q: give each column a name of its own", r.header[i])
		}
		row[r.header[i]] = value
	}
	return row, err
}

// errorf is an error of the row that was just read, whole.
func (r *csvRows) errorf(format string, args ...any) error {
	line, _ := r.reader.FieldPos(0)
	return rowError{fmt.Errorf("line %d "+format, append([]any{line}, args...)...)}
}

type rowError struct{ error }

func anys(texts []string) []any {
	list := make([]any, len(texts))
	for i, text := range texts {
		list[i] = text
	}
	return list
}

func newCSVScanner(conf *service.ParsedConfig) (opener, error) {
	f := fields.Read(conf)
	format, goOn := readCSVFormat(f, "custom_delimiter"), f.Bool("continue_on_error")
	if delimiter, _ := conf.FieldString(format.delimiterField); delimiter != "" { // it is optional
		format.delimiter = []rune(delimiter)[0]
	}
	return func(source io.ReadCloser, ack service.AckFunc, _ *service.ScannerSourceDetails) (service.BatchScanner, error) {
		rows, err := format.open(source)
		return service.AutoAggregateBatchScannerAcks(&csvScanner{source: source, rows: rows, goOn: goOn}, ack), err
	}, f.Err()
}

type csvScanner struct {
	source io.Closer
	rows   *csvRows
	// goOn passes a bad row on, flagged as failed.
	goOn  bool
	count int
}

func (c *csvScanner) NextBatch(context.Context) (service.MessageBatch, error) {
	row, err := c.rows.next()
	isBadRow := errors.As(err, new(*csv.ParseError)) || errors.As(err, new(rowError))
	if err != nil && (!c.goOn || !isBadRow) {
		return nil, err
	}
	m := service.NewMessage(nil)
	m.SetStructuredMut(row)
	m.MetaSetMut("csv_row", c.count)
	if c.count++; err != nil {
		m.SetError(err)
	}
	return service.MessageBatch{m}, nil
}

func (c *csvScanner) Close(context.Context) error { return c.source.Close() }
