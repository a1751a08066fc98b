package cdc

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/model/change"
)

// reportInterval is how often a snapshot's progress is logged.
const reportInterval = 10 * time.Second

// Pending reports whether any table's snapshot is yet to finish.
func (d *Dispatcher) Pending() bool {
	for _, t := range d.read.Tables {
		if t.Phase != Streaming {
			return true
		}
	}
	return false
}

// Snapshot calls scan for each table that is due a snapshot, with its index among
// those given to SetTables. scan must read the table as of [Dispatcher.LSN] or later.
func (d *Dispatcher) Snapshot(ctx context.Context, scan func(i int) error) error {
	if err := d.editAndSave(ctx, true, func(*State) {}); err != nil { // a new epoch, as an earlier snapshot may have had this LSN
		return err
	}
	d.begin(d.read.LSN, time.Now(), true)
	for _, t := range slices.Backward(d.tables) {
		if d.Table(t.Name).Stale {
			if err := d.add(opTruncate, &Table{Name: t.Name}, nil); err != nil {
				return err
			}
		}
	}
	for i, t := range d.tables {
		if d.Table(t.Name).Phase == Streaming {
			continue
		}
		if err := scan(i); err != nil {
			return fmt.Errorf("snapshot of %v: %w", t.Name, err)
		}
	}
	d.log.Info("The snapshot is read in full; now streaming changes")
	return d.Flush(ctx)
}

// TableSnapshot is the snapshot of one table.
type TableSnapshot struct {
	dispatcher *Dispatcher
	table      *Table
	state      TableState
	estimate   int64
	reported   time.Time
}

// StartTable starts or resumes the snapshot of a table of about estimate rows. key
// describes the order of the rows, and is nil if a scan can't resume in that order.
func (d *Dispatcher) StartTable(ctx context.Context, t *Table, key []string, estimate int64) (*TableSnapshot, error) {
	name := t.String()
	c := &TableSnapshot{dispatcher: d, table: t, state: d.read.Tables[name], estimate: estimate, reported: time.Now()}
	if c.state.Phase == Waiting {
		c.state.Phase = Snapshotting
		if err := d.editAndSave(ctx, false, func(s *State) { s.Tables[name] = c.state }); err != nil {
			return nil, err
		}
	}
	if !slices.Equal(key, c.state.Key) {
		c.state.Key, c.state.After, c.state.Rows = key, nil, 0
	}
	if c.state.After == nil {
		d.log.Infof("Snapshot of %s: started", name)
	} else {
		d.log.Infof("Snapshot of %s: resumed after %s", name, c.progress())
	}
	return c, nil
}

// After returns the key that was last given to Reached, or nil to start at the first row.
func (c *TableSnapshot) After() []string { return c.state.After }

// Add adds a row.
func (c *TableSnapshot) Add(ctx context.Context, r change.Row) error {
	if err := c.dispatcher.add(opRead, c.table, r); err != nil {
		return err
	}
	if c.state.Rows++; c.state.Rows%256 == 0 && time.Since(c.reported) > reportInterval {
		c.reported = time.Now()
		c.dispatcher.log.Infof("Snapshot of %v: %s", c.table.Name, c.progress())
	}
	return c.dispatcher.flushIfFull(ctx)
}

func (c *TableSnapshot) progress() string {
	if c.estimate < c.state.Rows {
		return fmt.Sprintf("%d rows", c.state.Rows)
	}
	return fmt.Sprintf("%d of about %d rows", c.state.Rows, c.estimate)
}

// Reached records the key of the row that was added last, from which the snapshot can resume.
func (c *TableSnapshot) Reached(key []string) {
	c.state.After, c.state.Stale = key, false
	c.addMilestone()
}

// Done records that all rows have been added.
func (c *TableSnapshot) Done() {
	c.dispatcher.log.Infof("Snapshot of %v: all %d rows are read", c.table.Name, c.state.Rows)
	c.state = TableState{ID: c.state.ID, From: c.state.From, Phase: Streaming}
	c.addMilestone()
}

func (c *TableSnapshot) addMilestone() {
	d, name := c.dispatcher, c.table.String()
	d.read.Tables[name] = c.state
	d.milestones = addMilestone(d.milestones, milestone{serial: d.serial, table: name, snapshot: c.state})
}
