package builtin

import (
	"bytes"
	"io"
	"reflect"
	"testing"
	"testing/iotest"
)

func FuzzAByteOrderMarkChangesNoRow(f *testing.F) {
	for _, seed := range []string{"", "\"id\",\"v\"\n1,a", "a,a\n1,2", "a\n\"", "a;b", "\xef", "a,b\n1\n1,2,3", "\n\r\n"} {
		f.Add([]byte(seed))
	}
	read := func(source io.Reader) (all []any) {
		rows, err := csvFormat{delimiter: ',', hasHeader: true, shortRows: true}.open(source)
		for err == nil {
			var row any
			row, err = rows.next()
			all = append(all, row)
		}
		return append(all, err.Error())
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		marked := withoutBOM(iotest.OneByteReader(bytes.NewReader(append([]byte("\uFEFF"), text...))))
		if got, want := read(marked), read(bytes.NewReader(text)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %q; want %q", got, want)
		}
	})
}
