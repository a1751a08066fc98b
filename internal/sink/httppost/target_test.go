package httppost

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/delivery/failure"
)

func TestAMessagesTextStaysTextInTheURL(t *testing.T) {
	target, err := parseTarget(`http://u:p@127.0.0.1:1/a é/${! @id }/z?q=${!@q}&brace=${! {"k":"}"}.k }`)
	if err != nil {
		t.Fatal(err)
	}
	pieces := rapid.OneOf(rapid.SampledFrom([]string{".", "/", "?", "#", "&", "=", "%", "%2e", "+", " ", "\\", "@", "\r\n", "\xff", "null", "${!"}), rapid.String())
	rapid.Check(t, func(t *rapid.T) {
		id, q := strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, "id"), ""), strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, "q"), "")
		u, err := target.of(newMessage("", "id", id, "q", q))
		if id == "" || id == "." || id == ".." {
			if !failure.IsBad(err) {
				t.Fatalf("got %v, %v", u, err)
			}
			return
		} else if err != nil {
			t.Fatal(err)
		}
		path, rawQuery, _ := strings.Cut(u.RequestURI(), "?") // as it goes on the wire
		segments := strings.Split(path, "/")
		for i := range segments {
			segments[i], _ = url.PathUnescape(segments[i])
		}
		query, _ := url.ParseQuery(rawQuery)
		if u.Host != "127.0.0.1:1" || u.User != nil || !slices.Equal(segments, []string{"", "a é", id, "z"}) ||
			len(query) != 2 || !slices.Equal(query["q"], []string{q}) || query.Get("brace") != "}" {
			t.Fatalf("got %v", u)
		}
	})
}

func TestSomethingMissingMakesNoURL(t *testing.T) {
	target, err := parseTarget("http://127.0.0.1:1/${! this.id }")
	if err != nil {
		t.Fatal(err)
	}
	for _, value := range []string{`{}`, `{"id":null}`, ``, `not JSON`} {
		if u, err := target.of(newMessage(value)); !failure.IsBad(err) {
			t.Errorf("%q gives %v, %v", value, u, err)
		}
	}
	if u, err := target.of(newMessage(`{"id":9007199254740993}`)); err != nil || u.Path != "/9007199254740993" {
		t.Errorf("got %v, %v", u, err)
	}
}

func TestBadURLsAreRefusedUnquoted(t *testing.T) {
	for text, want := range map[string]string{
		"127.0.0.1/s3cret":                    "must start with",
		"ftp://127.0.0.1/s3cret":              "must start with",
		"http:///s3cret":                      "must start with",
		"http://u:s3cret/x@127.0.0.1":         "not a valid URL",
		"http://127.0.0.1/?key=s3cret%":       "not a valid URL",
		"http://127.0.0.1/s3cret%2${! @a }":   "not a valid URL",
		"http://127.0.0.1/?key=s3cret#1":      "%23",
		"${! @url }":                          "only its path and query",
		"http://127.0.0.1${! @path }?s3cret":  "only its path and query",
		"http://127.0.0.1/../${! @a }?s3cret": ". or ..",
		"http://127.0.0.1/${! @a /s3cret":     "interpolation 1",
	} {
		_, err := New(service.MockResources(), Config{URL: text})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v; want %q", text, err, want)
		}
	}
}

func TestSameOrigin(t *testing.T) {
	home, _ := url.Parse("https://api.test/a")
	for text, want := range map[string]bool{
		"https://API.test:443/b": true, "http://api.test/a": false, "http://api.test:443/a": false,
		"https://api.test:8443/a": false, "https://sub.api.test/a": false,
	} {
		if other, _ := url.Parse(text); sameOrigin(home, other) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}
