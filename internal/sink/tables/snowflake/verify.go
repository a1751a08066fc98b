package snowflake

import (
	"context"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/sink/tables"
)

// A MERGE rounds to a narrower type, and inserts a row again that it can't see,
// both without an error. So its table is checked before COMMIT.

// verify follows the table's MERGE, so it sees any change that the MERGE saw.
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
