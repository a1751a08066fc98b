package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/foz-stream/foz/internal/config/catalog"
	"github.com/foz-stream/foz/internal/config/configfile"
)

const (
	// maxComponents bounds a tree, which aliases and references can multiply. Those beyond it have no kind, and so no traits.
	maxComponents = 100_000
	// maxDepth bounds templates that use each other.
	maxDepth = 100
)

// Build makes the graph of the stream in a file. References are looked up there first, and then
// in the other files. Benthos's specs say which fields hold components, so they must be registered.
func Build(file configfile.Node, others ...configfile.Node) *Graph {
	return new(builder).build(append([]configfile.Node{file}, others...))
}

// ExpandTemplates replaces each use of a template in a file by the config that it stands for.
func ExpandTemplates(file configfile.Node, templates configfile.Templates) error {
	b := builder{templates: templates}
	b.build([]configfile.Node{file})
	return b.err
}

type builder struct {
	files     []configfile.Node
	templates configfile.Templates
	specs     map[kindKey]catalog.Field
	all       Components
	err       error
}

func (b *builder) build(files []configfile.Node) *Graph {
	b.files, b.specs = files, map[kindKey]catalog.Field{}
	g := &Graph{File: files[0]}
	for i, file := range files {
		if slices.Index(files, file) < i {
			continue
		}
		section := func(t Type, kind string, path ...string) Components {
			return b.field(Component{File: file, Path: path}, file.Get(path...), catalog.Field{Type: string(t), Kind: kind})
		}
		one := func(t Type) *Component { return cmp.Or(section(t, "scalar", string(t))...) }
		input, buffer, pipeline, output := one(Input), one(Buffer), section(Processor, "array", "pipeline", "processors"), one(Output)
		if i == 0 {
			g.Input, g.Pipeline, g.Output = input, pipeline, output
			if buffer != nil && buffer.Kind != "none" && buffer.Kind != "" {
				g.Buffer = buffer
			}
		}
		for _, t := range []Type{Cache, Output, Processor, Input} {
			g.Resources = append(g.Resources, section(t, "array", string(t)+"_resources")...)
		}
	}
	g.All = b.all
	return g
}

// field adds the components in the value of a field, as its spec describes it. at says where the value is.
func (b *builder) field(at Component, value configfile.Node, spec catalog.Field) (found Components) {
	below := func(step string, value configfile.Node, spec catalog.Field) {
		next := at
		next.Path = append(slices.Clip(at.Path), step)
		found = append(found, b.field(next, value, spec)...)
	}
	item := spec
	item.Kind = "scalar"
	switch {
	case !value.Exists() || value.IsNull():
	case spec.Kind == "array" || spec.Kind == "2darray":
		if spec.Kind == "2darray" {
			item.Kind = "array"
		}
		for i, value := range value.Items() {
			below(strconv.Itoa(i), value, item)
		}
	case spec.Kind == "map":
		for key, value := range value.Fields() {
			below(key, value, item)
		}
	case slices.Contains([]Type{Input, Buffer, Processor, Output, Cache}, Type(spec.Type)):
		at.Type, at.Node = Type(spec.Type), value
		return Components{b.add(at)}
	default:
		at.Entry = value
		for _, child := range spec.Children {
			below(child.Name, value.Get(child.Name), child)
		}
	}
	return found
}

// add completes a component whose type, node and place are set.
func (b *builder) add(at Component) *Component {
	c := &at
	b.all = append(b.all, c)
	if len(b.all) > maxComponents || c.isWithin(c.Node) || !b.expand(c) {
		return c
	}
	c.Label = c.Node.Get("label").Text()
	if c.Kind, c.Settings = c.Node.Component(); c.Kind == "" && c.Type == Processor && c.Node.Get("processors").Exists() {
		c.Kind, c.Settings = "processors", c.Node.Get("processors")
	}
	c.Traits = traitsOf(c.Type, c.Kind, c.Settings)

	inside := Component{Parent: c, File: c.File, Path: append(slices.Clip(c.Path), c.Kind)}
	c.Children = b.field(inside, c.Settings, b.spec(c))
	for _, label := range references(c) {
		if resource := b.resolve(inside, c.Type, label); resource != nil {
			c.Children = append(c.Children, resource)
		} else {
			c.Traits &= NeverMerges | Wrapper // a merger that the config hides is caught when it is built: see MergesUnseen
		}
	}
	if c.Type == Input || c.Type == Output {
		own := catalog.Field{Children: []catalog.Field{{Name: "processors", Type: string(Processor), Kind: "array"}}}
		c.Children = append(c.Children, b.field(Component{Parent: c, File: c.File, Path: c.Path}, c.Node, own)...)
	}
	if label := c.Settings.Get("dlq").Text(); label != "" && c.Has(FailurePolicy) {
		c.DeadLetters = b.resolve(inside, Output, label)
	}
	return c
}

// isWithin reports whether an ancestor of c is this node, as happens when resources or aliases form a cycle.
func (c *Component) isWithin(node configfile.Node) bool {
	return c.Parent != nil && (c.Parent.Node == node || c.Parent.isWithin(node))
}

// expand replaces a component by what its template stands for, if it has one, and reports whether that went well.
func (b *builder) expand(c *Component) bool {
	depth := 0
	for above := c.Parent; above != nil; above = above.Parent {
		depth++
	}
	for ; b.err == nil; depth++ {
		kind, _ := c.Node.Component()
		expanded, err := b.templates.Expand(string(c.Type), c.Node)
		if !expanded {
			return true
		}
		if err == nil && depth > maxDepth {
			err = errors.New("it uses itself")
		}
		if err != nil {
			b.err = fmt.Errorf("template %s at %s: %w", kind, strings.Join(c.Path, "."), err)
		}
	}
	return false
}

func (b *builder) spec(c *Component) catalog.Field {
	key := kindKey{c.Type, c.Kind}
	if _, known := b.specs[key]; !known {
		b.specs[key] = catalog.Settings(string(c.Type), c.Kind)
	}
	return b.specs[key]
}

// references lists the labels of the resources that a component passes its messages through.
func references(c *Component) []string {
	switch c.Kind {
	case "resource":
		return []string{c.Settings.Text()}
	case "workflow":
		labels := append(c.Settings.Get("branch_resources").Texts(), c.Settings.Get("order").Texts()...)
		return slices.DeleteFunc(labels, func(label string) bool { return c.Settings.Get("branches", label).Exists() })
	}
	return nil
}

// resolve adds a use of a resource. It gives nil if no file has it, or if it refers to itself.
func (b *builder) resolve(at Component, t Type, label string) *Component {
	for _, file := range b.files {
		if node := file.Get(string(t) + "_resources").Labelled(label); node.Exists() {
			if at.Type, at.Node, at.File = t, node, file; !at.isWithin(node) {
				return b.add(at)
			}
			break
		}
	}
	return nil
}
