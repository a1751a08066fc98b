package dlq

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/app/offline"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// rowID is a row of a table, or a key of another output.
type rowID struct {
	out  *offline.Output
	view *tables.View
	key  string
}

// history is the events of a row, from its first letter on, less those that later ones have made pointless.
type history struct {
	rowID
	events []event
	// counted is set for the rows of a table with no key, which have no order among them.
	counted bool
	// changed is set when an event is added, and sent once an output that has no rows has got the letters.
	changed, sent bool
}

type event struct {
	message *service.Message
	// letters are those that it is the replay of. It has none if the pipeline has written it, or is going to.
	letters []*Letter
	op      change.Op
	// columns are those that an upsert sets, or nil if that is not known.
	columns []string
	// whole is set if those are all that the table has.
	whole bool
}

// covers reports whether an earlier event of a row has no effect once e has followed it.
func (e *event) covers(earlier *event, softDeletes bool) bool {
	switch {
	case e.op == change.Truncate, e.op == change.Delete && (!softDeletes || earlier.op == change.Delete):
		return true
	case e.op.IsUpsert() && earlier.op == change.Delete:
		return e.whole
	case !e.op.IsUpsert() || !earlier.op.IsUpsert() || e.columns == nil || earlier.columns == nil:
		return false
	}
	return !slices.ContainsFunc(earlier.columns, func(name string) bool { return !slices.Contains(e.columns, name) })
}

func isLetter(e event) bool { return len(e.letters) > 0 }

// follow adds a change that is no letter's.
func (h *history) follow(e event) {
	switch {
	case h.view == nil && h.sent: // the pipeline may have sent it before the letter
		h.events, h.changed = append(h.events, e), true
	case h.view == nil:
		h.warn("a later record has the same key")
	case h.counted && e.op == change.Delete:
		h.warn("an equal row has been deleted since")
	case h.counted && e.op != change.Truncate, len(h.events) == 0:
	default:
		h.events = slices.DeleteFunc(h.events, func(earlier event) bool {
			covered := e.covers(&earlier, h.view.SoftDeletes)
			for _, l := range earlier.letters {
				l.covered = l.covered || covered
			}
			return covered
		})
		if h.view.Referenced && !h.view.SoftDeletes && e.op.IsUpsert() && slices.ContainsFunc(h.events, func(e event) bool { return e.op == change.Delete }) {
			h.warn("its row has been written again, and a delete may reach other tables")
		}
		if h.changed = true; slices.ContainsFunc(h.events, isLetter) {
			h.events = append(h.events, e)
		} else {
			h.events = nil
		}
	}
}

func (h *history) warn(hazard string) {
	for _, e := range h.events {
		for _, l := range e.letters {
			l.warn(hazard)
			h.changed = true
		}
	}
}

// due gives the events to write: those from the first letter that is still open, less any that a later letter covers.
func (h *history) due() (events []event) {
	for _, e := range h.events {
		if isLetter(e) && !slices.ContainsFunc(e.letters, (*Letter).isOpen) || !isLetter(e) && len(events) == 0 && !h.sent {
			continue
		}
		if h.view != nil && !h.counted {
			events = slices.DeleteFunc(events, func(earlier event) bool { return e.covers(&earlier, h.view.SoftDeletes) })
		}
		events = append(events, e)
	}
	return events
}

// unwritten lists the histories that still have an event of the letter.
func (l *Letter) unwritten() []*history {
	return slices.DeleteFunc(slices.Clone(l.rows), func(h *history) bool {
		return !slices.ContainsFunc(h.events, func(e event) bool { return slices.Contains(e.letters, l) })
	})
}
