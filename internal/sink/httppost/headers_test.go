package httppost

import (
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/delivery/failure"
)

func TestAnyHeadersArriveOrAreLeftOutButTheBodyAlwaysArrives(t *testing.T) {
	never := []string{
		"Connection", "connection", "Keep-Alive", "TE", "Trailer", "Transfer-Encoding", "Upgrade", "Proxy-Connection", "Expect",
		"Host", "content-length", "Content_Length", "AUTHORIZATION", "Proxy-Authorization", "Cookie", "Set-Cookie", "x_api_key",
		"X-HTTP-Method-Override", "X-Forwarded-For", "Accept-Encoding", "", "a b", "a:b", ":path", "é", "a\r\nb",
	}
	names := rapid.OneOf(rapid.SampledFrom(never), rapid.SampledFrom([]string{"op", "Op", "x-hop", "trace_id", "a.b"}))
	values := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"close, X-Hop", "chunked", "7", "", " a\tb ", "\xff", "a\r\nOp: b", "\x00", "\x7f"}))
	control := regexp.MustCompile("[\x00-\x08\n-\x1f\x7f]")

	for _, http2 := range []bool{false, true} {
		arrived := make(chan *http.Request, 1)
		var conf Config
		server := serve(t, http2, &conf, func(_ http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) != "{}" || r.ProtoAtLeast(2, 0) != http2 {
				t.Errorf("%s with body %q", r.Proto, body)
			}
			arrived <- r
		})
		c := newClient(t, conf)
		rapid.Check(t, func(rt *rapid.T) {
			want := http.Header{"Content-Type": {"application/json"}, "Content-Length": {"2"}, "User-Agent": {"foz"}}
			var pairs []string
			hop := false
			for range rapid.IntRange(0, 8).Draw(rt, "headers") {
				name, value := names.Draw(rt, "name"), values.Draw(rt, "value")
				pairs, hop = append(pairs, name, value), hop || strings.EqualFold(name, "connection") && value == "close, X-Hop"
				if !strings.Contains("|"+strings.Join(never, "|")+"|", "|"+name+"|") && !control.MatchString(value) {
					want.Add(name, strings.Trim(value, " \t"))
				}
			}
			if hop {
				want.Del("X-Hop")
			}
			if err := c.Post(t.Context(), newMessage("{}", pairs...)); err != nil {
				rt.Fatal(err)
			}
			if got := <-arrived; !reflect.DeepEqual(got.Header, want) || got.Host != server.Listener.Addr().String() || got.Close {
				rt.Fatalf("host %s got %q; want %q", got.Host, got.Header, want)
			}
		})
	}
}

func TestHeadersOf(t *testing.T) {
	h, err := newHeaders(service.MockResources(), byName("x-api-key", "ours", "X-Note", "${! @note.or(\"\") }"), func(name string) bool { return name != "note" })
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		m          *service.Message
		name, want string
	}{
		{newMessage(` [1, "é"] `), "Content-Type", "application/json"},
		{newMessage("{é\n"), "Content-Type", "text/plain; charset=utf-8"},
		{newMessage("\"\xff\""), "Content-Type", "application/octet-stream"},
		{newMessage("\x08\x01"), "Content-Type", "application/octet-stream"},
		{newMessage(""), "Content-Type", ""},
		{newMessage("{}", "content-type", ""), "Content-Type", "application/json"},
		{newMessage("{}", "content-type", "text/xml", "Content-Type", "text/csv"), "Content-Type", "text/csv"},
		{newMessage("{}", "Content-Type", "multipart/mixed"), "Content-Type", "multipart/mixed"},
		{newMessage("{}", "Content-Type", "multipart/mixed", "http_server_verb", "POST"), "Content-Type", "application/json"},
		{newMessage("", "user-agent", "shop"), "User-Agent", "shop"},
		{newMessage("", "Connection", "x-api-key", "X-Api-Key", "theirs"), "X-Api-Key", "ours"},
		{newMessage("", "note", "a", "x-note", "theirs"), "X-Note", "a"},
		{newMessage("", "note", "a\nb", "x-note", "theirs"), "X-Note", ""},
		{newMessage("", "note", "a"), "Note", ""},
		{newMessage("", "Connection", "a", "connection", " b , X-Hop", "x-hop", "1"), "X-Hop", ""},
	} {
		body, _ := c.m.AsBytes()
		if got, err := h.of(c.m, body); err != nil || strings.Join(got[c.name], "|") != c.want {
			t.Errorf("%q: got %q, %v; want %s: %s", body, got, err, c.name, c.want)
		}
	}
}

func TestConfiguredHeadersAreChecked(t *testing.T) {
	for want, pairs := range map[string][]string{
		"doesn't allow":  {"X-Key: s3cret", ""},
		"line break":     {"X-Key", "s3cret\n"},
		"the connection": {"content-length", "1"},
		"twice":          {"x-key", "s3cret", "X-Key", "s3cret"},
		"a host's name":  {"Host", "${! @host }"},
	} {
		_, err := newHeaders(service.MockResources(), byName(pairs...), nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v; want %q", pairs, err, want)
		}
	}
}

func TestHeadersTooLargeForTheServerAreTheMessagesFault(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		conf := Config{Headers: byName("Host", "virtual.test")}
		serve(t, http2, &conf, func(w http.ResponseWriter, r *http.Request) {
			if r.Host != "virtual.test" {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		c := newClient(t, conf)
		if err := c.Post(t.Context(), newMessage("a")); err != nil { // HTTP/2 now knows the limit
			t.Fatal(err)
		}
		if err := c.Post(t.Context(), newMessage("a", "big", strings.Repeat("x", 80<<10))); !failure.IsBad(err) {
			t.Errorf("HTTP/2 %v: got %v", http2, err)
		}
	}
}

func TestAHeaderIsNeverTheWordNull(t *testing.T) {
	h, err := newHeaders(service.MockResources(), byName("Idempotency-Key", "${! @a }-${! @b }"), nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := h.of(newMessage("", "a", "1", "b", "null"), nil); err != nil || got.Get("Idempotency-Key") != "1-null" {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := h.of(newMessage("", "a", "1"), nil); err == nil {
		t.Errorf("with no b, got %v", got)
	}
}
