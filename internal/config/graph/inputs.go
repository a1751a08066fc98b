package graph

import (
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/config/configfile"
)

// sources are the inputs that hold no other, and pass on what they read as it comes.
var sources = strings.Fields(`csv file generate http_client http_server kafka_franz postgres_cdc redpanda socket socket_server
	sqlserver_cdc stdin subprocess websocket`)

// inputs is what can't be vouched for among a stream's inputs.
type inputs struct {
	// hidden is set when messages take a way that the config doesn't show, or several.
	hidden bool
	// unknown is set when one is of a kind that may do anything.
	unknown bool
}

func inputsOf(config configfile.Node) (found inputs) {
	seen := map[configfile.Node]bool{}
	for todo := []configfile.Node{config.Get("input")}; len(todo) > 0; todo = todo[1:] {
		if seen[todo[0]] {
			found.hidden = true
			continue
		}
		seen[todo[0]] = true
		switch kind, settings := todo[0].Component(); kind {
		case "broker", "sequence":
			todo = append(todo, settings.Get("inputs").Items()...)
		case "batched":
			todo = append(todo, settings.Get("child"))
		case "read_until":
			todo = append(todo, settings.Get("input"))
		case "resource":
			resource := config.Get("input_resources").Labelled(settings.Text())
			found.hidden = found.hidden || !resource.Exists() // it is in another file
			todo = append(todo, resource)
		case "dynamic", "inproc":
			found.hidden = true
		default:
			found.unknown = found.unknown || kind != "" && !slices.Contains(sources, kind)
		}
	}
	return found
}
