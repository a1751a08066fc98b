package dlq

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/app/offline"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/model/redact"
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
}

// covers reports whether an earlier event of a row has no effect once e has followed it.
func (e *event) covers(earlier *event, softDeletes bool) bool {
	switch {
	case e.op == change.Truncate, e.op == change.Delete && (!softDeletes || earlier.op == change.Delete):
		return true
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
			l.hazard, h.changed = cmp.Or(l.hazard, hazard), true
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

// step says what a message of a batch is.
type step struct {
	// letters are those that it stands for. With none, it is a later change.
	letters []*Letter
	// earlier are the letters with the same key, if it is a later change. It is one only for the rows in among, less those in except.
	earlier []*Letter
	among   map[*history]bool
	except  []*history
}

func (s step) follows(h *history) bool { return s.among[h] && !slices.Contains(s.except, h) }

// absorb takes messages from a stage to the outputs, and adds their events to the histories, which it
// returns if they are letters'. The [message.Origin.Serial] of each indexes its step.
func (r *replay) absorb(ctx context.Context, stage string, batch service.MessageBatch, steps []step) (touched []*history, err error) {
	result, err := r.Process(ctx, stage, batch)
	if err != nil {
		return nil, err
	}
	fails := func(m *service.Message, cause string) {
		s := steps[message.OriginOf(m).Serial]
		for _, l := range s.letters {
			l.end(Failed, cause)
		}
		for _, l := range s.earlier {
			l.hazard = cmp.Or(l.hazard, "the processors fail on a later record with the same key")
		}
	}
	for _, dead := range result.Dead {
		fails(dead, cmp.Or(message.Meta(dead, message.HeaderError), "a function sends it to the dead letters again"))
	}
	for _, out := range r.Outputs {
		msgs := result.Sent[out]
		bound := make([]tables.Bound, len(msgs))
		if out.Tables != nil {
			if bound, err = out.Tables.Bind(ctx, msgs); err != nil {
				return nil, fmt.Errorf("%s: %w", out.Name(), err)
			}
		}
		for i, m := range msgs {
			s, b := steps[message.OriginOf(m).Serial], &bound[i]
			letters := slices.DeleteFunc(slices.Clone(s.letters), func(l *Letter) bool { return !r.isFor(l, out, m) })
			switch {
			case len(letters) == 0 && len(s.letters) > 0:
			case m.GetError() != nil && !out.Settings.Get("accept_errored").Is("true"):
				fails(m, redact.Error(m.GetError()))
			case out.Tables != nil && b.View == nil && b.Refusal != nil:
				fails(m, redact.Error(b.Refusal))
			case out.Tables != nil && b.View == nil:
			case len(letters) > 0:
				touched = append(touched, r.addLetter(out, m, b, letters))
			case b.Refusal == nil:
				r.addChange(out, m, b, s)
			}
		}
	}
	return touched, nil
}

func eventOf(m *service.Message, b *tables.Bound) event {
	e := event{message: m, op: b.Op}
	if b.Refusal == nil && b.Cells != nil {
		e.columns = slices.Clone(b.Lacks)
		for _, i := range b.Columns {
			e.columns = append(e.columns, b.View.Columns[i].Name)
		}
	}
	return e
}

func rowOf(out *offline.Output, m *service.Message, b *tables.Bound) rowID {
	if b.Cells == nil {
		return rowID{out, b.View, fmt.Sprintf("%q %q %q", message.Meta(m, "schema"), message.Meta(m, "table"), cmp.Or(message.Key(m), string(message.OriginOf(m).Key)))}
	}
	cells := b.Cells
	if b.Keys > 0 {
		cells = cells[:b.Keys]
	}
	for n, cell := range cells {
		if tidy := b.View.Tidy[b.Columns[n]]; tidy != nil && cell != nil {
			cells[n] = tidy(cell)
		}
	}
	return rowID{out, b.View, fmt.Sprintf("%q", cells)}
}

func (r *replay) addLetter(out *offline.Output, m *service.Message, b *tables.Bound, letters []*Letter) *history {
	id, e := rowOf(out, m, b), eventOf(m, b)
	h := r.byRow[id]
	if h == nil {
		h = &history{rowID: id, counted: b.View != nil && b.Keys == 0 && (b.Cells != nil || message.Key(m) == "")}
		if r.histories = append(r.histories, h); b.View != nil || message.Key(m) != "" || message.OriginOf(m).Key != nil {
			r.byRow[id] = h
		}
	}
	e.letters, h.changed = letters, true
	h.events = append(h.events, e)
	for _, l := range letters {
		l.rows = append(l.rows, h)
		if stopped := r.records[out].Stopped[l.ref.Table]; stopped != "" { // only foz resync may confirm a rename
			l.end(Refused, "table "+stopped)
		} else if message.IsTruncate(m) {
			l.hazard = "it is a truncate, and rows may have been written since"
		}
	}
	return h
}

func (r *replay) addChange(out *offline.Output, m *service.Message, b *tables.Bound, s step) {
	if !message.IsTruncate(m) {
		if h := r.byRow[rowOf(out, m, b)]; s.follows(h) {
			h.follow(eventOf(m, b))
		}
		return
	}
	for h := range s.among {
		if h.out == out && h.view == b.View && s.follows(h) {
			h.follow(event{message: m, op: change.Truncate})
		}
	}
}
