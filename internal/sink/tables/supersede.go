package tables

import (
	"bytes"
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// supersede is [waiting.Config.Supersede]. A row can wait for ever on a unique value that another partition has since given to
// another row. But then the source has taken the value from this row in between, by a later change in this partition.
func (w *Writer[R]) supersede(ctx context.Context, queue service.MessageBatch) (instead *service.Message) {
	head := queue[0]
	key := message.ViewOf(head).Key()
	if len(key) == 0 || !message.FromLog(head) {
		return nil
	}
	_ = w.store.do(ctx, func() error {
		w.parser.Reset()
		e, err := w.parser.Parse(head)
		if err != nil || !e.Op.IsUpsert() {
			return nil //nolint:nilerr // it can't have got as far as a unique index
		}
		i := slices.IndexFunc(queue[1:], func(m *service.Message) bool {
			if !bytes.Equal(message.ViewOf(m).Key(), key) {
				return false
			}
			later, err := w.parser.Parse(m)
			return err == nil && later.Schema == e.Schema && later.Table == e.Table && later.Op != change.Ignore
		})
		if i < 0 {
			return nil
		}
		if later, _ := w.parser.Parse(queue[1+i]); later.Op != change.Delete && len(later.Row) < len(e.Row) {
			return nil // it needs values of this one
		}
		// Until then the row must not keep its old values either, for which others may wait. It goes, if it has nothing else to lose.
		op, t := "update_before", w.catalog.cached(Name{e.Schema, e.Table})
		if t != nil && !t.Referenced && w.rules.SoftDeleteColumn == "" && len(e.Row) >= len(t.Columns) {
			op = "d"
		}
		origin := *message.OriginOf(head)
		instead = head.Copy()
		message.SetHeaders(instead, &origin, append(message.AppendHeaders(nil, head), message.Header{Name: "op", Value: op}))
		instead = message.WithOrigin(instead, &origin)
		return nil
	})
	return instead
}
