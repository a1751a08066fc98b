package change

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxColumns is the most fields in a row; no target takes more.
	MaxColumns = 4096
	maxNames   = 1 << 16
)

// ErrTooWide is the error of an object past MaxColumns.
var ErrTooWide = fmt.Errorf("it has more than %d fields", MaxColumns)

// Objects splits JSON objects and arrays into their members, strictly: text
// that a lenient reader would repair, such as bad UTF-8, is an error.
type Objects struct {
	in      bytes.Buffer
	decoder jsontext.Decoder
	fields  []Field
	text    []byte
	names   map[string]string
	usual   [128]string // the last name at each place of fields
}

// Reset takes back the memory of all that was parsed.
func (o *Objects) Reset() {
	if len(o.fields) > len(o.usual) { // for one row it costs more than it frees
		clear(o.fields)
	}
	o.fields, o.text = o.fields[:0], o.text[:0]
}

// ResetFields takes back only the lists of fields. Their values stay as they are.
func (o *Objects) ResetFields() { o.fields = o.fields[:0] }

// Parse returns an object's fields, in order. It leaves repeated names to the
// caller, who must look for names that differ only by case anyway.
func (o *Objects) Parse(data []byte) ([]Field, error) { return o.members(data, Object) }

// Items returns an array's items, as fields with no name.
func (o *Objects) Items(data []byte) ([]Field, error) { return o.members(data, Array) }

// members scans the top level itself, at four times the speed of a decoder's
// tokens, and leaves escapes and nested values to the decoder.
func (o *Objects) members(data []byte, want Kind) ([]Field, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	i := skipSpace(data, 0)
	if i == len(data) {
		return nil, errors.New("it is blank")
	}
	if kindOf(data[i]) != want {
		var other Value
		if _, err := o.value(&other, data, i); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("it is %v", other.Kind)
	}
	closing := data[i] + 2 // as ASCII has it for both brackets

	first := len(o.fields)
	var err error
	for i = skipSpace(data, i+1); at(data, i) != closing; i = skipSpace(data, i) {
		if len(o.fields) > first {
			if at(data, i) != ',' {
				return nil, unexpected(data, i)
			}
			i = skipSpace(data, i+1)
		}
		if len(o.fields)-first == MaxColumns && want == Object {
			return nil, ErrTooWide
		}
		o.fields = append(o.fields, Field{})
		f := &o.fields[len(o.fields)-1]
		if want == Object {
			if i, err = o.name(f, data, i); err != nil {
				return nil, err
			}
			if i = skipSpace(data, i); at(data, i) != ':' {
				return nil, unexpected(data, i)
			}
			i = skipSpace(data, i+1)
		}
		if i, err = o.value(&f.Value, data, i); err != nil {
			return nil, err
		}
	}
	if skipSpace(data, i+1) < len(data) {
		return nil, fmt.Errorf("more follows it, after byte %d", i+1)
	}
	return o.fields[first:len(o.fields):len(o.fields)], nil
}

// name reads the name of f, the last of o.fields. Mostly it is as it was last time.
func (o *Objects) name(f *Field, data []byte, i int) (end int, err error) {
	if at(data, i) != '"' {
		return 0, unexpected(data, i)
	}
	usual := &o.usual[(len(o.fields)-1)%len(o.usual)]
	if end = i + 1 + len(*usual); at(data, end) == '"' && string(data[i+1:end]) == *usual {
		f.Name = *usual
		return end + 1, nil
	}
	var name Value
	if end, err = o.value(&name, data, i); err != nil {
		return 0, err
	}
	if f.Name = o.intern(name.Text); len(f.Name) == end-i-2 { // it has no escape
		*usual = f.Name
	}
	return end, nil
}

func (o *Objects) value(v *Value, data []byte, i int) (end int, err error) {
	switch v.Kind = kindOf(at(data, i)); v.Kind {
	case String:
		return o.string(v, data, i)
	case Number:
		end, err = skipNumber(data, i)
	case Null, Bool:
		end, err = skipWord(data, i)
	default:
		o.in = *bytes.NewBuffer(data[i:len(data):len(data)])
		o.decoder.Reset(&o.in, jsontext.AllowDuplicateNames(true))
		if _, err = o.decoder.ReadValue(); err != nil {
			err = syntaxError(err, i)
		}
		end = i + int(o.decoder.InputOffset())
	}
	if err == nil {
		v.Text = data[i:end:end]
	}
	return end, err
}

func (o *Objects) string(v *Value, data []byte, i int) (end int, err error) {
	if end = skipPlain(data, i+1); at(data, end) == '"' {
		v.Text = data[i+1 : end : end]
		return end + 1, nil
	}
	for ; end < len(data) && data[end] != '"'; end++ {
		if data[end] == '\\' {
			end++
		}
	}
	if end >= len(data) {
		return 0, unexpected(data, len(data))
	}
	start := len(o.text)
	if o.text, err = jsontext.AppendUnquote(o.text, data[i:end+1]); err != nil {
		return 0, syntaxError(err, i)
	}
	v.Text = o.text[start:len(o.text):len(o.text)]
	return end + 1, nil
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
func syntaxError(err error, offset int) error {
	if syntax := (*jsontext.SyntacticError)(nil); errors.As(err, &syntax) {
		return fmt.Errorf("%w at byte %d", syntax.Err, offset+int(syntax.ByteOffset))
	}
	return err
}

// AppendJSON appends the value as JSON.
func (v Value) AppendJSON(dst []byte) []byte {
	dst, _ = v.Append(dst) // it was valid UTF-8 when parsed
	return dst
}

// Append is [Value.AppendJSON] for a value that was not parsed. It fails for a string that is not UTF-8.
func (v Value) Append(dst []byte) ([]byte, error) {
	switch v.Kind {
	case Null:
		return append(dst, "null"...), nil
	case String:
		return jsontext.AppendQuote(dst, v.Text)
	}
	return append(dst, v.Text...), nil
}
