package trial

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/app/configtest"
	"github.com/foz-stream/foz/internal/config/configfile"
)

var anyText = rapid.OneOf(
	rapid.Map(rapid.String(), func(s string) Text { return Text(s) }),
	rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) Text { return Text(b) }),
	rapid.SampledFrom([]Text{"", "null", "<<", "1.10", " a ", "'", `\`, "${HOME}", "${{HOME}}", "$${A}", "a\r\n", "\uFEFF", "\u2028", "\uFDD0", "# a", Text(strings.Repeat("long ", 300))}),
)

func TestASavedCaseHasTheSameBytes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.Map(anyText, func(name Text) string { return strings.ToValidUTF8(string(name), "") })
		m := Message{Value: anyText.Draw(t, "value"), Key: anyText.Draw(t, "key"), Headers: rapid.MapOfN(names, anyText, 0, 3).Draw(t, "headers")}
		result := Result{Samples: []Outcome{{Input: m, Outputs: []Message{m, m}, DeadLetters: []Message{m}}}}
		item, err := result.Case("a name", "/a/pointer")
		if err != nil {
			t.Fatal(err)
		}
		text, err := configfile.AppendItem("", "tests", item)
		if err != nil || len(configfile.Variables(text)) > 0 || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatalf("%v in\n%s", err, item)
		}
		cases, err := configtest.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		in, out, letter := cases[0].InputBatches[0][0], cases[0].OutputBatches[0][1], cases[0].DeadLetters[0]
		if Text(in.Content) != m.Value || Text(in.Key) != m.Key || Text(*out.ContentEquals) != m.Value || Text(*letter.KeyEquals) != m.Key ||
			!maps.EqualFunc(in.Metadata, m.Headers, func(a any, b Text) bool { return a == string(b) }) ||
			!maps.EqualFunc(out.HeadersEqual, m.Headers, func(a string, b Text) bool { return a == string(b) }) {
			t.Fatalf("it reads back otherwise:\n%s", text)
		}
	})
}

func TestTextSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got Text
		want := anyText.Draw(t, "text")
		if data, err := json.Marshal(want); err != nil || json.Unmarshal(data, &got) != nil || got != want {
			t.Fatalf("%s gives %q, %v", data, got, err)
		}
	})
}
