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
	process   = regexp.MustCompile(`(?m)^\s*func\s+process\b`)
)

// split takes the last whole file out of a reply, but one with the function before one
// without, which is an example of its use. Other code stays in the text.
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
			block := reply[body:at]
			if opening = ""; wholeFile.MatchString(block) && (process.MatchString(block) || !process.MatchString(code)) {
				text, code = reply[:start]+reply[at+len(line):], block
			}
		}
		at += len(line)
	}
	return strings.TrimSpace(text), code
}
