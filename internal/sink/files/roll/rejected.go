package roll

import (
	"bytes"
	"encoding/json"
	"errors"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/model/redact"
)

// rejectedDir is next to _foz. Most query engines skip names that start with an underscore.
const rejectedDir = "_rejected"

var errEmpty = errors.New("the value is empty, so Parquet has no row for it")

// rejectedName names the file of the messages that a Parquet file leaves out.
func rejectedName(name string) string {
	return path.Join(rejectedDir, strings.TrimSuffix(name, path.Ext(name))+".ndjson")
}

// rejectedLine is a message and why it is left out, as one line of JSON.
func rejectedLine(m *service.Message, cause error) []byte {
	key := message.ViewOf(m).Key()
	if len(key) == 0 {
		if key = nil; message.OriginOf(m).EmptyKey {
			key = []byte{}
		}
	}
	line := appendField([]byte("{"), "key", key)
	line = appendField(append(line, ','), "value", message.Value(m))
	line = append(line, `,"headers":[`...)
	for i, h := range message.AppendHeaders(nil, m) {
		if i > 0 {
			line = append(line, ',')
		}
		value := []byte(h.Value)
		if h.Null {
			value = nil
		}
		line = appendField(append(line, '{'), "name", []byte(h.Name))
		line = append(appendField(append(line, ','), "value", value), '}')
	}
	line = appendJSON(append(line, `],"cause":`...), redact.Error(cause))
	if where := message.Where(m); where != "" {
		line = appendJSON(append(line, `,"position":`...), where)
	}
	return append(line, '}')
}

// appendField encodes invalid UTF-8 in base64, under another name, as JSON would alter it.
func appendField(line []byte, name string, value []byte) []byte {
	switch line = append(append(line, '"'), name...); {
	case value == nil:
		return append(line, `":null`...)
	case utf8.Valid(value):
		return appendJSON(append(line, `":`...), string(value))
	}
	return appendJSON(append(line, `_base64":`...), value)
}

func appendJSON(line []byte, text any) []byte {
	buffer := bytes.NewBuffer(line)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string or bytes
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
