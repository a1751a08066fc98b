package snowflake

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A MERGE rounds to a narrower type, and inserts a row again that it can't see,
// both without an error. So its table is checked before COMMIT.

// errAltered means that a table is not as we knew it: bind the rows again.
var errAltered = errors.New("it was altered while a batch was written")

// verify follows the part's MERGE, so it sees any change that the MERGE saw.
func (w *Writer) verify(ctx context.Context, p *part, loaded string) error {
	now := &table{sql: p.table.sql}
	if err := w.describe(ctx, now); err != nil {
		return err
	}
	gone := func(c *column) bool { return !slices.ContainsFunc(now.Columns, c.equal) }
	if len(now.Columns) != len(p.table.Columns) || slices.ContainsFunc(p.table.Columns, gone) || slices.ContainsFunc(p.columns, gone) {
		return errAltered
	}
	return w.findUpserts(ctx, p, loaded)
}

func (c *column) equal(other *column) bool {
	a, b := *c, *other
	a.index, b.index = 0, 0
	return a == b
}

// findUpserts looks for the rows just written, as a description doesn't show row access policies.
func (w *Writer) findUpserts(ctx context.Context, p *part, loaded string) error {
	if p.upserts == 0 {
		return nil
	}
	hidden, err := w.session.Query(ctx, fmt.Sprintf("select s.flags from %s where not %s and not exists (select 1 from %s as t where %s) limit 1",
		p.source(loaded), flagIs(actionFlag, remove), p.table.sql, p.sameKey()))
	if err != nil || len(hidden) == 0 {
		return err
	}
	policy := "a row access policy, or the masking policy of a tag on the key,"
	if masked := slices.IndexFunc(p.columns[:p.keys], func(c *column) bool { return c.masked }); masked >= 0 {
		policy = "the masking policy of key column " + p.columns[masked].label
	}
	return fmt.Errorf("%s hides rows from this role, so updates would duplicate them and deletes would miss them: exempt the role from the policy", policy)
}
