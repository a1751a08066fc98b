package change

import (
	"slices"
	"strings"
)

// Form is an event less its values: the same effect, and names in the same order. A target
// maps each form to its columns once, which keeps name matching off the hot path.
type Form struct {
	KeyNames, RowNames []string
	Types              *Types
	// With neither set, it is a delete.
	Upsert, Truncate bool
}

func (f *Form) fits(e *Event) bool {
	same := func(name string, f Field) bool { return name == f.Name }
	return f.Types == e.Types && f.Upsert == e.Op.IsUpsert() && f.Truncate == (e.Op == Truncate) &&
		slices.EqualFunc(f.KeyNames, e.Key, same) && slices.EqualFunc(f.RowNames, e.Row, same)
}

// Names lists the fields' names.
func Names(fields []Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

// maxForms bounds a table's Layouts; sparse updates have many.
const maxForms = 256

// Layouts keeps what was worked out for the forms of one table's events.
type Layouts[L any] struct {
	byNames map[string]*layout[L]
	recent  [4]*layout[L]
}

type layout[L any] struct {
	form Form
	made L
}

// Of gives the layout of the event's form, from build if it has none yet.
func (c *Layouts[L]) Of(e *Event, build func(Form) (L, error)) (L, error) {
	for _, l := range c.recent {
		if l != nil && l.form.fits(e) {
			return l.made, nil
		}
	}
	form := Form{KeyNames: Names(e.Key), RowNames: Names(e.Row), Types: e.Types, Upsert: e.Op.IsUpsert(), Truncate: e.Op == Truncate}
	id := strings.Join(form.KeyNames, "\x00") + "\x01" + strings.Join(form.RowNames, "\x00")
	l := c.byNames[id]
	if l == nil || !l.form.fits(e) {
		made, err := build(form)
		if err != nil {
			return made, err
		}
		if c.byNames == nil || len(c.byNames) >= maxForms {
			c.byNames = map[string]*layout[L]{}
		}
		l = &layout[L]{form, made}
		c.byNames[id] = l
	}
	copy(c.recent[1:], c.recent[:])
	c.recent[0] = l
	return l.made, nil
}
