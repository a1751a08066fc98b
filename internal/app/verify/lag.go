package verify

import (
	"context"
	"fmt"
	"time"

	"github.com/foz-stream/foz/internal/app/offline"
	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/source/cdc"
)

const (
	pollInterval = 100 * time.Millisecond
	// downAfter is how long a pipeline must have no process before it counts as down, and not as restarting.
	downAfter = 3 * time.Second
	// idleAfter is how long a source must show no commit before that may stand for a mark. It is two rounds of SQL Server's capture job.
	idleAfter = 10 * time.Second
)

// lag says which source tables a target may be behind in, and why. The zero value is none.
type lag struct {
	why string
	// tables is nil for all.
	tables map[cdc.Name]bool
}

// of says why a target of these sources may be behind, or returns "".
func (l lag) of(sources []*source) string {
	for _, s := range sources {
		if l.tables == nil || l.tables[s.Name] {
			return l.why
		}
	}
	return ""
}

// lagWatch tells when the target has all that the source had at some time.
type lagWatch struct {
	*Check
	client *kafka.Client
	// patience is how long a pipeline may stand still.
	patience time.Duration
	// blind says why it can't be told at all, or is "".
	blind string
	// publisherAt and consumerAt carry over from one wait to the next, so that a stuck pipeline is waited for once.
	publisherAt, consumerAt motion
}

// motion is how a pipeline has moved while it was behind.
type motion struct {
	at                 int64
	movedAt, downSince time.Time
}

// observe reports whether the pipeline is down, and whether it is stuck.
func (m *motion) observe(at int64, down bool, patience time.Duration) (isDown, isStuck bool) {
	now := time.Now()
	if at != m.at || m.movedAt.IsZero() {
		m.at, m.movedAt = at, now
	}
	if !down || m.downSince.IsZero() {
		m.downSince = now
	}
	return now.Sub(m.downSince) > downAfter, now.Sub(m.movedAt) > patience
}

func newLagWatch(c *Check) (w *lagWatch, err error) {
	w = &lagWatch{Check: c, patience: c.Wait}
	for _, out := range c.outputs {
		w.patience = max(w.patience, c.Wait+out.Tables.Period())
	}
	for _, p := range []*offline.Pipeline{c.publisher, c.consumer} {
		if p != nil && p.Graph.Buffer != nil {
			w.blind = p.Path + " has a buffer, so Foz can't tell when the target has caught up"
		}
	}
	if c.topics == nil {
		return w, nil
	} else if c.topics.Group() == "" {
		w.blind = c.consumer.Path + " has no consumer_group, so Foz can't tell when the target has caught up"
	}
	w.client, err = c.topics.Open(c.consumer.Log)
	return w, err
}

func (w *lagWatch) close() {
	if w != nil && w.client != nil {
		w.client.Abort()
	}
}

// isDown reports whether no process has been reading the source for a while.
func (w *lagWatch) isDown(ctx context.Context) (bool, error) {
	p, err := w.reader.Progress(ctx, 0)
	down, _ := w.publisherAt.observe(p.At, p.Down, w.patience)
	return down, err
}

// await waits until the target has every change that the source has now, or it is clear that it won't soon.
// Meanwhile it calls work, if that is not nil, which reports whether there is still a reason to wait.
// confirming is set if an earlier wait has covered the same rows.
func (w *lagWatch) await(ctx context.Context, confirming bool, work func() (bool, error)) (behind lag, err error) {
	if w.blind != "" {
		return lag{why: w.blind}, nil
	}
	mark, err := w.reader.Mark(ctx)
	if err != nil {
		return behind, fmt.Errorf("the source: %w", err)
	}
	w.doing("Waiting for the target to catch up")
	wanted, start := true, time.Now()
	until := func(done func() (bool, error)) error {
		for wanted {
			if over, err := done(); over || err != nil {
				return err
			}
			for start := time.Now(); wanted && time.Since(start) < pollInterval; {
				var err error
				if work == nil {
					err = retry.Sleep(ctx, pollInterval)
				} else {
					wanted, err = work()
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
	err = until(func() (over bool, err error) {
		behind, over, err = w.lookAtPublisher(ctx, mark, confirming && time.Since(start) > idleAfter)
		return over, err
	})
	if err != nil || !wanted || w.topics == nil || behind.why != "" && behind.tables == nil {
		return behind, err
	}

	ends, err := w.topics.Ends(ctx, w.client)
	if err != nil {
		return behind, err
	}
	err = until(func() (bool, error) {
		offsets, down, err := w.topics.Behind(ctx, w.client, ends)
		switch down, stuck := w.consumerAt.observe(offsets, down, w.patience); {
		case err != nil || offsets == 0:
			w.consumerAt = motion{}
		case down:
			behind = lag{why: fmt.Sprintf("consumer group %s has no members, and is %d offsets behind", w.topics.Group(), offsets)}
		case stuck:
			behind = lag{why: fmt.Sprintf("consumer group %s has been %d offsets behind for %v: see `foz status`", w.topics.Group(), offsets, w.patience)}
		default:
			return false, nil
		}
		return true, err
	})
	return behind, err
}

func (w *lagWatch) lookAtPublisher(ctx context.Context, mark cdc.Mark, idleWillDo bool) (behind lag, over bool, err error) {
	p, err := w.reader.Progress(ctx, mark)
	if err != nil || p.Reached || idleWillDo && p.Patience > 0 {
		w.publisherAt = motion{}
		return behind, true, err
	}
	down, stuck := w.publisherAt.observe(p.At, p.Down, w.patience+p.Patience)
	switch {
	case down:
		unsent, err := w.reader.Unsent(ctx, mark)
		if err != nil {
			return lag{why: fmt.Sprintf("the pipeline is not running, and Foz can't tell whether it is behind: %v", err)}, true, ctx.Err()
		}
		return lag{"the pipeline is not running, and has changes left to send", unsent}, true, nil
	case stuck && p.Cause != "":
		return lag{why: p.Cause}, true, nil
	case stuck:
		return lag{why: fmt.Sprintf("the pipeline is behind, and has not moved for %v: see `foz status`", w.patience)}, true, nil
	case p.Cause != "":
		w.doing("Waiting, as " + p.Cause)
	}
	return behind, false, nil
}
