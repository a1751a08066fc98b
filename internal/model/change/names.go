package change

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Naming is how a target writes the names that it is given.
type Naming struct {
	// Fold puts a new name in the target's usual case.
	Fold func(string) string
	// MaxBytes is where the target truncates a name.
	MaxBytes int
}

// Named is a schema, table or column that exists.
type Named struct {
	Name string
	// Full is the name that it was made for, if that had to be truncated.
	Full string
}

// New is what to call something that doesn't exist yet.
func (n Naming) New(name string) (Named, error) {
	if name == "" || strings.ContainsRune(name, 0) || !utf8.ValidString(name) {
		return Named{}, fmt.Errorf("%.70q can't be a name", name)
	}
	folded := n.Fold(name)
	if short := n.cut(folded); short != folded {
		return Named{Name: short, Full: folded}, nil
	}
	return Named{Name: folded}, nil
}

// Resolve is Match, and also gives the name that was found, or else the one to create.
func (n Naming) Resolve(name string, existing []Named) (found Named, i int, err error) {
	if i, err = n.Match(name, existing); i >= 0 {
		found = existing[i]
	} else if err == nil {
		found, err = n.New(name)
	}
	return found, i, err
}

func (n Naming) cut(name string) string {
	if len(name) <= n.MaxBytes {
		return name
	}
	end := n.MaxBytes
	for end > 0 && !utf8.RuneStart(name[end]) {
		end--
	}
	return name[:end]
}

// Match finds name among those that exist: exactly, or else ignoring case. It
// returns -1 if there is none.
func (n Naming) Match(name string, existing []Named) (int, error) {
	if !utf8.ValidString(name) { // truncating or folding it could give another's name
		return -1, fmt.Errorf("%.70q is not UTF-8", name)
	}
	short, folded := n.cut(name), n.cut(n.Fold(name))
	found, ambiguous := -1, false
	for i, e := range existing {
		if e.Name == short {
			found, ambiguous = i, false
			break
		}
		if n.Fold(e.Name) == folded {
			found, ambiguous = i, found >= 0
		}
	}
	switch {
	case found < 0:
		return -1, nil
	case ambiguous:
		return -1, fmt.Errorf("%.200q matches several names that differ only by case", name)
	case existing[found].Full != "" && existing[found].Full != n.Fold(name):
		return -1, fmt.Errorf("%.200q and %.200q collide when truncated to %d bytes", name, existing[found].Full, n.MaxBytes)
	}
	return found, nil
}

// InTopic is a name as Debezium puts it in a topic's, which can't have every character.
func InTopic(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '.' {
			return r
		}
		return '_'
	}, name)
}
