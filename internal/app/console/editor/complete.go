package editor

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/foz-stream/foz/internal/function/exports"
)

// Completions are all that may replace the text from an offset to the cursor. The editor narrows them down.
type Completions struct {
	From  int    `json:"from"`
	Items []Item `json:"items"`
}

// Item is one thing that may come next.
type Item struct {
	Label string `json:"label"`
	// Kind is variable, constant, type, function, method, field, key, package or keyword.
	Kind string `json:"kind"`
	// Detail is a signature, a type or an import path.
	Detail string `json:"detail"`
	// Rank puts what is declared nearer first, among labels that match equally well.
	Rank int `json:"rank"`
	// Import adds the import that it needs. It ends before the completed word.
	Import *Edit `json:"import,omitempty"`
}

// The ranks.
const (
	rankObscure = iota - 2
	rankNotImported
	rankBuiltIn
	rankDeclared
	rankLocal
	rankKey
)

var keywords = strings.Fields(`break case chan const continue default defer else fallthrough for func go goto if import
	interface map package range return select struct switch type var`)

// Complete lists what may be typed at an offset.
func (d Draft) Complete(offset int) (Completions, error) {
	at := byteOffset(d.Code, offset)
	imports := importsOf(d.Code)
	if kind, from := literalAround(d.Code, at); kind == token.STRING && imports.within(from) {
		return Completions{From: units(d.Code[:from+1]), Items: importPaths()}, nil
	} else if kind != token.ILLEGAL {
		return Completions{From: offset, Items: []Item{}}, nil
	}
	from, to := wordAround(d.Code, at)
	c, err := d.cursorAt(from, to, placeholder)
	if err != nil {
		return Completions{}, err
	}
	completer := completer{cursor: c, imports: imports, items: []Item{}}
	if from > imports.end {
		completer.complete(strings.HasSuffix(d.Code[:from], "."))
	}
	return Completions{From: units(d.Code[:from]), Items: completer.items}, nil
}

func importPaths() (items []Item) {
	for _, path := range exports.Paths() {
		items = append(items, Item{Label: path, Kind: "package"})
	}
	return items
}

type completer struct {
	cursor
	imports imports
	items   []Item
}

func (c *completer) complete(afterDot bool) {
	word, _ := c.around(0).(*ast.Ident)
	if selector, ok := c.around(1).(*ast.SelectorExpr); ok && selector.Sel == word {
		c.addSelected(selector.X)
		return
	}
	if _, declares := c.Info.Defs[word]; afterDot || declares && c.Info.Uses[word] == nil && !c.mayBeEmbedded() {
		return
	}
	if !c.addKeys(word) {
		c.addScopes()
	}
}

func (c *completer) mayBeEmbedded() bool {
	field, ok := c.around(1).(*ast.Field)
	return ok && len(field.Names) == 0
}

func (c *completer) add(object types.Object, rank int, needs *Edit) {
	if object.Name() == "_" || !object.Exported() && object.Pkg() != nil && object.Pkg() != c.Package {
		return
	}
	home := object.Pkg()
	if name, ok := object.(*types.PkgName); ok {
		home = name.Imported()
	}
	if home != nil && slices.Contains(c.assumed, home.Path()) {
		needs = c.imports.add(home.Path())
	}
	item := Item{Label: object.Name(), Rank: rank, Import: needs}
	if object.Type() != nil && object.Type() != types.Typ[types.Invalid] {
		item.Detail = types.TypeString(object.Type(), c.qualify)
	}
	switch object := object.(type) {
	case *types.PkgName:
		item.Kind, item.Detail = "package", strconv.Quote(object.Imported().Path())
	case *types.Func:
		item.Kind, item.Detail = "function", strings.TrimPrefix(item.Detail, "func")
		if object.Signature().Recv() != nil {
			item.Kind = "method"
		}
	case *types.Builtin:
		item.Kind, item.Detail = "function", builtIns[object.Name()]
	case *types.TypeName:
		item.Kind, item.Detail = "type", c.describeType(object)
	case *types.Var:
		if item.Kind = "variable"; object.IsField() {
			item.Kind = "field"
		}
	default:
		item.Kind = "constant"
	}
	c.items = append(c.items, item)
}

// describeType writes out the function's own types, and gives only the kind of others, which are long.
func (c *completer) describeType(name *types.TypeName) string {
	text := types.TypeString(name.Type().Underlying(), c.qualify)
	if name.Pkg() != c.Package {
		text, _, _ = strings.Cut(text, "{")
	}
	if text == name.Name() {
		return ""
	}
	return text
}

// addSelected adds what may follow x and a dot.
func (c *completer) addSelected(x ast.Expr) {
	id, _ := x.(*ast.Ident)
	if name, ok := c.Info.Uses[id].(*types.PkgName); ok {
		c.addMembers(name.Imported(), nil)
	} else if id != nil && c.lookup(id.Name) == nil {
		for _, pkg := range c.Known.Named(id.Name) {
			c.addMembers(pkg, c.imports.add(pkg.Path()))
		}
	} else if t := c.Info.TypeOf(x); t != nil {
		for _, field := range fieldsOf(t, map[types.Type]bool{}) {
			if found, _, _ := types.LookupFieldOrMethod(t, true, c.Package, field.Name()); found == field { // not shadowed, nor ambiguous
				c.add(field, rankLocal, nil)
			}
		}
		for _, method := range typeutil.IntuitiveMethodSet(t, nil) {
			c.add(method.Obj(), rankDeclared, nil)
		}
	}
}

func (c *completer) addMembers(pkg *types.Package, needs *Edit) {
	for _, name := range pkg.Scope().Names() {
		c.add(pkg.Scope().Lookup(name), rankOf(pkg.Path()), needs)
	}
}

// structOf looks through a name and a pointer. It gives no fields for another type.
func structOf(t types.Type) *types.Struct {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		return s
	}
	return new(types.Struct)
}

// fieldsOf takes in the fields of embedded structs.
func fieldsOf(t types.Type, seen map[types.Type]bool) (fields []*types.Var) {
	s := structOf(t)
	if seen[s] {
		return nil
	}
	seen[s] = true
	for field := range s.Fields() {
		if fields = append(fields, field); field.Embedded() {
			fields = append(fields, fieldsOf(field.Type(), seen)...)
		}
	}
	return fields
}

// addKeys adds the fields that a struct's literal lacks, and reports whether nothing else may come.
func (c *completer) addKeys(word *ast.Ident) (only bool) {
	literal, _ := c.around(1).(*ast.CompositeLit)
	kind := "key"
	if pair, ok := c.around(1).(*ast.KeyValueExpr); ok && pair.Key == word {
		literal, _ = c.around(2).(*ast.CompositeLit)
		kind = "field" // it has its colon
	}
	if literal == nil || literal.Type == word || c.Info.TypeOf(literal) == nil {
		return false
	}
	var given []string
	for _, element := range literal.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			given = append(given, types.ExprString(pair.Key))
		}
	}
	s := structOf(c.Info.TypeOf(literal))
	for field := range s.Fields() {
		if !slices.Contains(given, field.Name()) {
			c.add(field, rankKey, nil)
		}
	}
	for i := range c.items {
		c.items[i].Kind = kind
	}
	return s.NumFields() > 0 && len(given) > 0
}

func (c *completer) scope() *types.Scope {
	if scope := c.Package.Scope().Innermost(c.pos); scope != nil {
		return scope
	}
	return c.Package.Scope()
}

func (c *completer) lookup(name string) types.Object {
	_, object := c.scope().LookupParent(name, c.pos)
	return object
}

func (c *completer) addScopes() {
	for scope := c.scope(); scope != nil; scope = scope.Parent() {
		rank := rankLocal
		if scope == types.Universe {
			rank = rankBuiltIn
		} else if scope == c.Package.Scope() || scope.Parent() == c.Package.Scope() {
			rank = rankDeclared
		}
		for _, name := range scope.Names() {
			// lookup skips what is shadowed, or declared further down.
			if object := scope.Lookup(name); c.lookup(name) == object && name != "main" && name != placeholder {
				c.add(object, rank, nil)
			}
		}
	}
	for _, keyword := range keywords {
		c.items = append(c.items, Item{Label: keyword, Kind: "keyword", Rank: rankDeclared})
	}
	for _, path := range exports.Paths() {
		if name := exports.Name(path); c.lookup(name) == nil {
			c.items = append(c.items, Item{Label: name, Kind: "package", Detail: strconv.Quote(path), Rank: rankOf(path), Import: c.imports.add(path)})
		}
	}
}

// usual are the packages that functions use most, and that win over others of their name.
var usual = strings.Fields(`bytes context crypto/sha256 encoding/base64 encoding/hex encoding/json errors fmt maps math math/big math/rand/v2
	net/http net/url os regexp slices sort strconv strings text/template time unicode go.uber.org/zap github.com/tidwall/gjson github.com/tidwall/sjson`)

func rankOf(path string) int {
	if slices.Contains(usual, path) {
		return rankNotImported
	}
	return rankObscure
}
