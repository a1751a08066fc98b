package letter

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

func FuzzALineHasAllOfItsMessage(f *testing.F) {
	f.Add([]byte(`{"id":1}`), []byte("a\nb"), "op", "u", false)
	f.Add([]byte{0xff}, []byte{}, "\xfe", "\xfd", true)
	f.Fuzz(func(t *testing.T, key, value []byte, name, text string, null bool) {
		if message.IsBookkeeping(name) || len(key) == 0 {
			t.Skip()
		}
		if null && len(value) == 0 {
			value = nil
		}
		want := Parts{Key: key, Value: value, Headers: []message.Header{{Name: name, Null: true}, {Name: name, Value: text}}}
		m, o := service.NewMessage(value), &message.Origin{Blank: message.BlankOf(value), Input: &message.Input{}}
		message.SetHeaders(m, o, want.Headers)
		m.MetaSetMut(message.MetaKey, string(key))
		line := Line(message.WithOrigin(m, o), "cause")
		if got := ParseLine(line); !reflect.DeepEqual(got, want) || bytes.ContainsAny(line, "\r\n") {
			t.Errorf("%s gives %+v; want %+v", line, got, want)
		}
		if other := ParseLine(value); other.Headers == nil && !bytes.Equal(other.Value, value) && !bytes.Contains(value, []byte("[")) {
			t.Errorf("the bare value %q gives %+v", value, other)
		}
	})
}

func TestParseRef(t *testing.T) {
	for text, want := range map[string]string{
		"": "", `{"v":1,"source":"t","offset":7,"new":1}`: "", "{": "damaged", `{"offset":7}`: "damaged", `{"v":1,"offset":-1}`: "damaged", `{"v":2}`: "upgrade Foz",
	} {
		if _, err := ParseRef(text); (err == nil) != (want == "") || err != nil && !bytes.Contains([]byte(err.Error()), []byte(want)) {
			t.Errorf("%q gives %v; want %q", text, err, want)
		}
	}
}
