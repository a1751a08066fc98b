// Package dedup decides which messages an output has written before, from
// marks that the output stores with its data. It knows no database.
//
// A mark must never cover a message that was not applied. Where the stream is
// proved sequential, it is the last message written. Otherwise it is the last
// that the input has had acknowledged, which is up to a batch behind.
package dedup

import (
	"cmp"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

// Key is a source as one consumer group reads it.
type Key struct {
	Group  string
	Source message.Source
}

// KeyOf finds none for a message whose replay could not be told from new data.
func KeyOf(o *message.Origin) (Key, bool) {
	if o.Delivery == nil || o.Input == nil || o.Input.Group == "" || o.Position.Source.ID == "" {
		return Key{}, false
	}
	return Key{o.Input.Group, o.Position.Source}, true
}

// Keys lists the keys of messages.
func Keys(msgs service.MessageBatch) (keys []Key) {
	var last message.Delivery
	for _, m := range msgs {
		if o := message.OriginOf(m); o.Delivery != last {
			last = o.Delivery
			if key, ok := KeyOf(o); ok && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// StoredOffset says that all before a row is done, and the first Count messages of that row.
type StoredOffset struct {
	Epoch, Offset, Row, Count int64
	// Checksum is that of [Mark.Last], if it is known.
	Checksum uint32
}

// Last is the position of the last record that the mark covers.
func (a StoredOffset) Last(source message.Source) message.Position {
	p := message.Position{Source: source, Epoch: a.Epoch, Offset: a.Offset, Row: a.Row, Checksum: a.Checksum}
	if a.Row == 0 && a.Count == 0 {
		p.Offset--
	}
	return p
}

// After reports whether a is later than b.
func (a StoredOffset) After(b StoredOffset) bool {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), a.comparePlace(b)) > 0
}

func markAfter(o *message.Origin) StoredOffset {
	return StoredOffset{o.Position.Epoch, o.Position.Offset, o.Position.Row, o.Nth + 1, o.Position.Checksum}
}

func (a StoredOffset) comparePlace(b StoredOffset) int {
	return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Row, b.Row), cmp.Compare(a.Count, b.Count))
}

// Before reports whether a reader that starts at the offset gets nothing that a covers.
func (a StoredOffset) Before(offset int64) bool {
	return a.comparePlace(StoredOffset{Offset: offset}) <= 0
}

// StoredOffsets has the mark of each key that has one.
type StoredOffsets map[Key]StoredOffset

// Filter tells which messages some marks cover. It is not safe for concurrent use.
type Filter struct {
	Stored StoredOffsets
	// The mark of the last message's delivery, which the next mostly shares.
	delivery message.Delivery
	mark     StoredOffset
	marked   bool
}

// IsDuplicate reports whether the message was applied before.
func (c *Filter) IsDuplicate(m *service.Message) bool {
	o := message.OriginOf(m)
	if o.Delivery != c.delivery {
		key, _ := KeyOf(o)
		c.delivery = o.Delivery
		c.mark, c.marked = c.Stored[key]
	}
	if !c.marked || o.Position.Epoch > c.mark.Epoch || markAfter(o).comparePlace(c.mark) > 0 {
		return false // under a later epoch, an offset may be used again
	}
	// Behind a buffer, a message is acknowledged, and so passed, before it is written.
	return o.Delivery.InFlight() || o.Revoked()
}

// Beyond returns those of the marks that are later than the stored ones.
func (marks StoredOffsets) Beyond(stored StoredOffsets) StoredOffsets {
	later := StoredOffsets{}
	for key, mark := range marks {
		if old, ok := stored[key]; !ok || mark.After(old) {
			later[key] = mark
		}
	}
	return later
}

// Tracker follows the messages that reach one output.
type Tracker struct {
	sequential bool
	last       map[Key]*message.Origin
}

// NewTracker returns a tracker for a stream that is, or is not, proved sequential.
func NewTracker(sequential bool) *Tracker {
	return &Tracker{sequential: sequential, last: map[Key]*message.Origin{}}
}

// Trails reports whether a mark may be behind the messages that it is stored with.
func (t *Tracker) Trails() bool { return !t.sequential }

// Number tells apart the messages that were made of one row, across batches.
// It must see each batch once, as it arrives.
func (t *Tracker) Number(batch service.MessageBatch) service.MessageBatch {
	numbered := slices.Clone(batch)
	var key Key
	var last *message.Origin
	for i, m := range batch {
		o := message.OriginOf(m)
		next, ok := KeyOf(o)
		if !ok {
			continue
		}
		if next != key {
			t.note(key, last)
			key, last = next, t.last[next]
		}
		if last != nil && last.Delivery == o.Delivery && last.Position.Offset == o.Position.Offset && last.Position.Row == o.Position.Row {
			later := *o
			later.Nth = last.Nth + 1
			o, numbered[i] = &later, message.WithOrigin(m, &later)
		}
		last = o
	}
	t.note(key, last)
	return numbered
}

func (t *Tracker) note(key Key, o *message.Origin) {
	if o != nil {
		t.last[key] = new(*o) // o would keep its whole batch alive
	}
}

// After gives the marks to store with these messages.
func (t *Tracker) After(msgs service.MessageBatch) StoredOffsets {
	marks := StoredOffsets{}
	var seen message.Delivery
	for _, m := range slices.Backward(msgs) {
		o := message.OriginOf(m)
		if o.Delivery == seen {
			continue
		}
		seen = o.Delivery
		key, ok := KeyOf(o)
		if _, done := marks[key]; done || !ok {
			continue
		}
		if t.sequential {
			marks[key] = markAfter(o)
		} else {
			marks.addAcknowledged(key, o.Input)
		}
	}
	return marks
}

func (marks StoredOffsets) addAcknowledged(key Key, feed *message.Input) {
	if p, ok := feed.Acknowledged(key.Source); ok {
		marks[key] = StoredOffset{Epoch: p.Epoch, Offset: p.Offset + 1, Checksum: p.Checksum}
	}
}

// Settled gives, once, the marks of sources whose last batch has been
// acknowledged since. A sequential stream has stored them already.
func (t *Tracker) Settled() StoredOffsets {
	marks := StoredOffsets{}
	for key, o := range t.last {
		if !o.Delivery.InFlight() {
			delete(t.last, key)
			if !t.sequential {
				marks.addAcknowledged(key, o.Input)
			}
		}
	}
	return marks
}
