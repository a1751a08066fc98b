package catalog

import (
	"encoding/json"
	"regexp"
)

// statedDefaults is how fields.BatchingField gives its defaults. The block's own are
// zeros, which can't be changed, and its text says that a zero turns a limit off.
var statedDefaults = regexp.MustCompile("`count: (\\d+)`, `byte_size: (\\d+)`, `period: (\\S+)`")

// mendBatching gives a batching block of Foz's its real defaults.
func mendBatching(f *Field) {
	stated := statedDefaults.FindStringSubmatch(f.Description)
	if stated == nil {
		return
	}
	for i := range f.Children {
		switch child := &f.Children[i]; child.Name {
		case "count":
			child.Default, child.Description = json.RawMessage(stated[1]), "A batch closes at this many messages."
		case "byte_size":
			child.Default, child.Description = json.RawMessage(stated[2]), "A batch closes at this many bytes."
		case "period":
			child.Default, child.Description, child.Examples = json.RawMessage(`"`+stated[3]+`"`), "A batch closes after this long.", nil
		}
	}
}
