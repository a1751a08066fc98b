package tables

import (
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/model/change"
)

// Signature is an event without its values: its effect, and its names in their order.
type Signature struct {
	KeyNames, RowNames []string
	Types              *change.Types
	// With neither set, it is a delete.
	Upsert, Truncate bool
	// Counted is set for an insert or a delete that is [change.Event.Logged].
	Counted bool
}

func signatureOf(e *change.Event) Signature {
	return Signature{KeyNames: namesOf(e.Key), RowNames: namesOf(e.Row), Types: e.Types, Upsert: e.Op.IsUpsert(), Truncate: e.Op == change.Truncate, Counted: counted(e)}
}

func (s *Signature) matches(e *change.Event) bool {
	same := func(name string, f change.Field) bool { return name == f.Name }
	return s.Types == e.Types && s.Upsert == e.Op.IsUpsert() && s.Truncate == (e.Op == change.Truncate) && s.Counted == counted(e) &&
		slices.EqualFunc(s.KeyNames, e.Key, same) && slices.EqualFunc(s.RowNames, e.Row, same)
}

func counted(e *change.Event) bool { return e.Logged && e.Op != change.Update }

func namesOf(fields []change.Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

// maxLayouts bounds a layoutCache. Partial updates have many signatures.
const maxLayouts = 256

// layoutCache has the layouts of one table, by signature.
type layoutCache[R any] struct {
	byNames map[string]*cachedLayout[R]
	recent  [4]*cachedLayout[R]
}

type cachedLayout[R any] struct {
	*Layout
	encoder Encoder[R]
}

func (t *cachedTable[R]) layoutOf(e *change.Event, r *rules) (*cachedLayout[R], error) {
	c := &t.layouts
	for _, l := range c.recent {
		if l != nil && l.matches(e) {
			return l, nil
		}
	}
	s := signatureOf(e)
	id := strings.Join(s.KeyNames, "\x00") + "\x01" + strings.Join(s.RowNames, "\x00")
	if !s.Upsert { // a delete with no key has the names of an insert
		id += "\x01"
	}
	l := c.byNames[id]
	if l == nil || !l.matches(e) {
		layout, err := r.newLayout(t.Table, s)
		if err != nil {
			return nil, err
		}
		l = &cachedLayout[R]{Layout: layout}
		if l.encoder, err = t.target.NewEncoder(layout); err != nil {
			return nil, err
		}
		if c.byNames == nil || len(c.byNames) >= maxLayouts {
			c.byNames = map[string]*cachedLayout[R]{}
		}
		c.byNames[id] = l
	}
	copy(c.recent[1:], c.recent[:])
	c.recent[0] = l
	return l, nil
}
