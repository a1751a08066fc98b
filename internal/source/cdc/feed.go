// Package cdc is what the inputs of database changes share.
//
// A source's [Session] tells a [Feed] of the changes in its log, in commit order,
// and of the rows of its snapshots. The feed makes change events of them, and
// keeps the checkpoint that their acknowledgements have earned.
//
// A snapshot has a place in the log. A session first reads the log up to there,
// then copies the tables that are not done, and then reads on. That serves a
// first start, a snapshot that was cut short and a table added later alike.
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

// Table is a table as one of its changes, or a snapshot, has it.
type Table struct {
	Name
	*change.RowEncoder
}

// Feed takes a session's changes. Only one goroutine may call its exported methods.
type Feed struct {
	conf   Config
	log    *service.Logger
	window *inflight.Window[struct{}, *record]
	ledger ledger
	run    string
	source atomic.Pointer[message.Source]

	// saving keeps an earlier checkpoint from being stored over a later one.
	saving     sync.Mutex
	session    Session
	savedEdits int
	saved      atomic.Int64 // the block of the last LSN stored

	// read is the checkpoint that all that was read will earn.
	read   State
	serial int64
	// next is the place of the next record, and sent that of the last change.
	next, sent message.Position
	group      *group
	// failed is set once the log has turned out to lack what a destination has.
	failed error

	// These wait for Flush.
	entries []inflight.Entry[*record]
	notes   []note
	cost    int
	paused  bool
	records []record
	bytes   []byte
}

// group is what the records of one transaction, or of a snapshot, share.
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

const (
	// recordOverhead is about what a message takes beside its bytes.
	recordOverhead = 1024
	slabSize       = 64 << 10
)

func newFeed(conf Config, log *service.Logger) *Feed {
	f := &Feed{conf: conf, log: log, run: rand.Text()[:8]}
	f.ledger.upTo = time.Now()
	f.window = inflight.New(conf.Limits, func(_ struct{}, r *record) { f.ledger.acknowledge(r.serial) })
	return f
}

// LSN is the place up to which the log has been read.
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

// Reach says that every transaction up to lsn has been given whole. The log got there at that time, if it is not zero.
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

// Delete adds the removal of a row. With no key, the event has the row as its value.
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

// Truncate adds the removal of all rows.
func (f *Feed) Truncate(ctx context.Context, name Name) error {
	return f.change(ctx, opTruncate, &Table{Name: name}, nil)
}

func (f *Feed) change(ctx context.Context, op op, t *Table, r change.Row) error {
	// A transaction that a fault cut short comes again from its start.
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
	f.next.Row++ // also for what is left out, so that the settings don't move positions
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
	cost := recordOverhead + len(rec.key) + len(rec.value)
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
	// What an insert or a row not yet copied lacks could not be read, as a later change has removed the row.
	if rec.op == opUpdate && r.HasAbsent() && f.Table(rec.table.Name).Phase != Copying {
		rec.unchanged = rec.table.Unchanged(r)
	}
	if rec.key, f.bytes = text[:keyEnd], text[len(text):]; len(text) > keyEnd {
		rec.value = text[keyEnd:len(text):len(text)]
	}
	if cap(text) > slabSize { // or later records would keep a large one alive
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

// Flush lets what was added go, once there is room. Call it before waiting for the source.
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
