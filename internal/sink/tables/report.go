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

// inTable puts the event's table before an error.
func inTable(e *change.Event, err error) error {
	if e.Table == "" {
		return err
	}
	return fmt.Errorf("table %.200s: %w", Name{e.Schema, e.Table}, err)
}

// BadValue is the error of a value that its column refuses. It shows the value only if that is a short number.
func BadValue(column string, v change.Value, cause error) error {
	if v.Kind == change.Number && len(v.Text) <= 50 {
		return failure.Bad(badValue{column, fmt.Errorf("column %s: the value %s %w", column, v.Text, cause)})
	}
	return failure.Bad(badValue{column, fmt.Errorf("column %s: the value, %v, %w", column, v.Kind, cause)})
}

type badValue struct {
	column string
	cause  error
}

func (b badValue) Error() string { return b.cause.Error() }
func (b badValue) Unwrap() error { return b.cause }

// KeysDiffer is the error of an event whose key and row disagree.
func KeysDiffer(column string) error {
	return failure.Badf("key and value differ in key column %s: does a function round big integers?", column)
}

func setsSoftDelete(column string) error {
	return failure.Badf("the row has a value for %s, the soft-delete column, which only Foz sets: rename the field, or change soft_delete_column", column)
}

// reporter keeps an output's metrics, and reports duplicates and slow batches.
type reporter struct {
	traits        Traits
	log           *service.Logger
	rows, dropped *service.MetricCounter
	slow          *health.Slot
	// Duplicates are logged when they start, and then now and then.
	duplicates int
	loggedAt   time.Time
}

func newReporter(res *service.Resources, traits Traits) *reporter {
	return &reporter{
		traits:  traits,
		log:     res.Logger(),
		rows:    res.Metrics().NewCounter("foz_rows_applied", "table", "op"),
		dropped: res.Metrics().NewCounter("foz_dropped", "reason"),
		slow:    health.NewSlot(res),
	}
}

func (r *reporter) applied(counts map[rowKind]int64) {
	for kind, n := range counts {
		r.rows.Incr(n, kind.table.Label, kind.op.String())
	}
}

// skipped counts duplicates, the last of which is given. positions is the positions table.
func (r *reporter) skipped(n int, last *service.Message, positions string) {
	r.dropped.Incr(int64(n), "already_applied")
	if r.duplicates += n; time.Since(r.loggedAt) > 10*time.Second {
		o := message.OriginOf(last)
		advice := fmt.Sprintf(" or a rebalance. To apply them again on purpose, stop Foz, rewind the group, and run: delete from %s where reader = %s and source = %s",
			positions, r.traits.Literal(o.Input.Group), r.traits.Literal(o.Position.Source.Name))
		if o.Position.Source.IsLog() {
			advice = "" // it can't be rewound
		}
		r.log.Warnf("Skipped %d messages that were applied before, the last at %v. That is usual after a crash%s", r.duplicates, o.Position, advice)
		r.duplicates, r.loggedAt = 0, time.Now()
	}
}

// watch reports a batch that is slow, until the result is called.
func (r *reporter) watch(first *service.Message) (stop func()) {
	where, reported := message.Where(first), make(chan struct{})
	timer := time.AfterFunc(r.traits.SlowAfter, func() {
		r.slow.Set(where, fmt.Errorf("%s has not finished a batch in %v", r.traits.Name, r.traits.SlowAfter))
		close(reported)
	})
	return func() {
		if !timer.Stop() {
			<-reported
			r.slow.Clear()
		}
	}
}
