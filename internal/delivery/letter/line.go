package letter

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

// Line is a message and the cause of its failure, as one line of JSON.
func Line(m *service.Message, cause string) []byte {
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
	line = appendJSON(append(line, `],"cause":`...), cause)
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

// Parts are a message's key, value and headers. A key or a value that is null is nil.
type Parts struct {
	Key, Value []byte
	Headers    []message.Header
}

type lineValue struct {
	Text   *string `json:"value"`
	Base64 []byte  `json:"value_base64"`
}

func either(text *string, other []byte) []byte {
	if text != nil {
		return append([]byte{}, *text...)
	}
	return other
}

// ParseLine reads what [Line] wrote. Any other line is the bare value of a message, as an earlier release wrote it.
func ParseLine(line []byte) Parts {
	var parsed struct {
		lineValue
		Key       *string `json:"key"`
		KeyBase64 []byte  `json:"key_base64"`
		Cause     *string `json:"cause"`
		Headers   []struct {
			lineValue
			Name       *string `json:"name"`
			NameBase64 []byte  `json:"name_base64"`
		} `json:"headers"`
	}
	if json.Unmarshal(line, &parsed) != nil || parsed.Cause == nil || parsed.Headers == nil {
		return Parts{Value: bytes.Clone(line)}
	}
	p := Parts{Key: either(parsed.Key, parsed.KeyBase64), Value: either(parsed.Text, parsed.Base64)}
	for _, h := range parsed.Headers {
		value := either(h.Text, h.Base64)
		p.Headers = append(p.Headers, message.Header{Name: string(either(h.Name, h.NameBase64)), Value: string(value), Null: value == nil})
	}
	return p
}

// Header is the last value of a header, or "".
func (p Parts) Header(name string) (value string) {
	for _, h := range p.Headers {
		if h.Name == name {
			value = h.Value
		}
	}
	return value
}
