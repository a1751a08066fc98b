package change

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxColumns is the most fields in a row; no target takes more.
	MaxColumns = 4096
	maxNames   = 1 << 16
)

// Objects splits JSON objects and arrays into their members, strictly: text
// that a lenient reader would mend, such as bad UTF-8, is an error.
type Objects struct {
	in      bytes.Buffer
	decoder jsontext.Decoder
	fields  []Field
	text    []byte
	names   map[string]string
}

// Reset takes back the memory of all that was parsed.
func (o *Objects) Reset() {
	clear(o.fields)
	o.fields, o.text = o.fields[:0], o.text[:0]
}

// ParseString is Parse for a string.
func (o *Objects) ParseString(text string) ([]Field, error) {
	start := len(o.text)
	o.text = append(o.text, text...)
	return o.Parse(o.text[start:len(o.text):len(o.text)])
}

// Parse returns an object's fields, in order. It leaves repeated names to the
// caller, who must look for names that differ only by case anyway.
func (o *Objects) Parse(data []byte) ([]Field, error) { return o.members(data, Object) }

// Items returns an array's items, as fields with no name.
func (o *Objects) Items(data []byte) ([]Field, error) { return o.members(data, Array) }

func (o *Objects) members(data []byte, want Kind) ([]Field, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	o.in = *bytes.NewBuffer(data)
	o.decoder.Reset(&o.in, jsontext.AllowDuplicateNames(true))
	open, err := o.decoder.ReadToken()
	if err != nil {
		return nil, syntaxError(err)
	}
	if kind := kindOf(byte(open.Kind())); kind != want {
		return nil, fmt.Errorf("it is %v", kind)
	}

	first := len(o.fields)
	for next := o.decoder.PeekKind(); next != '}' && next != ']'; next = o.decoder.PeekKind() {
		var f Field
		if want == Object {
			if len(o.fields)-first == MaxColumns {
				return nil, fmt.Errorf("it has more than %d fields", MaxColumns)
			}
			name, err := o.value(data)
			if err != nil {
				return nil, err
			}
			f.Name = o.intern(name.Text)
		}
		if f.Value, err = o.value(data); err != nil {
			return nil, err
		}
		o.fields = append(o.fields, f)
	}
	if _, err := o.decoder.ReadToken(); err != nil {
		return nil, syntaxError(err)
	}
	if end := o.decoder.InputOffset(); len(bytes.Trim(data[end:], " \t\r\n")) > 0 {
		return nil, fmt.Errorf("more follows it, after byte %d", end)
	}
	return o.fields[first:len(o.fields):len(o.fields)], nil
}

func (o *Objects) value(data []byte) (Value, error) {
	raw, err := o.decoder.ReadValue()
	if err != nil {
		return Value{}, syntaxError(err)
	}
	end := int(o.decoder.InputOffset())
	v := Value{Kind: kindOf(raw[0]), Text: data[end-len(raw) : end : end]}
	switch {
	case v.Kind != String:
	case bytes.IndexByte(v.Text, '\\') < 0:
		v.Text = v.Text[1 : len(v.Text)-1]
	default:
		start := len(o.text)
		o.text, err = jsontext.AppendUnquote(o.text, v.Text)
		v.Text = o.text[start:len(o.text):len(o.text)]
	}
	return v, err
}

func kindOf(first byte) Kind {
	switch first {
	case 'n':
		return Null
	case 't', 'f':
		return Bool
	case '"':
		return String
	case '{':
		return Object
	case '[':
		return Array
	}
	return Number
}

// intern spares an allocation for each name in each row.
func (o *Objects) intern(name []byte) string {
	if s, ok := o.names[string(name)]; ok {
		return s
	}
	if o.names == nil || len(o.names) >= maxNames {
		o.names = map[string]string{}
	}
	s := string(name)
	if len(s) <= 256 {
		o.names[s] = s
	}
	return s
}

// syntaxError leaves out the decoder's JSON pointer, which can be as long as the row.
func syntaxError(err error) error {
	if syntax := (*jsontext.SyntacticError)(nil); errors.As(err, &syntax) {
		return fmt.Errorf("%w at byte %d", syntax.Err, syntax.ByteOffset)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("it is blank")
	}
	return err
}

// AppendJSON appends the value as JSON.
func (v Value) AppendJSON(dst []byte) []byte {
	if v.Kind != String {
		return append(dst, v.Text...)
	}
	dst, _ = jsontext.AppendQuote(dst, v.Text) // it was valid UTF-8 when parsed
	return dst
}
