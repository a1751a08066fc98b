package builtin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// jsonDocuments keeps every digit of a number. Benthos's scanner makes each a float64.
type jsonDocuments struct {
	source  io.Closer
	decoder *json.Decoder
	count   int
}

func openJSONDocuments(source io.ReadCloser, ack service.AckFunc, _ *service.ScannerSourceDetails) (service.BatchScanner, error) {
	return service.AutoAggregateBatchScannerAcks(&jsonDocuments{source: source, decoder: json.NewDecoder(source)}, ack), nil
}

func (j *jsonDocuments) NextBatch(context.Context) (service.MessageBatch, error) {
	j.count++
	var text json.RawMessage
	if err := j.decoder.Decode(&text); err == io.EOF {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("document %d: %w", j.count, err)
	}
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("document %d %w", j.count, errNotUTF8)
	}
	m := service.NewMessage(text)
	value, err := m.AsStructuredMut()
	m.SetStructuredMut(value) // so that it is written on one line
	return service.MessageBatch{m}, err
}

func (j *jsonDocuments) Close(context.Context) error { return j.source.Close() }
