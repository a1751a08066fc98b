package cdc

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/model/message"
)

// HasStored reports whether this process has stored a checkpoint.
func (f *Feed) HasStored() bool { return f.saved.Load() != 0 }

// Stored reports whether it was this process that stored the checkpoint.
func (f *Feed) Stored(s State) bool { return s.Run == f.run }

// Epoch is that of the next record.
func (f *Feed) Epoch() int64 { return f.next.Epoch }

// Resume goes on from a stored checkpoint, unless this process stored it and so knows more.
// name is what people call the log, and kind one of [message.PostgresLog] and its like.
func (f *Feed) Resume(stored State, name string, kind int32) {
	if f.Stored(stored) {
		return
	}
	f.drop()
	stored.Run, stored.Stopped = f.run, false
	f.read = stored.clone()
	f.ledger.reset(stored.clone(), f.serial)
	source := message.Source{Name: name, ID: stored.ID, Partition: kind}
	f.source.Store(&source)
	f.next, f.sent = message.Position{Source: source, Epoch: stored.Epoch}, message.Position{}
}

func (f *Feed) drop() {
	f.window.Drop(func(struct{}) bool { return true })
	f.entries, f.notes, f.cost, f.paused = nil, nil, 0, false
}

// Withdraw takes back the records that are not yet acknowledged, for when another process may
// send them and later ones. If this one goes on after all, it reads them again. No session may be reading.
func (f *Feed) Withdraw() {
	f.ledger.mu.Lock()
	done := f.ledger.acked == f.serial
	f.ledger.mu.Unlock()
	if done {
		return
	}
	f.drop()
	f.read, _ = f.ledger.checkpoint()
	f.ledger.reset(f.read.clone(), f.serial)
	f.sent = message.Position{}
}

// Rewind goes back to lsn, past which the log may no longer be the one that was read. No record may have come from there.
func (f *Feed) Rewind(lsn LSN) {
	back := func(at *LSN) bool {
		past := at.Compare(lsn) > 0
		if past {
			*at = lsn
		}
		return past
	}
	back(&f.read.LSN)
	for i := range f.notes {
		back(&f.notes[i].lsn)
	}
	var reached bool
	f.ledger.edit(func(s *State) {
		for i := range f.ledger.notes {
			back(&f.ledger.notes[i].lsn)
		}
		reached = back(&s.LSN)
	})
	f.edit(reached, func(*State) {}) // an output may have stored the place that was reached
}

// SetSource sets [State.Source] for the next checkpoint. Before Follow, the two are stored as one.
func (f *Feed) SetSource(source json.RawMessage) { f.edit(false, func(s *State) { s.Source = source }) }

// StoreSource stores [State.Source] now.
func (f *Feed) StoreSource(ctx context.Context, source json.RawMessage) error {
	f.SetSource(source)
	return f.checkpoint(ctx, false)
}

// Found is a table of the tables setting, as the source has it now. See [TableState].
type Found struct {
	Name Name
	ID   string
	From LSN
	// Missed says why changes may have been missed though ID is the same, or is "".
	Missed string
	// Parents are the tables of the setting that its foreign keys point to.
	Parents []Name
}

// CheckOwner refuses a checkpoint that seems to be another pipeline's. setting is what tells two apart.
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
		return "it has been replaced, or its changes were not recorded for a time"
	}
	return t.Missed
}

// CheckMissed fails if a table has missed changes, and the settings keep a snapshot from making up for them.
func (f *Feed) CheckMissed(tables []Found) error {
	var obstacle string
	switch {
	case !f.conf.Snapshot:
		obstacle = "snapshot is false. With snapshot: true it is read afresh"
	case f.conf.SkipTruncates && !f.conf.IgnoreDeletes:
		obstacle = "with truncates: skip a snapshot would leave the rows that were deleted. With truncates: emit it is read afresh"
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

// Follow makes the checkpoint's tables these, and stores it.
func (f *Feed) Follow(ctx context.Context, tables []Found, era string) error {
	fresh := map[string]TableState{}
	for name, old := range f.read.Tables {
		if old.ID != "" && !slices.ContainsFunc(tables, func(t Found) bool { return t.Name.String() == name }) {
			fresh[name] = TableState{Phase: Streaming, Stale: old.wasSent()}
			f.log.Warnf("Table %s is no longer in tables, so its changes are passed over from now on", name)
		}
	}
	for _, t := range tables {
		old, known := f.read.Tables[t.Name.String()]
		if t.gap(old) == "" {
			continue
		}
		state := TableState{ID: t.ID, From: t.From, Phase: Streaming}
		remedy := "What was missed is not read, as snapshot is false"
		if f.conf.Snapshot {
			state.Phase, state.Stale = Waiting, old.wasSent()
			remedy = "It is read afresh"
		}
		if fresh[t.Name.String()] = state; old.ID == t.ID {
			f.log.Warnf("Table %s may lack changes, as %s. %s", t.Name, t.Missed, remedy)
		} else if known {
			f.log.Warnf("Table %s has been replaced, or its changes were not recorded for a time. %s", t.Name, remedy)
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

// addChildren is needed because a replica's foreign keys would carry a truncate on to them, or refuse it.
func (f *Feed) addChildren(fresh map[string]TableState, tables []Found) {
	for more := !f.conf.SkipTruncates; more; {
		more = false
		for _, t := range tables {
			i := slices.IndexFunc(t.Parents, func(parent Name) bool { return fresh[parent.String()].Stale })
			if _, done := fresh[t.Name.String()]; !done && i >= 0 {
				fresh[t.Name.String()], more = TableState{ID: t.ID, From: t.From, Phase: Waiting, Stale: true}, true
				f.log.Warnf("Table %s is read afresh too, as it refers to %s", t.Name, t.Parents[i])
			}
		}
	}
}

// Table tells how far a table has been read.
func (f *Feed) Table(name Name) TableState { return f.read.Tables[name.String()] }

// amend stores a change that must be durable before the next record is sent.
func (f *Feed) amend(ctx context.Context, newEpoch bool, change func(*State)) error {
	f.edit(newEpoch, change)
	return f.checkpoint(ctx, false)
}

func (f *Feed) edit(newEpoch bool, change func(*State)) {
	if newEpoch {
		f.next.Epoch++
	}
	edit := func(s *State) {
		change(s)
		s.Epoch = f.next.Epoch
	}
	edit(&f.read)
	f.ledger.edit(edit)
}

// checkpoint stores what is acknowledged; all of it if whole is set, or if more than the LSN has moved.
func (f *Feed) checkpoint(ctx context.Context, whole bool) error {
	f.saving.Lock()
	defer f.saving.Unlock()
	ctx, cancel := context.WithTimeout(ctx, saveWithin)
	defer cancel()
	state, edits := f.ledger.checkpoint()
	if err := f.session.Save(ctx, state, whole || edits != f.savedEdits); err != nil {
		return err
	}
	f.savedEdits = edits
	f.saved.Store(state.LSN.Block)
	return nil
}
