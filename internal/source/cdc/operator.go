package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/delivery/operator"
	"github.com/foz-stream/foz/internal/delivery/retry"
)

const (
	maxRequests      = 16
	progressInterval = 250 * time.Millisecond
	// resendRows is how many rows are held in memory while they are sent again.
	resendRows = 100
)

// request is an operator's, for the dispatcher to do between transactions.
type request struct {
	ctx  context.Context
	do   func(ctx context.Context) error
	done chan error
}

// TakeRequests does what operators have asked for. Call it between transactions.
func (d *Dispatcher) TakeRequests(ctx context.Context) {
	for len(d.requests) > 0 {
		if r := <-d.requests; r.ctx.Err() == nil {
			r.done <- r.do(ctx)
		}
	}
}

// between has the dispatcher's goroutine call do. Unless that fails, do has returned.
func (in *Input) between(ctx context.Context, do func(context.Context) error) error {
	r := &request{ctx, do, make(chan error, 1)}
	select {
	case in.dispatcher.requests <- r:
	default:
		return errors.New("too many requests are waiting, as the pipeline is not moving: see `foz status`")
	}
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Status implements [operator.Input].
func (in *Input) Status() operator.InputStatus {
	d := in.dispatcher
	status := operator.InputStatus{Component: engine.Name(in.res), Source: "a database", Reading: in.reading.Load() != nil, Messages: d.window.Acknowledged()}
	source := d.source.Load()
	if source == nil {
		return status
	}
	lsn, _, at := d.tracker.reached()
	status.Source, status.Position, status.LagSeconds = source.Name, "LSN "+lsn.Text(source.Partition), max(time.Since(at), 0).Round(time.Millisecond).Seconds()
	state, _ := d.tracker.checkpoint()
	for name, t := range state.Tables {
		if t.ID != "" && t.pending() {
			status.Snapshots = append(status.Snapshots, operator.Progress{Table: name, Rows: t.Rows, Estimate: t.Estimate})
		}
	}
	slices.SortFunc(status.Snapshots, func(a, b operator.Progress) int {
		return cmp.Or(cmp.Compare(b.Rows, a.Rows), cmp.Compare(a.Table, b.Table))
	})
	return status
}

func (in *Input) find(table string) (Name, error) {
	name, err := ParseName("--table", table)
	tables := in.reading.Load()
	if err != nil || tables == nil {
		return name, cmp.Or(err, operator.ErrNotReading)
	}
	found, _, err := Match([]Name{name}, *tables, func(t SourceTable) Name { return t.Name })
	if len(found) == 0 {
		return name, cmp.Or(err, operator.ErrNoSuchTable)
	}
	return found[0].Name, nil
}

// Captures implements [operator.Rereader].
func (in *Input) Captures(table string) error {
	_, err := in.find(table)
	return err
}

// resync returns the round of the snapshot that serves the request.
func (d *Dispatcher) resync(name Name) (round int64, err error) {
	state := d.Table(name)
	if state.ID == "" {
		return 0, operator.ErrNoSuchTable
	}
	if state.keyless() && !d.conf.RemovesRows() {
		return 0, errors.New("it has no key, so with ignore_deletes or truncates: skip every row would come twice")
	}
	if state.Phase == Waiting || d.untouched[name.String()] && state.keyless() { // its snapshot is still to come
		return state.Round, nil
	}
	// It is stored before it starts. A checkpoint of an earlier re-read would go on to sweep all that this one has not reached.
	round, d.unsaved = state.Round+1, true
	d.editTable(name.String(), func(t *TableState) {
		*t = t.again(true)
		t.Requested, t.Round = true, round
	})
	d.alert(name.String(), d.Table(name))
	d.log.Infof("Re-reading table %v, because an operator has asked for it", name)
	return round, nil
}

// Resync implements [operator.Rereader].
func (in *Input) Resync(ctx context.Context, table string, report func(operator.Progress)) error {
	name, err := in.find(table)
	if err != nil {
		return err
	}
	var round int64
	err = in.between(ctx, func(context.Context) (err error) {
		round, err = in.dispatcher.resync(name)
		return err
	})
	for ; err == nil; err = retry.Sleep(ctx, progressInterval) {
		if state := in.dispatcher.tracker.table(name.String()); state.Round >= round {
			done := state.Phase == Streaming && state.ID != ""
			if report(operator.Progress{Table: name.String(), Rows: state.Rows, Estimate: state.Estimate, Done: done}); done {
				return nil
			} else if !state.pending() {
				return fmt.Errorf("table %v has stopped or is no longer captured: see `foz status`", name)
			}
		}
	}
	return err
}

// resend leaves out a row that has another version than the one asked for. Its change is on the
// way, and the row could arrive before others that it needs.
func (d *Dispatcher) resend(ctx context.Context, name Name, asked []operator.RowKey) error {
	if state := d.Table(name); state.Phase != Streaming || state.Shape == nil || state.keyless() {
		return fmt.Errorf("table %v is being read or has stopped, or has no key", name)
	}
	d.log.Infof("Sending %d row(s) of table %v again, because an operator has asked for it", len(asked), name)
	for part := range slices.Chunk(asked, resendRows) {
		keys := make([]Key, len(part))
		for i, k := range part {
			keys[i] = NewKey(k.Values)
		}
		var records []record
		if err := d.session.Reread(ctx, name, keys, func(t *Table, rows []ReadRow) error {
			for _, r := range rows {
				if wanted := part[r.Index].Version; wanted == 0 || wanted == r.Version {
					records = append(records, r.record(t))
				}
			}
			return nil
		}); err != nil {
			return fmt.Errorf("reading rows of %v: %w", name, err)
		}
		for _, rec := range records {
			rec.repair = true
			if err := d.addBetween(func() error { return d.add(rec) }); err != nil {
				return err
			}
		}
		if err := d.flushIfFull(ctx); err != nil {
			return err
		}
	}
	return d.Flush(ctx)
}

// Resend implements [operator.Rereader].
func (in *Input) Resend(ctx context.Context, table string, keys []operator.RowKey) error {
	name, err := in.find(table)
	if err != nil {
		return err
	}
	var last int64
	err = in.between(ctx, func(ctx context.Context) error {
		err := in.dispatcher.resend(ctx, name, keys)
		last = in.dispatcher.serial
		return err
	})
	for err == nil && !in.dispatcher.tracker.hasAcknowledged(last) {
		err = retry.Sleep(ctx, progressInterval/10)
	}
	return err
}
