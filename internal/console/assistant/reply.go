package assistant

import (
	"regexp"
	"strings"
)

// withoutThoughts drops what some local models write before their answer.
func withoutThoughts(reply string) string {
	if _, answer, found := strings.Cut(reply, "</think>"); found && strings.HasPrefix(strings.TrimSpace(reply), "<think>") {
		return answer
	}
	return reply
}

var (
	fence     = regexp.MustCompile("^\\s*(`{3,})([^`]*)$")
	wholeFile = regexp.MustCompile(`(?m)^\s*package main\b`)
)

// split takes the last whole file out of a reply. Smaller pieces of code stay in the text.
func split(reply string) (text, code string) {
	reply = strings.TrimSpace(strings.ReplaceAll(withoutThoughts(reply), "\r\n", "\n")) + "\n"
	if strings.HasPrefix(reply, "package main") {
		return "", reply
	}
	text = reply
	opening, start, body, at := "", 0, 0, 0
	for line := range strings.Lines(reply) {
		switch found := fence.FindStringSubmatch(line); {
		case found == nil:
		case opening == "":
			opening, start, body = found[1], at, at+len(line)
		case len(found[1]) >= len(opening) && strings.TrimSpace(found[2]) == "":
			if opening = ""; wholeFile.MatchString(reply[body:at]) {
				text, code = reply[:start]+reply[at+len(line):], reply[body:at]
			}
		}
		at += len(line)
	}
	return strings.TrimSpace(text), code
}
