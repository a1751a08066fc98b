package message_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// event makes a message; headers are written as "op=c table=t".
func event(headers, key, value string) *service.Message {
	m := service.NewMessage([]byte(value))
	m.MetaSetMut(message.MetaKey, key)
	for h := range strings.FieldsSeq(headers) {
		name, value, _ := strings.Cut(h, "=")
		m.MetaSetMut(name, value)
	}
	return m
}

func describe(e change.Event, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	s := fmt.Sprintf("%v %s/%s", e.Op, e.Schema, e.Table)
	for _, f := range e.Key {
		s += fmt.Sprintf(" key %s=%s", f.Name, f.Value.Text)
	}
	for _, f := range e.Row {
		s += fmt.Sprintf(" %s=%s", f.Name, f.Value.Text)
		if t, ok := e.Types.Of(f.Name); ok {
			s += ":" + t.Name
		}
	}
	return s
}

const key7, row7 = `{"id":7}`, `{"id":7,"n":1.10}`

var parseCases = []struct{ headers, key, value, want string }{
	{"op=c schema=s table=t", key7, row7, "insert s/t key id=7 id=7 n=1.10"},
	{"Op=READ Table=s.t", "", key7, "insert s/t id=7"},
	{"operation=Update_After schema=s table=a.b", "", key7, "update s/a.b id=7"},
	{"operation=update_before", "", "", "ignore /"},
	{"op=D operation=insert table=t", key7, "junk", "delete /t key id=7"},
	{"op=delete table=t", "", key7, "delete /t id=7"},
	{"op=c table=t", key7, "", "delete /t key id=7"},
	{"op=T table=t", "junk", "", "truncate /t"},
	{"table=t", "\uFEFF" + key7 + "\r\n", "\uFEFF{\r\n\"a\":\"b\"}\r\n", "update /t key id=7 a=b"},
	{`table=t types={"ID":"BigInt"}`, "", row7, "update /t id=7:bigint n=1.10"},
	{"op=x table=t", key7, row7, `error: header op is "x"`},
	{"op=c", key7, row7, "error: the message has no table"},
	{"table=t", "7", row7, "error: the key is not a JSON object"},
	{"table=t", "{}", "", "error: a delete with an empty value needs a key"},
	{"table=t", key7, "null", "error: the value is not a JSON object: it is null"},
	{"table=t", key7, "\r\n", "error: the value is not a JSON object: it is blank"},
	{`table=t types={"id":1}`, key7, row7, "error: header types has a number"},
}

func TestParse(t *testing.T) {
	var p message.ChangeParser
	for _, c := range parseCases {
		got := describe(p.Parse(event(c.headers, c.key, c.value)))
		if got != c.want && (!strings.HasPrefix(c.want, "error") || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%s: got %q, want %q", c.headers, got, c.want)
		}
	}
	p.IgnoreOddKeys = true
	if got := describe(p.Parse(event("table=t", "7", key7))); got != "update /t id=7" {
		t.Errorf("with an odd key: %s", got)
	}
}

func TestRoute(t *testing.T) {
	interpolated := func(text string) *service.InterpolatedString {
		if text == "" {
			return nil
		}
		s, err := fields.ParseName(text)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	for _, c := range []struct{ schema, table, headers, want string }{
		{"x", "", "table=s.t", "x/t"},
		{"", "y", "table=s.t", "s/y"},
		{"", "x.y", "schema=s table=t", "x/y"},
		{"x", "a.b", "schema=s table=t", "x/a.b"},
		{"x", "a.b", "table=t", "x/a.b"},
		{"", "${! @table }_copy", "table=s.t", "s/t_copy"},
		{"", "${! @table }", "schema=s table=a.b", "s/a.b"},
		{"", "${! @missing }", "table=t", "the message lacks what it reads"},
		{"", "${! @missing }_copy", "table=t", "the message lacks what it reads"},
		{"to_${! @missing }", "", "table=t", "the message lacks what it reads"},
		{"", "${! @table }", "schema=s table=null", "s/null"},
	} {
		p := message.ChangeParser{Route: message.Route{Schema: interpolated(c.schema), Table: interpolated(c.table)}}
		if got := describe(p.Parse(event("op=t "+c.headers, "", ""))); !strings.HasSuffix(got, " "+c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// A parser shares memory between events, which must never show.
func FuzzParser(f *testing.F) {
	for _, c := range parseCases {
		f.Add(c.headers, c.key, c.value)
	}
	f.Fuzz(func(t *testing.T, headers, key, value string) {
		m := event(headers, key, value)
		want := describe(new(message.ChangeParser).Parse(m))
		var p message.ChangeParser
		for range 2 {
			e, err := p.Parse(m)
			_, _ = p.Parse(event(`table=o types={"x":"text"}`, `{"x":"\tother"}`, `{"x":"\tother"}`))
			if got := describe(e, err); got != want || err == nil && (e.Op == change.Truncate) != message.IsTruncate(m) {
				t.Fatalf("got %q, want %q", got, want)
			}
			p.Reset()
		}
	})
}
