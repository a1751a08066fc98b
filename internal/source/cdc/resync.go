package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/delivery/operator"
	"github.com/foz-stream/foz/internal/delivery/retry"
)

const (
	maxRequests      = 16
	progressInterval = 250 * time.Millisecond
)

// resync is an operator's request to re-read a table.
type resync struct {
	ctx   context.Context
	table Name
	// These are set before taken is closed.
	round int64
	err   error
	taken chan struct{}
}

// TakeRequests starts the re-reads that operators have asked for. Call it between transactions.
func (d *Dispatcher) TakeRequests() {
	for len(d.requests) > 0 {
		r := <-d.requests
		if r.err = r.ctx.Err(); r.err == nil {
			r.err = d.resync(r)
		}
		close(r.taken)
	}
}

func (d *Dispatcher) resync(r *resync) error {
	state := d.Table(r.table)
	if state.ID == "" {
		return operator.ErrNoSuchTable
	}
	if state.keyless() && !d.conf.removesRows() {
		return errors.New("it has no key, so with ignore_deletes or truncates: skip every row would come twice")
	}
	if state.Phase == Waiting || d.untouched[r.table.String()] && state.keyless() { // its snapshot is still to come
		r.round = state.Round
		return nil
	}
	// It is stored before it starts. A checkpoint of an earlier re-read would go on to sweep all that this one has not reached.
	r.round, d.unsaved = state.Round+1, true
	d.editTable(r.table.String(), func(t *TableState) {
		*t = t.again(true)
		t.Requested, t.Round = true, r.round
	})
	d.alert(r.table.String(), d.Table(r.table))
	d.log.Infof("Re-reading table %v, because an operator has asked for it", r.table)
	return nil
}

func (in *Input) serveOperator() {
	config := host.ConfigOf(in.res, engine.Stream(in.res))
	if config == "" {
		return
	}
	if err := operator.Serve(in.ctx, config, in); err != nil {
		in.dispatcher.log.Warnf("foz resync can't reach this pipeline: %v", err)
	}
}

func (in *Input) find(table string) (Name, error) {
	name, err := parseName("--table", table)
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

// Captures implements [operator.Resyncer].
func (in *Input) Captures(table string) error {
	_, err := in.find(table)
	return err
}

// Resync implements [operator.Resyncer].
func (in *Input) Resync(ctx context.Context, table string, report func(operator.Progress)) error {
	name, err := in.find(table)
	if err != nil {
		return err
	}
	d, r := in.dispatcher, &resync{ctx: ctx, table: name, taken: make(chan struct{})}
	select {
	case d.requests <- r:
	default:
		return errors.New("too many requests are waiting, as the pipeline is not moving: see its /ready")
	}
	select {
	case <-r.taken:
	case <-ctx.Done():
		return ctx.Err()
	}
	for r.err == nil {
		if state := d.tracker.table(r.table.String()); state.Round >= r.round {
			done := state.Phase == Streaming && state.ID != ""
			if report(operator.Progress{Table: r.table.String(), Rows: state.Rows, Estimate: state.Estimate, Done: done}); done {
				return nil
			} else if !state.pending() {
				return fmt.Errorf("table %v has stopped or is no longer captured: see the pipeline's /ready", r.table)
			}
		}
		r.err = retry.Sleep(ctx, progressInterval)
	}
	return r.err
}
