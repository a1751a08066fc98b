// Package redact removes secrets from the errors and log lines that Foz passes
// on. Those of Benthos's components, and of functions, quote whole URLs.
package redact

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

var (
	// A password may hold a slash or an @ that nobody escaped.
	userinfo = regexp.MustCompile(`://([^\s"/:]*:[^\s"]*|[^\s"/]*)@`)
	query    = regexp.MustCompile(`(://[^\s"?]*\?)[^\s"]*[^\s":]`)
	// Only net/url's error shows where a password with a space or a quote ends.
	// Its reason may quote a part of the password too.
	unparsed = regexp.MustCompile(`parse "[\w+.-]+://((?:[^"\\]|\\.)*)@(?:[^"\\]|\\.)*"(?:: invalid (?:port|URL escape|character) ("(?:[^"\\]|\\.)*"))?`)
	// truncated is that error for a password with a #, after which net/url quotes nothing.
	truncated = regexp.MustCompile(`parse "([\w+.-]+://)[^"/@:]*:[^"@]*": invalid port "[^"]*"`)
)

// Error returns the text of err, redacted as by [Text].
func Error(err error) string { return Text(err.Error()) }

// Text leaves out the user, password and query of each URL.
func Text(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	for _, match := range unparsed.FindAllStringSubmatch(text, -1) {
		if reason := match[2]; reason != "" {
			text = strings.ReplaceAll(text, match[0], strings.TrimSuffix(match[0], reason)+`"***"`)
		}
		unquoted, _ := strconv.Unquote(`"` + match[1] + `"`)
		text = strings.NewReplacer("://"+match[1]+"@", "://***@", "://"+unquoted+"@", "://***@").Replace(text)
	}
	text = truncated.ReplaceAllString(text, `parse "${1}***": invalid port "***"`)
	return query.ReplaceAllString(userinfo.ReplaceAllString(text, "://***@"), "${1}***")
}

// Printable escapes the characters in users' text that a terminal would act on.
func Printable(text string) string {
	var shown strings.Builder
	for _, c := range text {
		if unicode.IsGraphic(c) {
			shown.WriteRune(c)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return shown.String()
}
