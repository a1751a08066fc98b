package configfile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// FromParsed gives sections of the config that Benthos runs, with --set applied.
func FromParsed(conf *service.ParsedConfig, sections ...string) (Node, error) {
	values := map[string]any{}
	for _, section := range sections {
		if value, err := conf.FieldAny(section); err == nil {
			values[section] = value
		}
	}
	return From(values)
}

// From makes a tree of its own of parsed values, among which Benthos leaves
// components as YAML nodes. Encoding those would part aliases from their anchors.
func From(value any) (Node, error) {
	var err error
	copies := map[*yaml.Node]*yaml.Node{}
	var nodeOf func(any) *yaml.Node
	nodeOf = func(value any) *yaml.Node {
		n := new(yaml.Node)
		switch value := value.(type) {
		case *yaml.Node:
			if known := copies[value]; known != nil || value == nil {
				return known
			}
			*n, copies[value] = *value, n
			n.Alias, n.Content = nodeOf(value.Alias), nil
			for _, child := range value.Content {
				n.Content = append(n.Content, nodeOf(child))
			}
		case map[string]any:
			n.Kind = yaml.MappingNode
			for _, key := range slices.Sorted(maps.Keys(value)) {
				n.Content = append(n.Content, nodeOf(key), nodeOf(value[key]))
			}
		case []any:
			n.Kind = yaml.SequenceNode
			for _, item := range value {
				n.Content = append(n.Content, nodeOf(item))
			}
		default:
			err = cmp.Or(err, n.Encode(value))
		}
		return n
	}
	root := nodeOf(value)
	return Wrap(root), err
}
