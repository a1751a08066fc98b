package assistant

import (
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	const file = "package main\n\nvar a = `\n`\n"
	for reply, want := range map[string][2]string{
		"Looks right.":                                     {"Looks right.", ""},
		"Here:\n```go\n" + file + "```\nDone.":             {"Here:\nDone.", file},
		"Here:\r\n```Go\r\npackage main\r\n```":            {"Here:", "package main\n"},
		"```\n// A comment.\n" + file + "```":              {"", "// A comment.\n" + file},
		"````go\n" + file + "```\n````":                    {"", file + "```\n"},
		"Use\n```go\nx := 1\n```":                          {"Use\n```go\nx := 1\n```", ""},
		"```go\n" + file + "```\n```sh\nfoz test\n```":     {"```sh\nfoz test\n```", file},
		"<think>\n```go\n" + file + "```\n</think>\nFine.": {"Fine.", ""},
		"```go\n" + file:                                   {"```go\n" + strings.TrimSpace(file), ""},
		file:                                               {"", file},
	} {
		if text, code := split(reply); text != want[0] || code != want[1] {
			t.Errorf("%q gives %q and %q; want %q", reply, text, code, want)
		}
	}
}

func TestSplitTakesTheLastFileThatHasTheFunction(t *testing.T) {
	const old, fixed, example = "package main\nfunc process(a)\n", "package main\nfunc process(b)\n", "package main\nfunc main() { process() }\n"
	for _, files := range [][]string{{old, fixed}, {fixed, example}, {example, fixed}, {old, fixed, example}} {
		if _, code := split("```go\n" + strings.Join(files, "```\n```go\n") + "```"); code != fixed {
			t.Errorf("%q gives %q", files, code)
		}
	}
}

func FuzzSplitInventsNothing(f *testing.F) {
	f.Add("a\n```go\npackage main\n```\nb")
	f.Fuzz(func(t *testing.T, reply string) {
		text, code := split(reply)
		if len(text)+len(code) > len(reply)+1 || code != "" && !strings.Contains(code, "package main") {
			t.Errorf("%q gives %q and %q", reply, text, code)
		}
	})
}
