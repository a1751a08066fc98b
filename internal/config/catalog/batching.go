package catalog

import (
	"encoding/json"
	"slices"
)

var batchLimits = map[string]string{
	"count":     "A batch is flushed at this many messages.",
	"byte_size": "A batch is flushed at this many bytes.",
	"period":    "A batch is flushed after this long.",
}

// showBatchingDefaults gives the batching block of a Foz output, which is one with on_error, its real
// defaults. The block's own are zeros, which mean "unset", so fields.BatchingField adds them as its last example.
func showBatchingDefaults(fields []Field) {
	index := func(name string) int { return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name }) }
	if index("batching") < 0 || index("on_error") < 0 {
		return
	}
	block := fields[index("batching")]
	var defaults map[string]json.RawMessage
	_ = json.Unmarshal(block.Examples[len(block.Examples)-1], &defaults) // every example is an object
	for i := range block.Children {
		if child := &block.Children[i]; batchLimits[child.Name] != "" {
			child.Default, child.Description, child.Examples = defaults[child.Name], batchLimits[child.Name], nil
		}
	}
}
