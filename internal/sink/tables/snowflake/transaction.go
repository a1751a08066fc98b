package snowflake

import (
	"context"
	"fmt"
	"time"

	"github.com/foz-stream/foz/internal/model/change"
)

// maxPause is under the five minutes after which Snowflake aborts an idle
// transaction that holds up another. COMMIT may then succeed, with nothing to do.
const maxPause = 4 * time.Minute

// commit applies the parts and stores the positions that the batch reaches, all or none.
func (w *Writer) commit(ctx context.Context, b batch, parts []*part) error {
	next, began := w.nextPositions(b), time.Now()
	err := w.send(ctx, func(out *lines) {
		for i, p := range parts {
			p.fold(&w.folder, i, out)
		}
		if w.addPositions(next, out); out.count == 0 {
			out.add(positionsPart, []byte{remove}, nil) // for stillLoaded to find
		}
	})
	for i := 0; i < len(parts) && err == nil; i++ {
		if err = w.merge(ctx, parts[i], w.loaded(i)); err != nil {
			err = fmt.Errorf("table %s: %w", parts[i].table.label, err)
		}
	}
	if err == nil && len(next) > 0 {
		err = w.advance(ctx, len(next))
	}
	for i := 0; i < len(parts) && err == nil; i++ {
		if err = w.verify(ctx, parts[i], w.loaded(i)); err != nil {
			err = fmt.Errorf("table %s: %w", parts[i].table.label, err)
		}
	}
	if err != nil {
		return err
	}
	if _, err = w.session.Exec(ctx, "commit"); err == nil && time.Since(began) > maxPause {
		err = w.stillLoaded(ctx)
	}
	if err != nil {
		return fmt.Errorf("COMMIT may have failed: %w", err)
	}
	w.keep(next)
	w.ledger.Committed(next)
	for _, p := range parts {
		var counts [change.Ignore]int64
		for _, r := range p.rows {
			counts[r.op]++
		}
		for op, n := range counts {
			if n > 0 {
				w.reporter.Applied(n, p.table.label, change.Op(op))
			}
		}
	}
	return nil
}

func (w *Writer) merge(ctx context.Context, p *part, loaded string) (err error) {
	if p.truncated {
		if _, err := w.session.Exec(ctx, p.truncateSQL(loaded)); err != nil {
			return err
		}
	}
	if p.lines == 0 {
		return nil
	}
	var changed int64
	for _, statement := range p.mergeSQL(loaded) {
		if changed, err = w.session.Exec(ctx, statement); err != nil {
			return err
		}
	}
	if changed < int64(p.upserts) {
		return fmt.Errorf("MERGE changed %d rows, where %d were to be inserted or updated: was its transaction aborted?", changed, p.upserts)
	}
	return nil
}

// rollBack follows any failure, as Snowflake leaves the transaction open, with its
// locks. A session in doubt is closed: it may have expired, or lost its temporary table.
func (w *Writer) rollBack(ctx context.Context, keepSession bool) {
	if w.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if _, err := w.session.Exec(ctx, "rollback"); err != nil || !keepSession {
		w.Close()
	}
}
