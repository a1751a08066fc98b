package cdc

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SourceTable is one of the configured tables, as the database has it now. See [TableState].
type Found struct {
	Name Name
	ID   string
	From LSN
	// Missed says why changes may have been missed though ID is the same, or is "".
	Missed string
	// Parents are the configured tables that its foreign keys reference.
	Parents []Name
}

// CheckOwner rejects a checkpoint that seems to be another pipeline's. setting names the field that tells two pipelines apart.
func CheckOwner(stored State, tables []Found, setting string) error {
	var others []string
	for name, old := range stored.Tables {
		if old.ID == "" {
			continue
		} else if slices.ContainsFunc(tables, func(t Found) bool { return t.Name.String() == name || t.ID == old.ID }) {
			return nil
		}
		others = append(others, name)
	}
	if slices.Sort(others); len(others) == 0 {
		return nil
	}
	return fmt.Errorf("this %s is in use for other tables (%.300s): give each pipeline its own, and retire one that is no longer used", setting, strings.Join(others, ", "))
}

func (t Found) gap(old TableState) string {
	if old.ID != t.ID {
		return "it has been replaced, or its changes were not captured for a time"
	}
	return t.Missed
}

// CheckMissed fails if a table has missed changes, and the settings keep a snapshot from making up for them.
func (f *Feed) CheckMissed(tables []Found) error {
	var obstacle string
	switch {
	case !f.conf.Snapshot:
		obstacle = "snapshot is false. With snapshot: true Foz takes a new snapshot of it"
	case f.conf.SkipTruncates && !f.conf.IgnoreDeletes:
		obstacle = "with truncates: skip a snapshot would leave the rows that were deleted. With truncates: emit Foz takes a new snapshot of it"
	default:
		return nil
	}
	for _, t := range tables {
		if old := f.Table(t.Name); old.ID != "" && old.wasSent() && t.gap(old) != "" {
			return fmt.Errorf("table %v may lack changes, as %s, and %s", t.Name, t.gap(old), obstacle)
		}
	}
	return nil
}

// SetTables sets the tables to capture, parents first, and stores the checkpoint. A table that may lack changes is due a snapshot.
func (f *Feed) Follow(ctx context.Context, tables []Found, era string) error {
	f.tables = tables
	fresh := map[string]TableState{}
	for name, old := range f.read.Tables {
		if old.ID != "" && !slices.ContainsFunc(tables, func(t Found) bool { return t.Name.String() == name }) {
			fresh[name] = TableState{Phase: Streaming, Stale: old.wasSent()}
			f.log.Warnf("Table %s is no longer in tables, so its changes are ignored from now on", name)
		}
	}
	for _, t := range tables {
		old, known := f.read.Tables[t.Name.String()]
		if t.gap(old) == "" {
			continue
		}
		state := TableState{ID: t.ID, From: t.From, Phase: Streaming}
		remedy := "The missed changes are not recovered, because snapshot is false"
		if f.conf.Snapshot {
			state.Phase, state.Stale = Waiting, old.wasSent()
			remedy = "Taking a new snapshot of it"
		}
		if fresh[t.Name.String()] = state; old.ID == t.ID {
			f.log.Warnf("Table %s may lack changes, as %s. %s", t.Name, t.Missed, remedy)
		} else if known {
			f.log.Warnf("Table %s has been replaced, or its changes were not captured for a time. %s", t.Name, remedy)
		}
	}
	f.addChildren(fresh, tables)

	outdated := func(n note) bool { _, ok := fresh[n.table]; return ok }
	f.notes = slices.DeleteFunc(f.notes, outdated)
	f.ledger.forget(outdated)
	return f.amend(ctx, len(fresh) > 0 || era != f.read.Era, func(s *State) {
		maps.Copy(s.Tables, fresh)
		s.Era = era
	})
}

// addChildren also snapshots the tables that reference a stale one: a replica's foreign keys would cascade its truncate, or reject it.
func (f *Feed) addChildren(fresh map[string]TableState, tables []Found) {
	for more := !f.conf.SkipTruncates; more; {
		more = false
		for _, t := range tables {
			i := slices.IndexFunc(t.Parents, func(parent Name) bool { return fresh[parent.String()].Stale })
			if _, done := fresh[t.Name.String()]; !done && i >= 0 {
				fresh[t.Name.String()], more = TableState{ID: t.ID, From: t.From, Phase: Waiting, Stale: true}, true
				f.log.Warnf("Table %s gets a new snapshot too, because it references %s", t.Name, t.Parents[i])
			}
		}
	}
}

// Table returns a table's state, as far as it has been read.
func (f *Feed) Table(name Name) TableState { return f.read.Tables[name.String()] }
