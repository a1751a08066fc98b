// Package cdc is what the change data capture (CDC) inputs share.
//
// A database's [Session] passes the changes in its transaction log, in commit order, and the rows of its snapshots to
// a [Dispatcher]. The dispatcher turns them into change events, and advances the checkpoint as those are acknowledged.
//
// A snapshot has an LSN. A session first streams changes up to that LSN, then snapshots the tables that need it,
// and then streams on. The same steps serve a first start, an interrupted snapshot and a table that is added later.
package cdc

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/inflight"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

// Table is a table's name and columns, as of one change or snapshot.
type Table struct {
	Name
	*change.RowEncoder
}

// Dispatcher turns a session's changes into records for the input to send. Only one goroutine may call its exported methods.
type Feed struct {
	conf   Config
	log    *service.Logger
	window *inflight.Window[struct{}, *record]
	ledger ledger
	run    string
	source atomic.Pointer[message.Source]
	tables []Found // as last given to SetTables

	// saving keeps an earlier checkpoint from overwriting a later one.
	saving     sync.Mutex
	session    Session
	savedEdits int
	saved      atomic.Int64 // the block of the last LSN stored

	// read is what the checkpoint will be once all that was read is acknowledged.
	read   State
	serial int64
	// next is the position of the next record, and sent that of the last change.
	next, sent message.Position
	group      *group
	// failed is set once the transaction log turns out to lack changes that a destination has.
	failed error

	// These wait for Flush.
	entries []inflight.Entry[*record]
	notes   []note
	cost    int
	paused  bool
	records []record
	bytes   []byte
}

// transaction is what the records of one transaction, or of one snapshot, share.
type group struct {
	lsn  string
	time time.Time
}

type record struct {
	op         op
	table      *Table
	key, value []byte
	types      string
	unchanged  string
	group      *group
	serial     int64
	position   message.Position
}

const slabSize = 64 << 10

func newFeed(conf Config, log *service.Logger) *Feed {
	f := &Feed{conf: conf, log: log, run: rand.Text()[:8]}
	f.ledger.upTo = time.Now()
	f.window = inflight.New(conf.Limits, func(_ struct{}, r *record) { f.ledger.acknowledge(r.serial) })
	return f
}

// LSN returns how far the transaction log has been read.
func (f *Feed) LSN() LSN { return f.read.LSN }

// Begin starts the transaction that was committed at lsn.
func (f *Feed) Begin(lsn LSN, at time.Time) {
	f.begin(lsn, at, false)
	f.next.Checksum = checksumOf(at)
	f.meet(lsn, f.next.Checksum)
}

func (f *Feed) begin(lsn LSN, at time.Time, snapshot bool) {
	f.next.Offset, f.next.Row, f.next.Checksum = lsn.Block, lsn.FirstRow(snapshot), 0
	f.group = &group{lsn: lsn.Text(f.next.Source.Partition), time: at}
}

// Advance records that every transaction up to lsn has been passed in full. at is the server's time at that LSN, or zero.
func (f *Feed) Reach(lsn LSN, at time.Time) {
	if f.meet(lsn, 0); f.failed == nil && lsn.Compare(f.read.LSN) >= 0 {
		f.read.LSN = lsn
		f.notes = addNote(f.notes, note{serial: f.serial, lsn: lsn, time: at})
	}
}

// Insert adds a new row.
func (f *Feed) Insert(ctx context.Context, t *Table, r change.Row) error {
	return f.change(ctx, opInsert, t, r)
}

// Delete adds a deleted row. If the table has no key, the event has the row as its value.
func (f *Feed) Delete(ctx context.Context, t *Table, old change.Row) error {
	return f.change(ctx, opDelete, t, old)
}

// Update adds a changed row. old is nil if the key is known to be the same.
func (f *Feed) Update(ctx context.Context, t *Table, old, r change.Row) error {
	if old == nil || t.SameKey(old, r) {
		return f.change(ctx, opUpdate, t, r)
	}
	if err := f.Delete(ctx, t, old); err != nil {
		return err
	}
	return f.Insert(ctx, t, r)
}

// NeedsLookup reports whether an update's unchanged large (TOAST or LOB) values must be read from the table. They can usually be
// left out, but the destination doesn't have them under a new key, or for a row that the snapshot has not reached.
func (f *Feed) NeedsLookup(t *Table, old, r change.Row) bool {
	return r.HasAbsent() && (old != nil && !t.SameKey(old, r) || f.Table(t.Name).Phase == Copying)
}

// Truncate adds a truncate of the table.
func (f *Feed) Truncate(ctx context.Context, name Name) error {
	return f.change(ctx, opTruncate, &Table{Name: name}, nil)
}

func (f *Feed) change(ctx context.Context, op op, t *Table, r change.Row) error {
	// After an error, an interrupted transaction is read again from its start. Skip what was already sent.
	if at, last := f.next, f.sent; at.Epoch == last.Epoch && cmp.Or(cmp.Compare(at.Offset, last.Offset), cmp.Compare(at.Row, last.Row)) <= 0 {
		f.next.Row++
		return nil
	}
	at := f.next
	if err := f.add(op, t, r); err != nil {
		return err
	}
	f.sent = at
	return f.flushIfFull(ctx)
}

func (f *Feed) add(op op, t *Table, r change.Row) error {
	if f.failed != nil {
		return f.failed
	}
	rec := record{op: op, table: t, group: f.group, position: f.next, serial: f.serial + 1}
	f.next.Row++ // also for events that are left out, so that positions don't depend on the settings
	if op == opDelete && f.conf.IgnoreDeletes || op == opTruncate && f.conf.SkipTruncates {
		return nil
	}
	if op != opTruncate {
		if err := f.encode(&rec, r); err != nil {
			return fmt.Errorf("table %v, at %v: %w", t.Name, rec.position, err)
		}
	}
	if len(f.records) == cap(f.records) {
		f.records = make([]record, 0, 128)
	}
	f.records = append(f.records, rec)
	cost := inflight.RecordOverhead + len(rec.key) + len(rec.value)
	f.serial, f.cost = rec.serial, f.cost+cost
	f.entries = append(f.entries, inflight.Entry[*record]{Offset: rec.serial, Cost: cost, Record: &f.records[len(f.records)-1]})
	return nil
}

func (f *Feed) encode(rec *record, r change.Row) error {
	if cap(f.bytes) < slabSize/16 {
		f.bytes = make([]byte, 0, slabSize)
	}
	text, err := rec.table.AppendKey(f.bytes, r)
	keyEnd := len(text)
	if rec.types = rec.table.Types(); err == nil && (rec.op != opDelete || keyEnd == 0) {
		text, rec.types, err = rec.table.AppendValue(text, r)
	}
	if err != nil {
		return err
	}
	// If an insert, or an update during the snapshot, lacks values, they
	// aren't "unchanged": a later change removed the row before the lookup.
	if rec.op == opUpdate && r.HasAbsent() && f.Table(rec.table.Name).Phase != Copying {
		rec.unchanged = rec.table.Unchanged(r)
	}
	if rec.key, f.bytes = text[:keyEnd], text[len(text):]; len(text) > keyEnd {
		rec.value = text[keyEnd:len(text):len(text)]
	}
	if cap(text) > slabSize { // otherwise later records would keep a large one in memory
		f.bytes = nil
	}
	return nil
}

func (f *Feed) flushIfFull(ctx context.Context) error {
	if len(f.entries) < f.conf.Limits.BatchCount && f.cost < f.conf.Limits.BatchCost {
		return nil
	}
	return f.Flush(ctx)
}

// Flush hands the added records to the input, and blocks under backpressure. Call it before waiting for the source.
func (f *Feed) Flush(ctx context.Context) error {
	for len(f.entries) > 0 {
		changed := f.window.Changed()
		pause, resume := f.window.Flow()
		if f.paused = len(pause) > 0 || f.paused && len(resume) == 0; !f.paused && f.window.Hungry() {
			now := time.Now().UnixMilli()
			for i := range f.entries {
				f.entries[i].ReadAt = now
			}
			f.window.Add(struct{}{}, f.entries)
			clear(f.entries)
			f.entries, f.cost = f.entries[:0], 0
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	f.ledger.expect(f.notes)
	f.notes = f.notes[:0]
	return f.failed
}
