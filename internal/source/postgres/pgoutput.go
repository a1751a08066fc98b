package postgres

import (
	"encoding/binary"
	"errors"
)

var errMalformed = errors.New("the server sent a malformed pgoutput message")

// value is a column as the server sends it: as text, or nil for NULL.
type value struct {
	text []byte
	// unchanged is set for a TOAST value that an update did not change.
	unchanged bool
}

// rowChange is an insert, an update or a delete. It is parsed here because pglogrepl's parser allocates twice for each column.
type rowChange struct {
	kind     byte
	relation uint32
	// Either is nil if it wasn't sent. They point into the message.
	old, now []value
	values   []value
}

func (c *rowChange) parse(data []byte) error {
	if len(data) < 5 {
		return errMalformed
	}
	c.kind, c.relation, data = data[0], binary.BigEndian.Uint32(data[1:]), data[5:]
	c.old, c.now, c.values = nil, nil, c.values[:0]
	ok := true
	if c.kind != 'I' && len(data) > 0 && (data[0] == 'K' || data[0] == 'O') {
		c.old, data, ok = c.tuple(data[1:])
	}
	if ok && c.kind != 'D' && len(data) > 0 && data[0] == 'N' {
		c.now, data, ok = c.tuple(data[1:])
	}
	if !ok || len(data) > 0 || c.kind == 'D' && c.old == nil || c.kind != 'D' && c.now == nil {
		return errMalformed
	}
	return nil
}

func (c *rowChange) tuple(data []byte) (values []value, rest []byte, ok bool) {
	if len(data) < 2 {
		return nil, nil, false
	}
	if c.values == nil {
		c.values = []value{} // a table may have no columns
	}
	first := len(c.values)
	count, data := binary.BigEndian.Uint16(data), data[2:]
	for range count {
		switch {
		case len(data) > 0 && (data[0] == 'n' || data[0] == 'u'):
			c.values, data = append(c.values, value{unchanged: data[0] == 'u'}), data[1:]
		case len(data) >= 5 && data[0] == 't' && int64(binary.BigEndian.Uint32(data[1:])) <= int64(len(data)-5):
			end := 5 + int(binary.BigEndian.Uint32(data[1:]))
			c.values, data = append(c.values, value{text: data[5:end]}), data[end:]
		default:
			return nil, nil, false
		}
	}
	return c.values[first:], data, true
}
