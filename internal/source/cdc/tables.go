package cdc

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/model/message"
)

// SourceTable is one of the configured tables, as the database has it now. See [TableState].
type SourceTable struct {
	Name Name
	ID   string
	From LSN
	// Shape is taken for a table that has none yet. It may be nil.
	Shape *Shape
	// Missed says why changes may have been missed though ID is the same, or is "".
	Missed string
	// Parents are the configured tables that its foreign keys reference.
	Parents []Name
}

// CheckOwner rejects a checkpoint that seems to be another pipeline's. setting names the field that tells two pipelines apart.
func (s Selection) CheckOwner(stored State, tables []SourceTable, setting string) error {
	ours := map[string]bool{}
	for _, t := range tables {
		ours[t.Name.String()], ours[" "+t.ID] = true, true
	}
	var others []string
	for name, old := range stored.Tables {
		if old.ID == "" {
			continue
		} else if ours[name] || ours[" "+old.ID] || stored.Selection == s.checksum() {
			return nil
		}
		others = append(others, name)
	}
	if slices.Sort(others); len(others) == 0 {
		return nil
	}
	return fmt.Errorf("this %s is in use for other tables (%.300s): give each pipeline its own, and retire one that is no longer used", setting, strings.Join(others, ", "))
}

// Knows reports whether a checkpoint has ever had a table.
func (s *State) Knows(name Name) bool {
	if _, known := s.Tables[name.String()]; known {
		return true
	}
	for id := range s.Tables {
		if strings.EqualFold(id, name.String()) {
			return true
		}
	}
	return false
}

func (t SourceTable) gap(old TableState) string {
	if old.ID != t.ID {
		return "it has been replaced, or its changes were not captured for a time"
	}
	return t.Missed
}

// CheckMissed fails if a table has missed changes, and the settings keep a snapshot from making up for them.
func (d *Dispatcher) CheckMissed(tables []SourceTable) error {
	var obstacle string
	switch {
	case !d.conf.Snapshot:
		obstacle = "snapshot is false. With snapshot: true Foz takes a new snapshot of it"
	case d.conf.SkipTruncates && !d.conf.IgnoreDeletes:
		obstacle = "with truncates: skip a snapshot would leave the rows that were deleted. With truncates: emit Foz takes a new snapshot of it"
	default:
		return nil
	}
	for _, t := range tables {
		if old := d.Table(t.Name); old.ID != "" && old.wasSent() && t.gap(old) != "" {
			return fmt.Errorf("table %v may lack changes, as %s, and %s", t.Name, t.gap(old), obstacle)
		}
	}
	return nil
}

// Capture is what a session has found in its database.
type Capture struct {
	Database, Timeline string
	// Tables has the parents first.
	Tables []SourceTable
	// Source, if set, replaces [State.Source].
	Source json.RawMessage
}

// SetTables sets the tables to capture, and stores the checkpoint. A table that may lack changes is due a snapshot.
func (d *Dispatcher) SetTables(ctx context.Context, c Capture) error {
	d.database, d.tables = c.Database, c.Tables
	captured, changed := map[string]bool{}, false
	for _, t := range c.Tables {
		captured[t.Name.String()] = true
		changed = d.admit(t) || changed
	}
	for id, old := range d.read.Tables {
		if old.ID != "" && !captured[id] {
			d.editTable(id, func(t *TableState) {
				*t = TableState{Phase: Streaming, Stale: old.wasSent(), Shape: t.Shape, Dropped: t.Dropped, Round: old.Round + 1}
			})
			d.log.Warnf("Table %s is no longer in tables or in the database, so its changes are ignored from now on", id)
			changed = true
		} else if old.Cause != "" && old.Phase == Streaming && d.conf.SkipGaps {
			d.editTable(id, func(t *TableState) { t.Cause = "" })
			d.log.Warnf("Table %s is accepted as it is, though %s", id, old.Cause)
		}
		d.alert(id, d.read.Tables[id])
	}
	d.unsettled = true
	// SQL Server's changes are numbered among those of the tables that are read.
	renumbered := changed && d.next.Source.Partition == message.SQLServerLog
	return d.editAndSave(ctx, renumbered || c.Timeline != d.read.Timeline, func(s *State) {
		if s.Timeline, s.Selection = c.Timeline, d.conf.Selection.checksum(); c.Source != nil {
			s.Source = c.Source
		}
	})
}

// admit gives a table its state, and reports whether that starts anew.
func (d *Dispatcher) admit(t SourceTable) bool {
	id := t.Name.String()
	old, known := d.read.Tables[id]
	if old.Shape == nil && t.Shape != nil {
		d.editTable(id, func(s *TableState) { s.Shape = t.Shape })
	}
	gap := t.gap(old)
	if gap == "" {
		if old.Phase == Waiting && !old.Stale {
			d.untouched[id] = true
		}
		return false
	}
	fresh := TableState{ID: t.ID, From: t.From, Phase: Streaming, Round: old.Round + 1}
	switch obstacle := d.obstacle(d.read.Tables[id], Reason{Why: gap, Removes: true}); {
	case old.Phase == Stopped:
		fresh.Phase, fresh.Cause, fresh.Stale = Stopped, old.Cause, true
	case !old.wasSent():
		// All rows of a table that was created since the last start are changes.
		if d.conf.Snapshot || !known && d.read.Selection == d.conf.Selection.checksum() {
			fresh.Phase, d.untouched[id] = Waiting, true
		}
	case obstacle == "":
		fresh.Phase, fresh.Stale, fresh.Replaced = Waiting, true, true
		if old.ID == t.ID {
			d.log.Warnf("Table %s may lack changes, as %s. Taking a new snapshot of it", id, gap)
		} else {
			d.log.Warnf("Table %s has been replaced, or its changes were not captured for a time. Taking a new snapshot of it", id)
		}
	default:
		fresh.Cause = fmt.Sprintf("%s, and Foz doesn't read it again by itself, as %s", gap, obstacle)
	}
	d.editTable(id, func(s *TableState) {
		fresh.Shape, fresh.Dropped = s.Shape, s.Dropped
		*s = fresh
	})
	return true
}

// Checkpoint returns what the checkpoint will be once all that was read is acknowledged. It must not be changed.
func (d *Dispatcher) Checkpoint() *State { return &d.read }

// Table returns a table's state, as far as it has been read.
func (d *Dispatcher) Table(name Name) TableState { return d.read.Tables[name.String()] }
