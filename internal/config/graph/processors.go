package graph

import (
	"slices"
	"strconv"
	"strings"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// What is known of processors. Each list takes in the one before it, and a
// processor that is in none may do anything.
var (
	// stateless ones give the same result for a message that comes twice.
	stateless = strings.Fields(`bloblang bounds_check compress debezium decompress grok jmespath jq json_schema log mapping
		metric mutation noop parse_log rate_limit sleep split unarchive`)
	// orderly ones don't reorder messages.
	orderly = slices.Concat(stateless, strings.Fields(`go_function branch cache catch command dedupe for_each http
		subprocess switch try workflow`))
	// separate ones never make one message of several.
	separate = slices.Concat(orderly, strings.Fields(`benchmark cached crash group_by group_by_value insert_part parallel
		processors resource retry select_parts sync_response while`))
)

// single ones make at most one message of each, or give each result its own position.
var single = strings.Fields(`bloblang bounds_check branch cache catch compress debezium decompress dedupe for_each go_function grok
	jmespath jq json_schema log mapping metric mutation noop parse_log rate_limit sleep split switch try`)

// processorsOf lists the processors at any depth.
func processorsOf(config configfile.Node) []configfile.Node {
	processors := config.Get("processor_resources").Items()
	for _, list := range []string{"processors", "try", "catch", "for_each"} {
		for _, parent := range config.Find(list) {
			processors = append(processors, parent.Get(list).Items()...)
		}
	}
	// With no kind it is a list of processors, which are among these.
	return slices.DeleteFunc(processors, func(p configfile.Node) bool { kind, _ := p.Component(); return kind == "" })
}

// processesOnlyWith reports whether all processors can be seen, and are of these kinds.
func processesOnlyWith(kinds []string, config configfile.Node) bool {
	return !slices.ContainsFunc(processorsOf(config), func(p configfile.Node) bool {
		kind, settings := p.Component()
		return !slices.Contains(kinds, kind) && (kind != "resource" || !config.Get("processor_resources").Labelled(settings.Text()).Exists())
	})
}

func firstStateful(config configfile.Node) string {
	kind, input := config.Get("input").Component()
	if kind == "resource" || len(input.Find("resource"))+len(input.Find("processors")) > 0 {
		return ""
	}
	for _, section := range []string{"input", "pipeline", "output"} {
		for i, p := range config.Get(section, "processors").Items() {
			if kind, _ := p.Component(); !slices.Contains(stateless, kind) {
				return section + ".processors." + strconv.Itoa(i)
			}
		}
	}
	return ""
}
