package trial

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/foz-stream/foz/internal/model/message"
)

// Case writes the run as a test that expects what it gave. target is its target_processors.
func (r *Result) Case(name, target string) (string, error) {
	var inputs, outputs, letters strings.Builder
	if r.Start.Error != "" {
		return "", errors.New("the function did not start, so there is no result to save")
	}
	for i, o := range append([]Outcome{r.Start}, r.Samples...) {
		if o.Stopped {
			return "", fmt.Errorf("sample %d was stopped, so there is no result to save", i)
		} else if o.Omitted > 0 {
			return "", errors.New("the run gave more than the console keeps, so it can't be saved: use fewer samples")
		}
		if i > 0 {
			writeItem(&inputs, "  - - ", o.Input.asInput())
		}
		dash := "  - - "
		for _, m := range o.Outputs {
			writeItem(&outputs, dash, m.asConditions(o.Error))
			dash = "    - "
		}
		for _, m := range o.DeadLetters {
			writeItem(&letters, "  - ", m.asConditions(string(m.Headers[message.HeaderError])))
		}
	}
	list := func(items strings.Builder) string {
		if items.Len() == 0 {
			return " []\n"
		}
		return "\n" + items.String()
	}
	return fmt.Sprintf("name: %s\ntarget_processors: %s\ninput_batches:%soutput_batches:%sdead_letters:%s",
		scalar(name), scalar(target), list(inputs), list(outputs), list(letters)), nil
}

func writeItem(out *strings.Builder, dash string, fields []string) {
	out.WriteString(dash + strings.Join(fields, "\n"+strings.Repeat(" ", len(dash))) + "\n")
}

func (m Message) asInput() []string {
	fields := []string{"content: " + scalar(m.Value)}
	if m.Key != "" {
		fields = append(fields, "key: "+scalar(m.Key))
	}
	if metadata := m.metadata(); len(metadata) > 0 {
		fields = append(fields, "metadata: "+mapping(metadata))
	}
	return fields
}

// unsteady is the end of an error that an edit elsewhere would change.
var unsteady = regexp.MustCompile(`(?s)( \(at \S.*:\d+\)|\n|` + ellipsis + `$).*`)

func (m Message) asConditions(cause string) []string {
	headers := maps.Clone(m.Headers)
	delete(headers, message.HeaderError)
	fields := []string{"content_equals: " + scalar(m.Value), "key_equals: " + scalar(m.Key), "headers_equal: " + mapping(headers)}
	if cause != "" {
		fields = append(fields, "error_contains: "+scalar(unsteady.ReplaceAllString(cause, "")))
	}
	return fields
}

func mapping(values map[string]Text) string {
	if len(values) == 0 {
		return "{}"
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		key := scalar(name)
		if len(key) > 1000 { // YAML wants a long key marked
			key = "? " + key
		}
		pairs = append(pairs, key+": "+scalar(values[name]))
	}
	return "{ " + strings.Join(pairs, ", ") + " }"
}

// scalar writes any bytes on one line of YAML. The library's encoder would leave
// a ${NAME} as it is, which in a config is a variable.
func scalar[T ~string](value T) string {
	text := string(value)
	switch {
	case !utf8.ValidString(text):
		return "!!binary " + base64.StdEncoding.EncodeToString([]byte(text))
	case strings.Contains(text, "${") || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
		return strings.ReplaceAll(strconv.Quote(text), "${", `\x24{`) // Go's escapes are all YAML's too
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
