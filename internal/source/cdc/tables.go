package cdc

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SourceTable is one of the configured tables, as the database has it now. See [TableState].
type SourceTable struct {
	Name Name
	ID   string
	From LSN
	// Missed says why changes may have been missed though ID is the same, or is "".
	Missed string
	// Parents are the configured tables that its foreign keys reference.
	Parents []Name
}

// CheckOwner rejects a checkpoint that seems to be another pipeline's. setting names the field that tells two pipelines apart.
func CheckOwner(stored State, tables []SourceTable, setting string) error {
	var others []string
	for name, old := range stored.Tables {
		if old.ID == "" {
			continue
		} else if slices.ContainsFunc(tables, func(t SourceTable) bool { return t.Name.String() == name || t.ID == old.ID }) {
			return nil
		}
		others = append(others, name)
	}
	if slices.Sort(others); len(others) == 0 {
		return nil
	}
	return fmt.Errorf("this %s is in use for other tables (%.300s): give each pipeline its own, and retire one that is no longer used", setting, strings.Join(others, ", "))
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

// SetTables sets the tables to capture, parents first, and stores the checkpoint. A table that may lack changes is due a snapshot.
func (d *Dispatcher) SetTables(ctx context.Context, tables []SourceTable, timeline string) error {
	d.tables = tables
	fresh := map[string]TableState{}
	for name, old := range d.read.Tables {
		if old.ID != "" && !slices.ContainsFunc(tables, func(t SourceTable) bool { return t.Name.String() == name }) {
			fresh[name] = TableState{Phase: Streaming, Stale: old.wasSent()}
			d.log.Warnf("Table %s is no longer in tables, so its changes are ignored from now on", name)
		}
	}
	for _, t := range tables {
		old, known := d.read.Tables[t.Name.String()]
		if t.gap(old) == "" {
			continue
		}
		state := TableState{ID: t.ID, From: t.From, Phase: Streaming}
		remedy := "The missed changes are not recovered, because snapshot is false"
		if d.conf.Snapshot {
			state.Phase, state.Stale = Waiting, old.wasSent()
			remedy = "Taking a new snapshot of it"
		}
		if fresh[t.Name.String()] = state; old.ID == t.ID {
			d.log.Warnf("Table %s may lack changes, as %s. %s", t.Name, t.Missed, remedy)
		} else if known {
			d.log.Warnf("Table %s has been replaced, or its changes were not captured for a time. %s", t.Name, remedy)
		}
	}
	d.addChildren(fresh, tables)

	outdated := func(n milestone) bool { _, ok := fresh[n.table]; return ok }
	d.milestones = slices.DeleteFunc(d.milestones, outdated)
	d.tracker.dropMilestones(outdated)
	return d.editAndSave(ctx, len(fresh) > 0 || timeline != d.read.Timeline, func(s *State) {
		maps.Copy(s.Tables, fresh)
		s.Timeline = timeline
	})
}

// addChildren also snapshots the tables that reference a stale one: a replica's foreign keys would cascade its truncate, or reject it.
func (d *Dispatcher) addChildren(fresh map[string]TableState, tables []SourceTable) {
	for more := !d.conf.SkipTruncates; more; {
		more = false
		for _, t := range tables {
			i := slices.IndexFunc(t.Parents, func(parent Name) bool { return fresh[parent.String()].Stale })
			if _, done := fresh[t.Name.String()]; !done && i >= 0 {
				fresh[t.Name.String()], more = TableState{ID: t.ID, From: t.From, Phase: Waiting, Stale: true}, true
				d.log.Warnf("Table %s gets a new snapshot too, because it references %s", t.Name, t.Parents[i])
			}
		}
	}
}

// Table returns a table's state, as far as it has been read.
func (d *Dispatcher) Table(name Name) TableState { return d.read.Tables[name.String()] }
