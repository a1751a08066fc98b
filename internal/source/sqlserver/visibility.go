package sqlserver

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// checkMasks fails if dynamic data masking would silently mask any of these columns for Foz's user.
func (s *session) checkMasks(ctx context.Context, name cdc.Name, objectID int64, columns []Column) error {
	masked, err := s.server.Masked(ctx, objectID)
	if err != nil {
		return fmt.Errorf("checking for dynamic data masking on %v: %w", name, err)
	}
	masked = slices.DeleteFunc(masked, func(name string) bool { _, read := find(columns, name); return !read })
	if len(masked) == 0 {
		return nil
	}
	return fmt.Errorf("user %s sees masked values in these columns of %v: %s. Run `grant unmask to %s;`, or leave them out of @captured_column_list",
		s.db.User, name, strings.Join(masked, ", "), Quote(s.db.User))
}

// checkSnapshots checks row-level security on the tables that are due a snapshot. It doesn't apply to change tables.
func (s *session) checkSnapshots(ctx context.Context) error {
	start := time.Now()
	var problems cdc.Problems
	for _, t := range s.tables {
		if s.dispatcher.Table(t.Name).Phase != cdc.Streaming {
			err := s.checkRowSecurity(ctx, t)
			problems.AddIf(err != nil, "%v", err)
		}
	}
	if err := problems.Err(); err != nil {
		return retry.After(err, 4*time.Since(start)) // or the server would do nothing but count rows
	}
	return nil
}

// checkRowSecurity fails if row-level security hides rows of a table from Foz's user. A policy may
// let the user see every row, and may itself be hidden, so when in doubt the rows are counted.
func (s *session) checkRowSecurity(ctx context.Context, t *table) error {
	policies, err := s.server.Policies(ctx, t.ID)
	if err != nil {
		return fmt.Errorf("looking for row-level security on %v: %w", t.Name, err)
	} else if len(policies) == 0 && s.db.SeesPolicies || t.counted && slices.Equal(policies, t.policies) {
		return nil
	}
	remedy := fmt.Sprintf("Row-level security may be hiding rows: run `grant view definition to %s;`, so that Foz can tell", Quote(s.db.User))
	if len(policies) > 0 {
		remedy = fmt.Sprintf("Security policy %s filters it: have the predicate pass every row when user_name() = %s", strings.Join(policies, ", "), literal(s.db.User))
	}
	s.log.Infof("Counting the rows of %v, in case row-level security hides some", t.Name)
	visible, stored, err := s.server.Count(ctx, t.Table)
	if err != nil {
		return fmt.Errorf("counting the rows of %v: %w. %s", t.Name, err, remedy)
	} else if visible < stored {
		return fmt.Errorf("user %s sees %d of the %d rows of %v. %s", s.db.User, visible, stored, t.Name, remedy)
	}
	t.counted, t.policies = true, policies
	return nil
}
