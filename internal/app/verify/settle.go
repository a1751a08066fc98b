package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// While a table is being read or altered, its copy is not meant to be equal. So the comparison waits for that, and is done again after it.

// settle finds out whether DDL or a re-read may be why a table has seemed to differ. Such a table is to be compared again.
func (c *Check) settle(ctx context.Context) error {
	troubled := slices.DeleteFunc(slices.Clone(c.targets), func(t *target) bool { return !t.differs() && t.undecided == 0 && t.doubt == "" })
	if len(troubled) == 0 && !slices.ContainsFunc(c.sources, func(s *source) bool { return s.failed }) {
		return nil
	}
	var behind lag
	if slices.ContainsFunc(troubled, func(t *target) bool { return t.differs() }) {
		var err error
		if behind, err = c.lag.await(ctx, true, nil); err != nil {
			return err
		}
	}
	states, err := c.reader.States(ctx)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	for _, s := range c.sources {
		if now := states[s.Name]; !s.failed && s.doubt == "" && (now.Round != s.state.Round || now.Busy != "") {
			s.doubt, s.again = cmp.Or(now.Busy, "it was altered or re-read during the check"), true
		}
		s.state = states[s.Name]
	}
	for _, out := range c.outputs {
		out.Tables.Forget()
	}
	for _, t := range troubled {
		if t.view == nil {
			continue
		}
		now, err := t.output.Tables.Describe(ctx, t.view.Name)
		switch {
		case err != nil:
			return fmt.Errorf("the target: %w", err)
		case now.ID != t.view.ID || now.Version != t.view.Version:
			t.doubt, t.again = "it was created or altered during the check", true
		case (len(t.lacks) > 0 || !t.view.Exists()) && t.different+t.extra == 0 && (t.missing == 0 || !t.view.Exists()):
			t.doubt = cmp.Or(t.doubt, behind.of(t.sources))
		}
	}
	return nil
}

// awaitSnapshots waits while the pipeline is reading any of the tables, and gives up on those that it makes no progress with.
func (c *Check) awaitSnapshots(ctx context.Context) error {
	for last, movedAt := "", time.Now(); ; {
		states, err := c.reader.States(ctx)
		if err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		var busy []*source
		var now strings.Builder
		for _, s := range c.sources {
			if s.state = states[s.Name]; s.state.Busy != "" && s.Problem == nil {
				busy = append(busy, s)
			}
		}
		for _, t := range c.db.Tables { // it may be waiting for another table's
			fmt.Fprint(&now, states[t.Name])
		}
		if len(busy) == 0 {
			if last != "" {
				return c.reopen(ctx)
			}
			return nil
		} else if now.String() != last {
			last, movedAt = now.String(), time.Now()
		}
		down, err := c.lag.isDown(ctx)
		if err != nil {
			return err
		} else if down || time.Since(movedAt) > c.lag.patience {
			for _, s := range busy {
				s.doubt, s.skipped = s.state.Busy+", and the pipeline is not moving", true
			}
			return nil
		}
		c.doing(fmt.Sprintf("Waiting for table %v, as %s", busy[0].Name, busy[0].state.Busy))
		if err := retry.Sleep(ctx, time.Second/2); err != nil {
			return err
		}
	}
}

// reopen describes the same tables again, and waits for the consumer to get what the publisher has read.
func (c *Check) reopen(ctx context.Context) (err error) {
	if _, err := c.lag.await(ctx, true, nil); err != nil {
		return err
	}
	var names []cdc.Name
	for _, s := range c.sources {
		names = append(names, s.Name)
	}
	if c.db, err = c.reader.Open(ctx); err != nil {
		return fmt.Errorf("the source: %w", err)
	} else if err := c.selectSources(ctx, names); err != nil {
		return err
	}
	return c.awaitSnapshots(ctx)
}
