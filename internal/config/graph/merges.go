package graph

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/configfile"
)

var (
	// readsOthers finds Bloblang that takes from other messages of the batch.
	readsOthers = regexp.MustCompile(`\.\s*from(_all)?\s*\(`)
	imports     = regexp.MustCompile(`(?m)^\s*(?:from|import)\s+"([^"]+)"`)
)

// merges reports whether anything in a config may make one message of several.
func merges(config configfile.Node) bool {
	return slices.ContainsFunc(processorsOf(config), func(p configfile.Node) bool { return mayMerge(p.Component()) }) ||
		slices.ContainsFunc(config.Find("sharded_join"), func(sequence configfile.Node) bool {
			return !slices.Contains([]string{"", "none"}, sequence.Get("sharded_join", "type").Text())
		})
}

// mayMerge judges one processor, less those that it holds.
func mayMerge(kind string, settings configfile.Node) bool {
	if !slices.Contains(separate, kind) || strings.EqualFold(settings.Get("batch_as_multipart").Text(), "true") {
		return true
	}
	var mappings []string
	switch kind {
	case "bloblang", "mapping", "mutation", "cache", "command", "http", "insert_part":
		mappings = settings.Texts()
	case "branch", "workflow":
		for _, field := range []string{"request_map", "result_map"} {
			for _, branch := range settings.Find(field) {
				mappings = append(mappings, branch.Get(field).Text())
			}
		}
	}
	return slices.ContainsFunc(mappings, func(mapping string) bool { return mappingMerges(mapping, ".", map[string]bool{}) })
}

// mappingMerges follows a mapping into the files that it imports. One that can't be read may do anything.
func mappingMerges(mapping, dir string, seen map[string]bool) bool {
	return readsOthers.MatchString(mapping) || slices.ContainsFunc(imports.FindAllStringSubmatch(mapping, -1), func(match []string) bool {
		path := match[1]
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if seen[path] {
			return false
		}
		seen[path] = true
		text, err := os.ReadFile(path)
		return err != nil || mappingMerges(string(text), filepath.Dir(path), seen)
	})
}

// MergesUnseen reports whether a processor that is being built may merge messages
// for an output that doesn't expect it: the config at the start didn't show it,
// or streams can come, change and feed each other.
func MergesUnseen(res *service.Resources, kind string, settings configfile.Node) bool {
	fixed, _ := res.GetGeneric(fixedKey{engine.Stream(res)})
	return (fixed != true || !ShapeOf(res).Merges) && mayMerge(kind, settings)
}
