package fields

import (
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func TestANameNeedsAllItsParts(t *testing.T) {
	m := service.NewMessage([]byte(`{"a":"x","n":7,"none":null}`))
	m.MetaSetMut("word", "null")
	for text, want := range map[string]string{
		`plain ${{! kept }}`:            "plain ${! kept }",
		`${! @word }`:                   "null",
		`${! this.a }-${!json("n")}$`:   "x-7$",
		`${! {"k":"}"}.k }`:             "}",
		`a${! @missing.or("") }`:        "a",
		`${! @missing }_copy`:           "interpolation 1 is null: the message lacks what it reads",
		`${! this.a }${! this.none }`:   "interpolation 2 is null: the message lacks what it reads",
		`a${! if this.n > 9 { "b" } }`:  "interpolation 1 is null: the message lacks what it reads",
		`${! this.n.string() }`:         "7",
		`a${! this.none.string() }`:     "interpolation 1 is null: the message lacks what it reads",
		`a${! deleted() }`:              "interpolation 1 is null: the message lacks what it reads",
		`a${! throw("its own error") }`: "its own error",
	} {
		name, err := ParseName(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if got, err := name.TryString(m); err == nil && got != want || err != nil && (len(want) < 10 || !strings.HasSuffix(err.Error(), want)) {
			t.Errorf("%s gives %q, %v", text, got, err)
		}
	}
}

func FuzzTextWithNoInterpolationIsItsOwnName(f *testing.F) {
	for _, seed := range []string{"a$b}", "${! @a }", `${! "}" `, "${{! a }}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := ParseName(text)
		plain, invalid := service.NewInterpolatedString(text)
		if invalid != nil || strings.Contains(text, opening) {
			return
		}
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		want, _ := plain.Static()
		if got, fixed := name.Static(); !fixed || got != want {
			t.Errorf("%q gives %q", text, got)
		}
	})
}
