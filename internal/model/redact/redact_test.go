package redact

import (
	"errors"
	"net/url"
	"strings"
	"testing"
)

func TestError(t *testing.T) {
	for text, want := range map[string]string{
		`http://u:pw@h:1/x?key=pw: Post "http://u:***@h:1/x?key=pw": refused`: `http://***@h:1/x?***: Post "http://***@h:1/x?***": refused`,
		`parse "postgres://u:p/w@?@h/d": bad port`:                            `parse "postgres://***@h/d": bad port`,
		`HTTPS://token@h`:                     `HTTPS://***@h`,
		`https://h/users/ana@example.com 404`: `https://h/users/ana@example.com 404`,
		`is ana@example.com known?`:           `is ana@example.com known?`,
	} {
		if got := Error(errors.New(text)); got != want {
			t.Errorf("%s gives %s; want %s", text, got, want)
		}
	}
}

// Benthos's HTTP components put the URL before net/url's complaint about it.
func FuzzAPasswordThatBreaksItsURLStaysHidden(f *testing.F) {
	for _, between := range []string{"", " ", `"`, "/", "#", "?", "%", `\`, "@", ":", "\t", "é"} {
		f.Add(between)
	}
	f.Fuzz(func(t *testing.T, between string) {
		if strings.Contains(between, "#") && between != "#" {
			return // the error then doesn't show where the password ends
		}
		address := "http://u:hunter" + between + "gatherer@h:1/x"
		text := address
		if _, err := url.Parse(address); err != nil {
			text += ": " + err.Error()
		} else if strings.ContainsAny(between, ` "`) {
			return // a part of the password is a valid path
		}
		if got := Text(text); strings.Contains(got, "hunter") || strings.Contains(got, "gatherer") {
			t.Errorf("%s gives %s", text, got)
		}
	})
}
