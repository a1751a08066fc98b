package elastic

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/message"
)

// write is the progress through one batch.
//
// A request always starts at the first message that is not done, and leaves out none
// that is not. So a write can only be overtaken within its own request, where the
// server goes on past a failure; judge sees that, and marks the write superseded.
type write struct {
	*Writer
	items map[*service.Message]*item
	// limit halves when a whole request fails, as its size may be why: a server that is
	// short of memory answers 429, and a proxy may hang up before we can read its 413.
	limit int
}

func (w *write) attempt(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	if head := w.items[msgs[0]]; head.state != done && head.refusal == nil {
		if items, body := w.request(msgs); len(items) > 0 {
			if err := w.send(ctx, items, body); err != nil {
				return w.rest(msgs), err
			}
		} else if head.state == partial {
			if err := w.complete(ctx, msgs); err != nil {
				return w.rest(msgs), err
			}
		}
	}
	rest := w.rest(msgs)
	if len(rest) == 0 {
		return nil, nil
	}
	head := w.items[rest[0]]
	err := head.refusal
	head.refusal = nil // so that it is sent, if it is offered again
	return rest, err
}

// rest leaves out what is done. Under on_error: dlq that stays in its place between
// bad messages, or all of a request's would count as in a row; but a caller must not
// be told that it failed.
func (w *write) rest(msgs service.MessageBatch) service.MessageBatch {
	for len(msgs) > 0 && w.items[msgs[0]].state == done {
		msgs = msgs[1:]
	}
	return slices.DeleteFunc(slices.Clone(msgs), func(m *service.Message) bool {
		return w.items[m].state == done && (w.policy.Mode != failure.DLQ || message.FromHTTP(m))
	})
}

// request takes as many of the first messages as may go together.
func (w *write) request(msgs service.MessageBatch) (items []*item, body []byte) {
	size := 0
	for _, m := range msgs[:min(len(msgs), w.limit)] {
		size += len(message.Value(m)) + 100
	}
	body = make([]byte, 0, min(size, w.maxBytes))
	last := map[document]*item{}
	for _, m := range msgs {
		it := w.items[m]
		if len(items) == w.limit || len(items) > 0 && !joins(it, items[0]) {
			break
		}
		if it.state == unread {
			w.prepare(it, m)
		}
		if it.state == done {
			continue
		}
		if it.state < ready {
			break
		}
		if w.config.ID != nil {
			if earlier := last[it.document]; earlier != nil && !w.replaces(it, earlier) {
				break
			}
			last[it.document] = it
		}
		if w.timeSeries[it.index] {
			it.id = ""
		}
		longer := it.appendTo(body, w.config.Create)
		if len(longer) > w.maxBytes && len(items) > 0 {
			break
		}
		items, body = append(items, it), longer
	}
	return items, body
}

// joins holds the line: a refused item is tried alone, and one that failed takes nothing new along.
func joins(it, first *item) bool {
	return first.state == ready || first.state == failed && it.state >= failed
}

// replaces reports that once it is stored, the earlier write makes no difference.
// A pipeline or a routing may send them to different places.
func (w *write) replaces(it, earlier *item) bool {
	return !w.config.Create && it.pipeline == "" && earlier.pipeline == "" && it.routing == earlier.routing
}

// prepare leaves a bad message unread, with its refusal.
func (w *write) prepare(it *item, m *service.Message) {
	if w.config.drops(m) {
		it.state = done
		w.dropped.Incr(1, "empty")
	} else if it.refusal = failure.Bad(w.config.read(it, m)); it.refusal == nil {
		if it.state = ready; len(it.lacks) > 0 {
			it.state = partial
		}
	}
}

// send fails when the request as a whole does. Otherwise each item has its own state.
func (w *write) send(ctx context.Context, items []*item, body []byte) error {
	outcomes, err := w.client.bulk(ctx, body, len(items))
	// Behind a pipeline, Elasticsearch may refuse a whole request for one document that it can't parse.
	switch whole := refusalOf(err); {
	case err == nil:
		w.limit = min(2*w.limit, w.config.MaxItems)
		w.maxBytes = min(w.maxBytes+w.maxBytes/256+1, w.config.MaxBytes)
		w.judge(items, outcomes)
	case whole.blamesDocument() && len(items) == 1:
		items[0].state, items[0].refusal = refused, failure.Badf("a request of %d bytes for this one document was refused: %w", len(body), err)
	case whole.Status == http.StatusRequestEntityTooLarge:
		if w.maxBytes == w.config.MaxBytes {
			w.log.Infof("A request of %d bytes was too large (%v), so it is split. A lower batching.byte_size avoids that.", len(body), err)
		}
		w.maxBytes = len(body) / 2
	default:
		if w.limit = (len(items) + 1) / 2; !whole.blamesDocument() {
			return err
		}
	}
	return nil
}

func (w *write) judge(items []*item, outcomes []outcome) {
	stored := map[document]bool{}
	for i, it := range slices.Backward(items) {
		o := outcomes[i]
		it.refusal = nil
		switch conflict := o.is("version_conflict_engine_exception"); {
		case o.applied(len(it.source) == 0):
			it.state, it.source = done, nil               // one that was filled in can be far larger than its message
			if w.config.ID != nil && o.Result != "noop" { // the index's own pipeline dropped it
				stored[it.document] = true
			}
		case o.refusesID() && w.config.ID == nil && it.id != "":
			if it.state = ready; !w.timeSeries[it.index] {
				w.timeSeries[it.index] = true
				w.log.Infof("Index %q is a time series, so it makes its documents' ids from their dimensions and timestamps", it.index)
			}
		case conflict && it.superseded:
			it.state = done
			w.dropped.Incr(1, "superseded")
		case conflict && w.config.Create:
			it.state = done
			w.dropped.Incr(1, "already_applied")
		default:
			it.superseded = it.superseded || stored[it.document]
			it.state, it.refusal = failed, fmt.Errorf("index %q: %v", it.index, o)
			if o.unparsed() && len(items) > 1 { // OpenSearch says so of all that share a pipeline with the culprit
				it.refusal, w.limit = nil, (len(items)+1)/2
			} else if w.blamesMessage(o) {
				it.state, it.refusal = refused, failure.Bad(it.refusal)
			}
		}
	}
}

// blamesMessage adds the settings that are a message's own only when they come from it.
func (w *write) blamesMessage(o outcome) bool {
	return o.blamesDocument() ||
		o.is("invalid_index_name_exception") && varies(w.config.Index) ||
		o.is("routing_missing_exception") && varies(w.config.Routing)
}

func varies(field *service.InterpolatedString) bool {
	if field == nil {
		return false
	}
	_, fixed := field.Static()
	return !fixed
}
