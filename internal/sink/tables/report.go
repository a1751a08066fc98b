package tables

import (
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// InTable puts the event's table before an error.
func InTable(e *change.Event, err error) error {
	if e.Table == "" {
		return err
	}
	return fmt.Errorf("table %.200s: %w", Name{e.Schema, e.Table}, err)
}

// BadValue is the error of a value that its column refuses. Only a short number is given away.
func BadValue(column string, v change.Value, cause error) error {
	if v.Kind == change.Number && len(v.Text) <= 50 {
		return failure.Badf("column %s: the value %s %w", column, v.Text, cause)
	}
	return failure.Badf("column %s: the value, %v, %w", column, v.Kind, cause)
}

// HasTheMark is the error of a row that would set the column of soft deletes.
func HasTheMark(column string) error {
	return failure.Badf("the row has a column %s, which is the mark of soft deletes", column)
}

// Reporter keeps an output's metrics, and tells of skips and of silence.
type Reporter struct {
	log              *service.Logger
	applied, dropped *service.MetricCounter
	slow             *health.Slot
	// Skips are logged when they start, and then now and then.
	skips    int
	loggedAt time.Time
}

// NewReporter returns the reporter of the output that owns res.
func NewReporter(res *service.Resources) *Reporter {
	return &Reporter{
		log:     res.Logger(),
		applied: res.Metrics().NewCounter("foz_rows_applied", "table", "op"),
		dropped: res.Metrics().NewCounter("foz_dropped", "reason"),
		slow:    health.NewSlot(res),
	}
}

// Applied counts committed events.
func (r *Reporter) Applied(n int64, table string, op change.Op) {
	r.applied.Incr(n, table, op.String())
}

// Skipped counts messages that the fence covers, the last of which is given.
// positions is the fence's table, and literal quotes text for the target.
func (r *Reporter) Skipped(n int, last *service.Message, positions string, literal func(string) string) {
	r.dropped.Incr(int64(n), "already_applied")
	if r.skips += n; time.Since(r.loggedAt) > 10*time.Second {
		o := message.OriginOf(last)
		advice := fmt.Sprintf(" or a rebalance. To apply them again on purpose, stop Foz, rewind the group, and run: delete from %s where reader = %s and source = %s",
			positions, literal(o.Input.Group), literal(o.Position.Source.Name))
		if o.Position.Source.IsLog() {
			advice = "" // it can't be rewound
		}
		r.log.Warnf("Skipped %d messages that were applied before, the last at %v. That is usual after a crash%s", r.skips, o.Position, advice)
		r.skips, r.loggedAt = 0, time.Now()
	}
}

// Watch reports a target that takes that long over a batch, until the result is called.
func (r *Reporter) Watch(target string, first *service.Message, after time.Duration) (stop func()) {
	where, reported := message.Where(first), make(chan struct{})
	timer := time.AfterFunc(after, func() {
		r.slow.Set(where, fmt.Errorf("%s has not finished a batch in %v", target, after))
		close(reported)
	})
	return func() {
		if !timer.Stop() {
			<-reported
			r.slow.Clear()
		}
	}
}
