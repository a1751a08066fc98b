package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Templates are component templates. Benthos renders one only as it builds the
// component, which is too late for those that ask what the whole config is.
type Templates []template

type template struct {
	Name, Type, Mapping string
	Fields              []struct {
		Name, Type string
		Default    any
	}
}

// ReadTemplates reads files of one template each.
func ReadTemplates(paths []string) (Templates, error) {
	templates := make(Templates, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err = cmp.Or(err, yaml.Unmarshal(text, &templates[i])); err != nil {
			return nil, fmt.Errorf("template %s: %w", path, err)
		}
	}
	slices.Reverse(templates) // the last of a name counts
	return templates, nil
}

// Expand replaces a component of a type, such as "input", by what its template stands for, if it
// has one. All of the result is on the component's line, and it may itself use templates.
func (ts Templates) Expand(componentType string, component Node) (isTemplate bool, err error) {
	kind, _ := component.Component()
	i := slices.IndexFunc(ts, func(t template) bool { return t.Type == componentType && t.Name == kind })
	if i < 0 {
		return false, nil
	}
	return true, ts[i].replace(component)
}

func (t template) replace(use Node) error {
	rendered, err := t.render(use)
	if err != nil {
		return err
	}
	var content []*yaml.Node
	add := func(key string, value *yaml.Node) {
		content = append(content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key, Line: use.Line()}, value)
	}
	if label := cmp.Or(use.Get("label"), rendered.Get("label")); label.Exists() {
		add("label", label.node)
	}
	for key, value := range rendered.Fields() {
		if key != "label" && key != "processors" {
			add(key, value.node)
		}
	}
	// The template's own processors are those nearer to its input or output.
	first, then := rendered.Get("processors"), use.Get("processors")
	if t.Type == "output" {
		first, then = then, first
	}
	if first.Exists() || then.Exists() {
		list := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Line: use.Line()}
		for _, processor := range slices.Concat(first.Items(), then.Items()) {
			list.Content = append(list.Content, processor.node)
		}
		add("processors", list)
	}
	use.node.Content = content
	return nil
}

func (t template) render(use Node) (Node, error) {
	mapping, err := bloblang.Parse(t.Mapping)
	if err != nil {
		return Node{}, err
	}
	settings, values := cmp.Or(use.Get(t.Name), use.Get("plugin")), map[string]any{}
	for _, field := range t.Fields {
		values[field.Name] = field.Default
		if given := settings.Get(field.Name); given.Exists() {
			isText := strings.HasPrefix(field.Type, "string") || field.Type == "bloblang"
			if values[field.Name], err = given.value(isText); err != nil {
				return Node{}, err
			}
		}
	}
	m := service.NewMessage(nil)
	m.SetStructured(values)
	m.MetaSetMut("label", use.Get("label").Text())
	if m, err = m.BloblangQuery(mapping); m == nil {
		return Node{}, cmp.Or(err, errors.New("its mapping gives no config"))
	}
	text, _ := m.AsBytes() // never fails
	rendered, err := Parse(string(text))
	for todo := []*yaml.Node{rendered.node}; len(todo) > 0; todo = append(todo[1:], todo[0].Content...) {
		todo[0].Line, todo[0].Column = use.Line(), use.Column()
	}
	return rendered, err
}

// value decodes a field. One of text takes 1 for "1", in a list or a map too.
func (n Node) value(isText bool) (value any, err error) {
	switch {
	case !isText:
		err = n.node.Decode(&value)
	case n.IsList():
		list := []any{}
		for _, item := range n.Items() {
			list = append(list, item.Text())
		}
		value = list
	case n.node.Kind == yaml.MappingNode:
		fields := map[string]any{}
		for key, field := range n.Fields() {
			fields[key] = field.Text()
		}
		value = fields
	case n.IsNull():
		value = ""
	default:
		value = n.Text()
	}
	return value, err
}
