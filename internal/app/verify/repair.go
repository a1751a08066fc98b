package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/delivery/operator"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// resendKeys is how many keys go in one request.
const resendKeys = 5000

// Repair has the running pipeline send again the rows that differ, compares their tables again, and advances the sequences.
// pid chooses the pipeline's process, or is 0. The report is then that of the second comparison.
func (c *Check) Repair(ctx context.Context, report *Report, pid int) error {
	plans := c.plan(report)
	var names []cdc.Name
	for _, p := range plans {
		names = append(names, p.Name)
	}
	if len(plans) > 0 {
		process, err := operator.Capturing(ctx, c.publisher.Path, plans[0].Name.String(), pid)
		if err != nil {
			return fmt.Errorf("--repair works through the running pipeline: %w", err)
		}
		if err := c.send(ctx, process, plans, report); err != nil {
			return err
		}
		if _, err := c.lag.await(ctx, nil); err != nil {
			return err
		} else if err := c.compare(ctx, names, report); err != nil {
			return err
		}
	}
	notes := report.Notes
	if err := c.checkSequences(ctx, report); err != nil {
		return err
	}
	for _, s := range report.Sequences {
		if err := s.sequencer.Advance(ctx, s.sequence, s.Needs); err != nil {
			return fmt.Errorf("advancing sequence %s: %w", s.Sequence, err)
		}
		report.Repairs = append(report.Repairs, fmt.Sprintf("Advanced sequence %s from %d to %d", s.Sequence, s.Last, s.Needs))
	}
	report.Sequences, report.Notes = []SequenceReport{}, notes
	return nil
}

// plan is how to repair the copies of a source table.
type plan struct {
	*source
	reread bool
}

// plan lists the source tables to send rows of, parents first.
func (c *Check) plan(report *Report) (plans []plan) {
	byName, refusals := map[cdc.Name]*plan{}, map[cdc.Name]string{}
	for _, r := range report.Tables {
		if r.Result != Different {
			continue
		}
		t := r.target
		for _, s := range r.sources {
			p := cmp.Or(byName[s.Name], &plan{source: s})
			byName[s.Name], p.reread = p, p.reread || t.reread || r.TableMissing || len(t.lacks) > 0
			if stopped := cmp.Or(s.state.Stopped, t.output.records.Stopped[s.Checksum()]); stopped != "" { // only foz resync may confirm a rename
				*p, refusals[s.Name] = plan{source: s}, "it has stopped: "+stopped
				s.resend = nil
			} else if t.refusal != "" {
				refusals[s.Name] = "the pipeline would refuse some of its rows: " + t.refusal
			}
		}
	}
	for _, t := range c.db.Tables {
		p := byName[t.Name]
		if p == nil {
			continue
		} else if why := refusals[t.Name]; why != "" {
			p.reread, report.Repairs = false, append(report.Repairs, fmt.Sprintf("Can't repair all of %v, as %s", t.Name, why))
		}
		if p.reread || len(p.resend) > 0 {
			plans = append(plans, *p)
		}
	}
	return plans
}

// send removes rows before it writes any, children first, so that foreign keys and unique indexes hold.
func (c *Check) send(ctx context.Context, process operator.Process, plans []plan, report *Report) error {
	resend := func(p plan, deletes bool) error {
		request := operator.ResendRequest{Table: p.Name.String()}
		for _, r := range p.resend {
			if r.deletes == deletes && !p.reread {
				request.Keys = append(request.Keys, r.RowKey)
			}
		}
		c.doing("Repairing " + request.Table)
		for keys := range slices.Chunk(request.Keys, resendKeys) {
			if err := c.unlessStuck(ctx, process, func(ctx context.Context) error {
				return operator.Resend.Call(ctx, process, operator.ResendRequest{Table: request.Table, Keys: keys}, nil)
			}); err != nil {
				return fmt.Errorf("repairing table %v: %w", p.Name, err)
			}
		}
		return nil
	}
	for _, p := range slices.Backward(plans) {
		if err := resend(p, true); err != nil {
			return err
		}
	}
	for _, p := range plans {
		if err := resend(p, false); err != nil {
			return err
		} else if !p.reread {
			report.Repairs = append(report.Repairs, fmt.Sprintf("Sent %d row(s) of %v again", len(p.resend), p.Name))
			continue
		}
		if err := c.unlessStuck(ctx, process, func(ctx context.Context) error {
			return operator.Resync.Call(ctx, process, p.Name.String(), func(at operator.Progress) {
				c.Progress("Re-reading "+at.Table, at.Rows, max(at.Estimate, at.Rows))
			})
		}); err != nil {
			return fmt.Errorf("re-reading table %v: %w", p.Name, err)
		}
		report.Repairs = append(report.Repairs, fmt.Sprintf("Re-read table %v", p.Name))
	}
	return nil
}

// unlessStuck gives up on a request once the pipeline has acknowledged nothing for too long.
func (c *Check) unlessStuck(ctx context.Context, process operator.Process, request func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		var at motion
		for retry.Sleep(ctx, time.Second) == nil {
			_ = operator.Status.Call(ctx, process, struct{}{}, func(status operator.ProcessStatus) { // the request fails too
				var messages int64
				for _, in := range status.Inputs {
					messages += in.Messages
				}
				if _, stuck := at.observe(messages, false, c.lag.patience); stuck && len(status.Stuck) > 0 {
					cancel(fmt.Errorf("the pipeline is stuck, and goes on with the repair once that is fixed: %s", status.Stuck[0].Cause))
				}
			})
		}
	}()
	if err := request(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
