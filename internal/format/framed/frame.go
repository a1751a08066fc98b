// Package framed turns records in Confluent's framing into JSON: Avro, Protobuf and JSON Schema. Values are
// in the same form as those of Foz's CDC inputs, and no integer or decimal goes through a float.
//
// Avro is read by code of our own, straight into JSON: a library would build each record in memory first, with no
// limit on what a few bytes may claim, and refuses schemas that registries accept and Debezium writes.
package framed

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/google/uuid"
)

// The headers in which a serializer may put the frame.
const (
	KeyHeader   = "__key_schema_id"
	ValueHeader = "__value_schema_id"
)

// ID names a schema, by one of the two.
type ID struct {
	Number int
	GUID   uuid.UUID
}

func (id ID) String() string {
	if id.Number == 0 {
		return "schema " + id.GUID.String()
	}
	return fmt.Sprint("schema ", id.Number)
}

// Frame is a key or a value, and its schema's id.
type Frame struct {
	ID
	payload []byte
	// rest is what follows the id in a header, or nil if the id is in the payload.
	rest []byte
}

// ErrNoFrame is the error of data that no registry's serializer has written.
var ErrNoFrame = errors.New("it has no schema id, in its first five bytes or in a header")

// Unframe takes a key or a value, and the header that goes with it.
func Unframe(data []byte, header string) (f Frame, err error) {
	if header == "" {
		if len(data) == 0 || data[0] != 0 {
			return f, ErrNoFrame
		}
		f.ID, f.payload, err = cutID(data)
		return f, err
	}
	if f.ID, f.rest, err = cutID([]byte(header)); err != nil {
		return f, errors.New("the header with its schema id is damaged")
	}
	f.payload = data
	return f, nil
}

func cutID(data []byte) (id ID, rest []byte, err error) {
	switch {
	case data[0] == 0 && len(data) >= 5 && int32(binary.BigEndian.Uint32(data[1:])) > 0:
		return ID{Number: int(binary.BigEndian.Uint32(data[1:]))}, data[5:], nil
	case data[0] == 1 && len(data) >= 17:
		return ID{GUID: uuid.UUID(data[1:17])}, data[17:], nil
	}
	return id, nil, ErrNoFrame
}

// indexes reads the path to a Protobuf message in its file, and returns the message's bytes too.
func (f Frame) indexes() (path []int, payload []byte, err error) {
	data := f.payload
	if f.rest != nil {
		data = f.rest
	}
	count, n := binary.Varint(data)
	if n <= 0 && f.rest == nil || count < 0 || count > maxDepth {
		return nil, nil, errIndexes
	}
	for data = data[max(n, 0):]; len(path) < int(count); data = data[n:] {
		var index int64
		if index, n = binary.Varint(data); n <= 0 || index < 0 || index > 1<<20 {
			return nil, nil, errIndexes
		}
		path = append(path, int(index))
	}
	if count == 0 {
		path = []int{0}
	}
	if f.rest != nil {
		data = f.payload
	}
	return path, data, nil
}

var errIndexes = errors.New("its message indexes are damaged")
