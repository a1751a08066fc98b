package change

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

var (
	jsonKinds = map[reflect.Type]Kind{
		reflect.TypeFor[bool](): Bool, reflect.TypeFor[json.Number](): Number, reflect.TypeFor[string](): String,
		reflect.TypeFor[map[string]any](): Object, reflect.TypeFor[[]any](): Array,
	}
	surrogate = regexp.MustCompile(`\\u[dD][89a-fA-F]`)
)

// oracle splits valid JSON with encoding/json.
func oracle(data []byte, named bool) (fields []Field) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	for _, _ = decoder.Token(); decoder.More(); {
		var f Field
		if named {
			name, _ := decoder.Token()
			f.Name = name.(string)
		}
		_ = decoder.Decode((*json.RawMessage)(&f.Value.Text))
		var v any
		inner := json.NewDecoder(bytes.NewReader(f.Value.Text))
		inner.UseNumber()
		_ = inner.Decode(&v)
		if f.Value.Kind = jsonKinds[reflect.TypeOf(v)]; f.Value.Kind == String {
			f.Value.Text = []byte(v.(string))
		}
		fields = append(fields, f)
	}
	return fields
}

func FuzzObjects(f *testing.F) {
	for _, text := range []string{
		`{}`, `[]`, "\uFEFF {\"a\" : 1.10 ,\r\n\"a\":9007199254740993}\r\n", `{"\u00e9\n":"x\"\ud83d\ude00","":"","n":null,"t":true}`,
		`{"o":{"a":[1, {}]},"l":[ ]}`, `[1,"a\tb",null,-1e999]`, ``, ` `, `7`, `"a"`, `null`, `{`, `{"a"`, `{"a":`, `{"a":1`, `{"a":1,}`, `{"a"}`,
		`{1:2}`, `[1}`, `[1,]`, `{}{}`, `{} x`, `{"a":01}`, `{"a":"\ud800"}`, "{\"a\":\"\xff\"}",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if len(text) > 2*MaxColumns {
			t.Skip("the limits have their own test")
		}
		// The input is part of a larger buffer, as a Kafka record is.
		buffer := append(bytes.Clone(text), strings.Repeat("-", 128)...)
		before := bytes.Clone(buffer)
		plain := bytes.TrimLeft(bytes.TrimPrefix(text, []byte("\uFEFF")), " \t\r\n")
		var o Objects
		for open, parse := range map[byte]func([]byte) ([]Field, error){'{': o.Parse, '[': o.Items} {
			got, err := parse(buffer[:len(text)])
			if _, err := o.Parse([]byte(`{"later":"text\tmust not overwrite earlier text"}`)); err != nil {
				t.Fatalf("the next parse failed: %v", err)
			}
			if !bytes.Equal(buffer, before) {
				t.Fatalf("the input became %q", buffer)
			}
			valid := json.Valid(plain) && utf8.Valid(plain) && plain[0] == open
			if (err == nil) != valid && (!valid || !surrogate.Match(plain)) { // encoding/json repairs lone ones
				t.Fatalf("error %v, valid %v", err, valid)
			} else if err != nil {
				continue
			}
			if want := oracle(plain, open == '{'); len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
			for _, f := range got {
				if again := oracle(append(f.Value.AppendJSON([]byte("[")), ']'), false); !reflect.DeepEqual(again[0].Value, f.Value) {
					t.Fatalf("AppendJSON made %q of %q", again, f.Value)
				}
			}
		}
	})
}

func TestObjectsRefuseWithAShortError(t *testing.T) {
	var o Objects
	wide := strings.Repeat(`"a":1,`, MaxColumns-1) + `"a":1}`
	if fields, err := o.Parse([]byte("{" + wide)); err != nil || len(fields) != MaxColumns {
		t.Errorf("%d fields, error %v", len(fields), err)
	}
	for name, text := range map[string]string{
		"wide":           `{"a":1,` + wide,
		"deep":           strings.Repeat(`{"a":`, 100_000) + "1" + strings.Repeat("}", 100_000),
		"lone surrogate": `{"a":"\ud800"}`,
		"long name":      `{"` + strings.Repeat("a", 1000) + `":x}`,
	} {
		if _, err := o.Parse([]byte(text)); err == nil || len(err.Error()) > 200 {
			t.Errorf("%s: %.300v", name, err)
		}
	}
}
