package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// stage adds a batch's blocks to the open transaction.
func (d *dialect) stage(ctx context.Context, b *batch) error {
	table, blocks, err := b.Blocks(ctx)
	for i := 0; i < len(blocks) && err == nil; i++ {
		_, err = d.conn.Exec(ctx, "insert into "+table+" (stream, number, format, block) select $1::text, coalesce(max(number), 0) + 1, $2::int, $3::bytea from "+table+" where stream = $1",
			blocks[i].Stream, tables.StagedFormat, blocks[i].Data)
	}
	return err
}

func (d *dialect) NextStaged(ctx context.Context, s tables.Staged, after int64) (number int64, block []byte, err error) {
	var format int
	err = d.conn.QueryRow(ctx, "select number, format, block from "+s.Table+" where stream = $1 and number > $2 order by number limit 1", s.Stream, after).Scan(&number, &format, &block)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return 0, nil, nil
	case err == nil && format > tables.StagedFormat:
		err = fmt.Errorf("a later release of Foz wrote format %d in %s; this one reads up to %d", format, s.Table, tables.StagedFormat)
	}
	return number, block, err
}

// ApplyStaged starts again with plainer statements when the server refuses some, as [dialect.applyRows] does.
func (d *dialect) ApplyStaged(ctx context.Context, s tables.Staged, first script, b *batch, bind func(first bool, block []byte) ([]row, error)) error {
	trusted := d.planner.trustsInserts()
	err := d.applyBlocks(ctx, s, first, b, bind, d.planner.plan)
	if trusted && !d.planner.trustsInserts() {
		err = d.applyBlocks(ctx, s, first, b, bind, d.planner.plan)
	}
	if d.refused(err) && !tables.IsDeferred(err) && !errors.As(err, new(*tables.Fixable[row])) {
		err = d.applyBlocks(ctx, s, first, b, bind, inOrder)
	}
	return err
}

func (d *dialect) applyBlocks(ctx context.Context, s tables.Staged, first script, b *batch, bind func(bool, []byte) ([]row, error), plan func([]row) []step) error {
	xid, err := d.begin(ctx, b)
	if err != nil {
		return err
	}
	var written []*table
	var refused row
	err = d.runScript(ctx, first)
	for number := int64(0); err == nil; {
		var block []byte
		start := number == 0
		if number, block, err = d.NextStaged(ctx, s, number); err != nil || block == nil {
			break
		}
		var rows []row
		if rows, err = bind(start, block); err != nil {
			break
		}
		// A table that binding has altered is locked by now, and its earlier description would only look stale.
		written = slices.DeleteFunc(written, func(t *table) bool { return t.Outdated() })
		for _, t := range tablesOf(rows) {
			if !slices.Contains(written, t) {
				written = append(written, t)
			}
		}
		var failed int
		if failed, err = d.run(ctx, plan(rows)); err != nil && failed >= 0 {
			refused = rows[failed]
		}
	}
	if err == nil {
		_, err = d.conn.Exec(ctx, "delete from "+s.Table+" where stream = $1", s.Stream)
	}
	if err = d.commit(ctx, b, xid, written, err); failure.IsBad(err) {
		return d.findFix(ctx, refused, err)
	}
	return err
}
