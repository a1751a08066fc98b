package framed

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

func (s *avroSchema) Decode(f Frame) ([]byte, string, error) {
	value, err := s.read(make([]byte, 0, 3*len(f.payload)+len(s.types)), f, false)
	return value, s.types, err
}

func (s *avroSchema) DecodeConnect(dst []byte, f Frame) ([]byte, string, error) {
	payload, err := s.read(dst, f, true)
	return payload, s.connect(), err
}

func (s *avroSchema) read(dst []byte, f Frame, raw bool) ([]byte, error) {
	if s.root.kind == avroBytes { // Confluent's serializers leave out the length
		f.payload = append(binary.AppendVarint(nil, int64(len(f.payload))), f.payload...)
	}
	r := avroReader{data: f.payload, out: dst, raw: raw, limit: len(dst) + limitFor(f.payload)}
	if err := r.value(s.root, 0); err != nil {
		return nil, err
	} else if len(r.data) > 0 {
		return nil, fmt.Errorf("has %d bytes after its end, so it may have been written with another schema", len(r.data))
	}
	return r.out, nil
}

// avroReader turns data into out. Once it is short, it reads only zeros.
type avroReader struct {
	data, out []byte
	short     bool
	// raw leaves logical types as the numbers and bytes that they are.
	raw   bool
	limit int
}

var (
	errShort = errors.New("is cut short")
	errUTF8  = errors.New("is not valid UTF-8")
)

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.data)
	if size <= 0 {
		r.short = true
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *avroReader) take(n int64) (data []byte) {
	if n < 0 || n > int64(len(r.data)) {
		r.short = true
		return nil
	}
	data, r.data = r.data[:n], r.data[n:]
	return data
}

func (r *avroReader) value(t *avroType, depth int) (err error) {
	logical := t.logical
	if r.raw {
		logical = nil
	}
	switch t.kind {
	case avroNull:
		r.out = append(r.out, "null"...)
	case avroBoolean:
		if b := r.take(1); len(b) == 1 && b[0] > 1 {
			return errors.New("is not a boolean")
		} else if len(b) == 1 {
			r.out = strconv.AppendBool(r.out, b[0] == 1)
		}
	case avroInt, avroLong:
		if n := r.long(); t.kind == avroInt && n != int64(int32(n)) {
			return errors.New("is too large for an int")
		} else if logical != nil {
			r.out = append(logical.ofNumber(append(r.out, '"'), n), '"')
		} else {
			r.out = strconv.AppendInt(r.out, n, 10)
		}
	case avroFloat:
		if b := r.take(4); !r.short {
			r.out = appendFloat(r.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case avroDouble:
		if b := r.take(8); !r.short {
			r.out = appendFloat(r.out, math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	case avroString:
		err = r.text()
	case avroBytes:
		err = r.bytes(r.take(r.long()), logical, t.scale)
	case avroFixed:
		err = r.bytes(r.take(int64(t.Size)), logical, t.scale)
	case avroEnum:
		i := r.long()
		if i < 0 || i >= int64(len(t.labels)) {
			return errors.New("is not one of its enum's symbols")
		}
		r.out = append(r.out, t.labels[i]...)
	case avroUnion:
		i := r.long()
		if i < 0 || i >= int64(len(t.children)) {
			return errors.New("is not one of its union's types")
		} else if !r.short {
			return r.value(t.children[i], depth)
		}
	default:
		err = r.nested(t, depth)
	}
	switch {
	case err != nil:
		return err
	case r.short:
		return errShort
	case len(r.out) > r.limit:
		return errLarge(r.limit)
	}
	return nil
}

func (r *avroReader) text() (err error) {
	if r.out, err = jsontext.AppendQuote(r.out, r.take(r.long())); err != nil {
		return errUTF8
	}
	return nil
}

func (r *avroReader) bytes(data []byte, logical *avroLogical, scale int) (err error) {
	if r.out = append(r.out, '"'); r.short || logical == nil {
		r.out = base64.StdEncoding.AppendEncode(r.out, data)
	} else {
		r.out, err = logical.ofBytes(r.out, data, scale)
	}
	r.out = append(r.out, '"')
	return err
}

func (r *avroReader) nested(t *avroType, depth int) error {
	if depth >= maxDepth {
		return errDeep
	} else if t.kind != avroRecord {
		return r.blocks(t, depth)
	}
	r.out = append(r.out, '{')
	for i, field := range t.children {
		r.out = append(r.out, t.labels[i]...)
		if err := r.value(field, depth+1); err != nil {
			return fieldError(t.Fields[i].Name, depth, err)
		}
	}
	r.out = append(r.out, '}')
	return nil
}

// blocks reads an array or a map. A block with a negative count has its size too.
func (r *avroReader) blocks(t *avroType, depth int) error {
	brackets := "[]"
	if t.kind == avroMap {
		brackets = "{}"
	}
	r.out = append(r.out, brackets[0])
	start := len(r.out)
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count, _ = -count, r.long()
		}
		if count < 0 || count > int64(r.limit) { // items may take no bytes, but each takes some JSON
			return errLarge(r.limit)
		}
		for range count {
			if len(r.out) > start {
				r.out = append(r.out, ',')
			}
			if t.kind == avroMap {
				if err := r.text(); err != nil {
					return err
				}
				r.out = append(r.out, ':')
			}
			if err := r.value(t.children[0], depth+1); err != nil {
				return err
			}
		}
	}
	r.out = append(r.out, brackets[1])
	return nil
}
