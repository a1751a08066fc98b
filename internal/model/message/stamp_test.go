package message

import (
	"errors"
	"strings"
	"testing"
)

func TestStampOfFormat1(t *testing.T) {
	const text = "1 LOG 2 1a2b 20000000005 1 4 ffffffff rb"
	want := Stamp{Log: "LOG", Order: Order{Epoch: 2, Offset: 0x1a2b, Row: 1<<41 + 5, Nth: 1}, Partitions: 4, Rereading: true, Barrier: true}
	if got, table, err := ParseStamp([]byte(text), ""); got != want || table != 1<<32-1 || err != nil || string(AppendStamp(nil, got, table)) != text {
		t.Errorf("it is read as %+v of table %d: %v", got, table, err)
	}
	if _, _, err := ParseStamp([]byte("2"+text[1:]), ""); err == nil || !strings.Contains(err.Error(), "a later release") {
		t.Errorf("a later format gives %v", err)
	}
	for _, other := range []string{"", "true", "1 LOG 2", text + "z", strings.Replace(text, "1a2b", "-1", 1)} {
		if _, _, err := ParseStamp([]byte(other), ""); !errors.Is(err, ErrNoStamp) {
			t.Errorf("%q gives %v", other, err)
		}
	}
}

func FuzzParseStamp(f *testing.F) {
	f.Add([]byte("1 LOG 2 1a2b 20000000005 1 4 ffffffff rpmcb"))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, table, err := ParseStamp(text, "LOG")
		if err != nil {
			return
		}
		if again, same, err := ParseStamp(AppendStamp(nil, s, table), ""); again != s || same != table || err != nil {
			t.Errorf("%+v comes back as %+v: %v", s, again, err)
		}
	})
}
