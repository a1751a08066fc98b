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
type Dispatcher struct {
	conf    Config
	log     *service.Logger
	window  *inflight.Window[struct{}, *record]
	tracker tracker
	run     string
	source  atomic.Pointer[message.Source]
	tables  []SourceTable // as last given to SetTables

	// saving keeps an earlier checkpoint from overwriting a later one.
	saving     sync.Mutex
	session    Session
	savedEdits int
	saved      atomic.Int64 // the block of the last LSN stored

	// read is what the checkpoint will be once all that was read is acknowledged.
	read   State
	serial int64
	// next is the position of the next record, and sent that of the last change.
	next, sent  message.Position
	transaction *transaction
	// failed is set once the transaction log turns out to lack changes that a destination has.
	failed error

	// These wait for Flush.
	entries    []inflight.Entry[*record]
	milestones []milestone
	cost       int
	paused     bool
	records    []record
	bytes      []byte
}

// transaction is what the records of one transaction, or of one snapshot, share.
type transaction struct {
	lsn  string
	time time.Time
}

type record struct {
	op          op
	table       *Table
	key, value  []byte
	types       string
	unchanged   string
	transaction *transaction
	serial      int64
	position    message.Position
}

const slabSize = 64 << 10

func newDispatcher(conf Config, log *service.Logger) *Dispatcher {
	d := &Dispatcher{conf: conf, log: log, run: rand.Text()[:8]}
	d.tracker.upTo = time.Now()
	d.window = inflight.New(conf.Limits, func(_ struct{}, r *record) { d.tracker.acknowledge(r.serial) })
	return d
}

// LSN returns how far the transaction log has been read.
func (d *Dispatcher) LSN() LSN { return d.read.LSN }

// Begin starts the transaction that was committed at lsn.
func (d *Dispatcher) Begin(lsn LSN, at time.Time) {
	d.begin(lsn, at, false)
	d.next.Checksum = checksumOf(at)
	d.checkExpected(lsn, d.next.Checksum)
}

func (d *Dispatcher) begin(lsn LSN, at time.Time, snapshot bool) {
	d.next.Offset, d.next.Row, d.next.Checksum = lsn.Block, lsn.FirstRow(snapshot), 0
	d.transaction = &transaction{lsn: lsn.Text(d.next.Source.Partition), time: at}
}

// Advance records that every transaction up to lsn has been passed in full. at is the server's time at that LSN, or zero.
func (d *Dispatcher) Advance(lsn LSN, at time.Time) {
	if d.checkExpected(lsn, 0); d.failed == nil && lsn.Compare(d.read.LSN) >= 0 {
		d.read.LSN = lsn
		d.milestones = addMilestone(d.milestones, milestone{serial: d.serial, lsn: lsn, time: at})
	}
}

// Insert adds a new row.
func (d *Dispatcher) Insert(ctx context.Context, t *Table, r change.Row) error {
	return d.change(ctx, opInsert, t, r)
}

// Delete adds a deleted row. If the table has no key, the event has the row as its value.
func (d *Dispatcher) Delete(ctx context.Context, t *Table, old change.Row) error {
	return d.change(ctx, opDelete, t, old)
}

// Update adds a changed row. old is nil if the key is known to be the same.
func (d *Dispatcher) Update(ctx context.Context, t *Table, old, r change.Row) error {
	if old == nil || t.SameKey(old, r) {
		return d.change(ctx, opUpdate, t, r)
	}
	if err := d.Delete(ctx, t, old); err != nil {
		return err
	}
	return d.Insert(ctx, t, r)
}

// NeedsLookup reports whether an update's unchanged large (TOAST or LOB) values must be read from the table. They can usually be
// left out, but the destination doesn't have them under a new key, or for a row that the snapshot has not reached.
func (d *Dispatcher) NeedsLookup(t *Table, old, r change.Row) bool {
	return r.HasAbsent() && (old != nil && !t.SameKey(old, r) || d.Table(t.Name).Phase == Snapshotting)
}

// Truncate adds a truncate of the table.
func (d *Dispatcher) Truncate(ctx context.Context, name Name) error {
	return d.change(ctx, opTruncate, &Table{Name: name}, nil)
}

func (d *Dispatcher) change(ctx context.Context, op op, t *Table, r change.Row) error {
	// After an error, an interrupted transaction is read again from its start. Skip what was already sent.
	if at, last := d.next, d.sent; at.Epoch == last.Epoch && cmp.Or(cmp.Compare(at.Offset, last.Offset), cmp.Compare(at.Row, last.Row)) <= 0 {
		d.next.Row++
		return nil
	}
	at := d.next
	if err := d.add(op, t, r); err != nil {
		return err
	}
	d.sent = at
	return d.flushIfFull(ctx)
}

func (d *Dispatcher) add(op op, t *Table, r change.Row) error {
	if d.failed != nil {
		return d.failed
	}
	rec := record{op: op, table: t, transaction: d.transaction, position: d.next, serial: d.serial + 1}
	d.next.Row++ // also for events that are left out, so that positions don't depend on the settings
	if op == opDelete && d.conf.IgnoreDeletes || op == opTruncate && d.conf.SkipTruncates {
		return nil
	}
	if op != opTruncate {
		if err := d.encode(&rec, r); err != nil {
			return fmt.Errorf("table %v, at %v: %w", t.Name, rec.position, err)
		}
	}
	if len(d.records) == cap(d.records) {
		d.records = make([]record, 0, 128)
	}
	d.records = append(d.records, rec)
	cost := inflight.RecordOverhead + len(rec.key) + len(rec.value)
	d.serial, d.cost = rec.serial, d.cost+cost
	d.entries = append(d.entries, inflight.Entry[*record]{Offset: rec.serial, Cost: cost, Record: &d.records[len(d.records)-1]})
	return nil
}

func (d *Dispatcher) encode(rec *record, r change.Row) error {
	if cap(d.bytes) < slabSize/16 {
		d.bytes = make([]byte, 0, slabSize)
	}
	text, err := rec.table.AppendKey(d.bytes, r)
	keyEnd := len(text)
	if rec.types = rec.table.Types(); err == nil && (rec.op != opDelete || keyEnd == 0) {
		text, rec.types, err = rec.table.AppendValue(text, r)
	}
	if err != nil {
		return err
	}
	// If an insert, or an update during the snapshot, lacks values, they
	// aren't "unchanged": a later change removed the row before the lookup.
	if rec.op == opUpdate && r.HasAbsent() && d.Table(rec.table.Name).Phase != Snapshotting {
		rec.unchanged = rec.table.Unchanged(r)
	}
	if rec.key, d.bytes = text[:keyEnd], text[len(text):]; len(text) > keyEnd {
		rec.value = text[keyEnd:len(text):len(text)]
	}
	if cap(text) > slabSize { // otherwise later records would keep a large one in memory
		d.bytes = nil
	}
	return nil
}

func (d *Dispatcher) flushIfFull(ctx context.Context) error {
	if len(d.entries) < d.conf.Limits.BatchCount && d.cost < d.conf.Limits.BatchCost {
		return nil
	}
	return d.Flush(ctx)
}

// Flush hands the added records to the input, and blocks under backpressure. Call it before waiting for the source.
func (d *Dispatcher) Flush(ctx context.Context) error {
	for len(d.entries) > 0 {
		changed := d.window.Changed()
		pause, resume := d.window.Backpressure()
		if d.paused = len(pause) > 0 || d.paused && len(resume) == 0; !d.paused && d.window.WantsMore() {
			now := time.Now().UnixMilli()
			for i := range d.entries {
				d.entries[i].ReadAt = now
			}
			d.window.Add(struct{}{}, d.entries)
			clear(d.entries)
			d.entries, d.cost = d.entries[:0], 0
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	d.tracker.addMilestones(d.milestones)
	d.milestones = d.milestones[:0]
	return d.failed
}
