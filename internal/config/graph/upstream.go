package graph

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
)

// Upstream gives a checksum of the processors before each component that can make dead letters, by its name, and of them all under "".
// It leaves out those that change no message. Functions' files are relative to the config's path.
func (g *Graph) Upstream(config string) map[string]uint32 {
	sums, sum := map[string]uint32{}, uint32(1)
	for _, c := range slices.Concat(g.Stream().Of(Processor), g.Stream().Of(Output)) {
		if c.Has(FailurePolicy) {
			sums[c.Name()] = sum
		}
		if c.Type != Processor || len(c.Children) == 0 && (c.Has(PassThrough) || c.Kind == "dedupe") {
			continue
		}
		var code []byte
		if file := c.Settings.Get("file").Text(); c.Kind == "go_function" && file != "" {
			if !filepath.IsAbs(file) {
				file = filepath.Join(filepath.Dir(config), file)
			}
			code, _ = os.ReadFile(file) // the function reports that it can't be read
		}
		sum = crc32.Update(sum, crc32.IEEETable, fmt.Appendf(code, "%q %q", c.Kind, c.Settings.Texts()))
	}
	sums[""] = sum
	return sums
}

// UpstreamOf is a component's part of [Graph.Upstream], and the checksum of all processors. They are 0 if they are not known.
func UpstreamOf(res *service.Resources) (before, all uint32) {
	found, _ := analysisOf(res)
	return found.upstream[strings.TrimPrefix(engine.Name(res), engine.Stream(res)+"/")], found.upstream[""]
}
