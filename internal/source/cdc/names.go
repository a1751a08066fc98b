package cdc

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Name is a table's name.
type Name struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

func (n Name) equalFold(other Name) bool {
	return strings.EqualFold(n.Schema, other.Schema) && strings.EqualFold(n.Table, other.Table)
}

// String is the name as the tables setting takes it.
func (n Name) String() string { return quoteIfNeeded(n.Schema) + "." + quoteIfNeeded(n.Table) }

func quoteIfNeeded(part string) string {
	if !strings.ContainsAny(part, `."[]`) {
		return part
	}
	return `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
}

const namePart = `("(?:[^"]|"")+"|\[(?:[^\]]|\]\])+\]|[^."\[\]]+)`

var nameSyntax = regexp.MustCompile(`^` + namePart + `\.` + namePart + `$`)

// ParseName reads schema.table, with either part in double quotes or brackets if need be.
func ParseName(setting, text string) (Name, error) {
	parts := nameSyntax.FindStringSubmatch(text)
	if parts == nil || strings.ContainsRune(text, 0) {
		return Name{}, fmt.Errorf("%s has %.300q, which is not of the form schema.table", setting, text)
	}
	return Name{unquote(parts[1]), unquote(parts[2])}, nil
}

func unquote(part string) string {
	if part[0] != '"' && part[0] != '[' {
		return part
	}
	closing := part[len(part)-1:]
	return strings.ReplaceAll(part[1:len(part)-1], closing+closing, closing)
}

// Match finds each wanted table among those that exist: by its exact name, or else ignoring case.
func Match[T any](wanted []Name, existing []T, nameOf func(T) Name) (found []T, missing []Name, err error) {
	for _, want := range wanted {
		var matches []T
		for _, t := range existing {
			if name := nameOf(t); name == want {
				matches = []T{t}
				break
			} else if name.equalFold(want) {
				matches = append(matches, t)
			}
		}
		switch {
		case len(matches) == 0:
			missing = append(missing, want)
		case len(matches) > 1:
			return nil, nil, fmt.Errorf("tables has %v, which could be %v or %v: write the name in its exact case", want, nameOf(matches[0]), nameOf(matches[1]))
		case !slices.ContainsFunc(found, func(t T) bool { return nameOf(t) == nameOf(matches[0]) }):
			found = append(found, matches[0])
		}
	}
	return found, missing, nil
}

// ParentsFirst orders tables so that each follows those that its foreign
// keys reference, as far as cycles allow. Otherwise it keeps their order.
func ParentsFirst[T comparable](tables []T, parentsOf func(T) []T) (ordered []T) {
	seen := map[T]bool{}
	var visit func(T)
	visit = func(child T) {
		if seen[child] {
			return
		}
		seen[child] = true
		for _, parent := range parentsOf(child) {
			visit(parent)
		}
		ordered = append(ordered, child)
	}
	for _, t := range tables {
		visit(t)
	}
	return ordered
}
