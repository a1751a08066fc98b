package cdc

import (
	"context"
	"encoding/json"

	"github.com/foz-stream/foz/internal/model/message"
)

// HasStored reports whether this process has stored a checkpoint.
func (f *Feed) HasStored() bool { return f.saved.Load() != 0 }

// StoredHere reports whether it was this process that stored the checkpoint.
func (f *Feed) Stored(s State) bool { return s.Run == f.run }

// Epoch returns the epoch of the next record.
func (f *Feed) Epoch() int64 { return f.next.Epoch }

// Resume continues from a stored checkpoint, unless this process stored it and so has newer state in
// memory. name names the source in logs, and kind is [message.PostgresLog] or [message.SQLServerLog].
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

// Revoke takes back the records that are not yet acknowledged, because another process may send them
// and later ones. If this process continues after all, it reads them again. No session may be reading.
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

// Rewind goes back to lsn, past which the transaction log may have diverged. No record may have been sent from past it.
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
	f.edit(reached, func(*State) {}) // an output may have stored the LSN that was reached
}

// SetSource sets [State.Source] for the next checkpoint. Called before SetTables, it is stored together with the tables.
func (f *Feed) SetSource(source json.RawMessage) { f.edit(false, func(s *State) { s.Source = source }) }

// StoreSource stores [State.Source] now.
func (f *Feed) StoreSource(ctx context.Context, source json.RawMessage) error {
	f.SetSource(source)
	return f.checkpoint(ctx, false)
}

// editAndSave stores a change that must be durable before the next record is sent.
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

// save stores the acknowledged state. The session must store all of it if whole is set, or if more than the LSN has changed.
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
