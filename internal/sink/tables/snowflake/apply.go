package snowflake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	client "github.com/foz-stream/foz/internal/client/snowflake"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// maxPause is under the five minutes after which Snowflake aborts an idle
// transaction that holds up another. COMMIT may then succeed, with nothing to do.
const maxPause = 4 * time.Minute

// Apply can't say which row Snowflake refuses, as its errors don't.
func (d *dialect) Apply(ctx context.Context, b *tables.Batch[row]) error {
	parts, n := byTable(slices.Concat(b.Rows, b.Notes()))
	if n < len(b.Rows) {
		return &tables.Split{Rows: n}
	} else if n > 0 && len(parts) == 0 { // the offsets alone are not worth waking a warehouse
		return nil
	}
	err := d.transact(ctx, parts, b.PositionsTable(), b.Swaps())
	if errors.As(err, new(client.DataError)) {
		err = failure.Bad(err)
	}
	if failure.IsBad(err) || errors.Is(err, tables.ErrTableAltered) || errors.Is(err, tables.ErrPositionsMoved) {
		d.rollBack(ctx) // Recover does so after any other error
	}
	return err
}

func (d *dialect) transact(ctx context.Context, parts []*tableBatch, positions string, swaps []tables.Swap) error {
	began := time.Now()
	err := d.send(ctx, func(out *lines) {
		for i, p := range parts {
			p.fold(&d.folder, i, out)
		}
		if addSwaps(swaps, out); out.count == 0 {
			out.add(positionsPart, []byte{remove}, nil) // for stillLoaded to find
		}
	})
	eachTable := func(step func(context.Context, *tableBatch, string) error) {
		for i := 0; i < len(parts) && err == nil; i++ {
			if err = step(ctx, parts[i], d.loaded(i)); err != nil {
				err = fmt.Errorf("table %s: %w", parts[i].table.Label, err)
			}
		}
	}
	if eachTable(d.merge); err == nil && len(swaps) > 0 {
		err = d.swapPositions(ctx, positions, len(swaps))
	}
	eachTable(d.verify)
	if err != nil {
		return err
	}
	if _, err = d.session.Exec(ctx, "commit"); err == nil && time.Since(began) > maxPause {
		err = d.stillLoaded(ctx)
	}
	if err != nil {
		return fmt.Errorf("COMMIT may have failed: %w", err)
	}
	return nil
}

func (d *dialect) merge(ctx context.Context, p *tableBatch, loaded string) (err error) {
	if p.truncated {
		if _, err := d.session.Exec(ctx, p.truncateSQL(loaded)); err != nil {
			return err
		}
	}
	if p.lines == 0 {
		return nil
	}
	var changed int64
	for _, statement := range p.mergeSQL(loaded) {
		if changed, err = d.session.Exec(ctx, statement); err != nil {
			return err
		}
	}
	if changed < int64(p.upserts) {
		return fmt.Errorf("MERGE changed %d rows, where %d were to be inserted or updated: was its transaction aborted?", changed, p.upserts)
	}
	return nil
}

// verify checks a table before COMMIT, as a MERGE rounds to a narrower type, and inserts a row again
// that it can't see, both without an error. It follows the MERGE, so it sees any change that that saw.
func (d *dialect) verify(ctx context.Context, p *tableBatch, loaded string) error {
	now, err := d.describe(ctx, &p.table.Table)
	if err != nil {
		return err
	} else if now.Version != p.table.Version {
		return tables.ErrTableAltered
	} else if p.upserts == 0 {
		return nil
	}
	// A description doesn't show row access policies, so look for the rows just written.
	hidden, err := d.session.Query(ctx, fmt.Sprintf("select s.flags from %s where not %s and not exists (select 1 from %s as t where %s) limit 1",
		p.source(loaded), flagIs(actionFlag, remove), p.table.SQL, p.sameKey()))
	if err != nil || len(hidden) == 0 {
		return err
	}
	policy := "a row access policy, or the masking policy of a tag on the key,"
	if masked := slices.IndexFunc(p.columns[:p.keys], func(c *column) bool { return c.masked }); masked >= 0 {
		policy = "the masking policy of key column " + p.columns[masked].Label
	}
	return fmt.Errorf("%s hides rows from this role, so updates would duplicate them and deletes would miss them: exempt the role from the policy", policy)
}

// rollBack follows any failure, as Snowflake leaves the transaction open, with its locks.
func (d *dialect) rollBack(ctx context.Context) {
	if d.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if _, err := d.session.Exec(ctx, "rollback"); err != nil {
		d.Close(ctx)
	}
}
