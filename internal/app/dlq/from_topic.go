package dlq

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/delivery/control"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
	sourcekafka "github.com/foz-stream/foz/internal/source/kafka"
)

// partition follows a partition of the input from its first letter on.
type partition struct {
	*replay
	topic string
	id    int32
	log   *kafka.Log
	// count is the topic's number of partitions.
	count int
	next  int64
	// byOffset has the letters whose records are yet to be read, and byKey the others, by those records' keys.
	byOffset map[int64][]*Letter
	byKey    map[string][]*Letter
	since    time.Time
	// wide is set if a record with another key may write to a letter's row.
	wide bool
	// touched are the rows of its letters.
	touched map[*history]bool
	// truncates has what a truncate would be of each table of its letters.
	truncates map[uint32]*kgo.Record
	// furthest is the last change of each CDC input.
	furthest map[string]message.Order

	// These are later records that wait for the processors.
	batch service.MessageBatch
	steps []step
}

func (r *replay) fromTopics(ctx context.Context, letters []*Letter) error {
	if err := r.locate(ctx, letters); err != nil {
		return err
	}
	logs := map[string]map[int32]*kafka.Log{}
	partitions := map[*kafka.Log]*partition{}
	var ordered []*partition
	for _, l := range letters {
		var err error
		if l.ref.Source != "" && logs[l.ref.Source] == nil {
			if logs[l.ref.Source], err = r.client.Logs(ctx, l.ref.Source); err != nil {
				return err
			}
		}
		log := logs[l.ref.Source][l.ref.Partition]
		if log == nil {
			if err := r.alone(ctx, l, "its record is not in the input's topics"); err != nil {
				return err
			}
			continue
		}
		p := partitions[log]
		if p == nil {
			if err := log.LoadOffsets(ctx); err != nil {
				return err
			}
			p = &partition{
				replay: r, topic: l.ref.Source, id: l.ref.Partition, log: log, count: len(logs[l.ref.Source]), next: log.End,
				byOffset: map[int64][]*Letter{}, byKey: map[string][]*Letter{}, furthest: map[string]message.Order{}, truncates: map[uint32]*kgo.Record{}, touched: map[*history]bool{},
			}
			partitions[log], ordered = p, append(ordered, p)
		}
		if err := p.add(ctx, l); err != nil {
			return err
		}
	}
	r.refresh = func(ctx context.Context) (err error) {
		for i := 0; i < len(ordered) && err == nil; i++ {
			err = ordered[i].read(ctx)
		}
		return err
	}
	if err := r.refresh(ctx); err != nil {
		return err
	}
	for _, p := range ordered {
		for _, compacted := range p.byOffset {
			for _, l := range compacted {
				l.end(Superseded, "compaction has removed its record, in favour of a later one")
			}
		}
		if err := p.findMoved(ctx, logs[p.topic]); err != nil {
			return err
		}
	}
	return nil
}

func (p *partition) add(ctx context.Context, l *Letter) error {
	id := hex.EncodeToString(p.log.TopicID[:])
	switch {
	case l.ref.Offset >= p.log.End || len(l.ref.ID) >= len(id) && p.log.TopicID != [16]byte{} && !strings.HasPrefix(l.ref.ID, id):
		return p.alone(ctx, l, "its topic has been replaced or truncated")
	case l.ref.Offset < p.log.Start: // the later records that are left still count, if it is forced
		p.next, p.wide, p.byKey[l.Key] = p.log.Start, p.wide || l.ref.Rekeyed, append(p.byKey[l.Key], l)
		err := p.alone(ctx, l, "retention has removed its record, and perhaps later ones")
		for _, h := range l.rows {
			p.touched[h] = true
		}
		return err
	}
	p.next, p.byOffset[l.ref.Offset] = min(p.next, l.ref.Offset), append(p.byOffset[l.ref.Offset], l)
	return nil
}

// read goes on to the partition's end.
func (p *partition) read(ctx context.Context) (err error) {
	p.next, err = p.log.Each(ctx, p.next, func(records []*kgo.Record) error {
		for _, record := range records {
			if err := p.take(ctx, record); err != nil {
				return err
			}
		}
		return p.flush(ctx)
	})
	return err
}

func (p *partition) flush(ctx context.Context) (err error) {
	if len(p.batch) > 0 {
		_, err = p.absorb(ctx, "", p.batch, p.steps)
	}
	p.batch, p.steps = nil, nil
	return err
}

func (p *partition) take(ctx context.Context, record *kgo.Record) error {
	stamp, table, err := sourcekafka.StampOf(record)
	if err != nil {
		return fmt.Errorf("topic %s partition %d offset %d: %w", p.topic, p.id, record.Offset, err)
	}
	letters := p.byOffset[record.Offset]
	if stamp.Replayable { // the output skips what a publisher has sent again
		last := p.furthest[stamp.Log]
		if stamp.Epoch = max(stamp.Epoch, last.Epoch); stamp.Compare(last) <= 0 && letters == nil {
			return nil
		}
		p.furthest[stamp.Log] = stamp.Order
	}
	if stamp.Control {
		return p.takeControl(ctx, record, table)
	}
	earlier := p.byKey[string(record.Key)]
	var except []*history
	if letters != nil {
		if except, err = p.takeLetters(ctx, record, letters); err != nil {
			return err
		}
		earlier = nil // if it fails again, it has not been written
	} else if earlier == nil && !p.wide && len(record.Key) > 0 && !stamp.Barrier {
		return nil
	}
	if len(record.Key) == 0 {
		earlier = nil
	}
	m, _ := p.topics.Message(record, int64(len(p.batch))) // its stamp has been read
	p.batch, p.steps = append(p.batch, m), append(p.steps, step{among: p.touched, earlier: slices.Clone(earlier), except: except})
	return nil
}

// takeLetters adds the letters of a record, and returns their rows.
func (p *partition) takeLetters(ctx context.Context, record *kgo.Record, letters []*Letter) (touched []*history, err error) {
	if err := p.flush(ctx); err != nil {
		return nil, err
	}
	delete(p.byOffset, record.Offset)
	if p.since.IsZero() || record.Timestamp.Before(p.since) {
		p.since = record.Timestamp
	}
	for _, l := range letters {
		if l.ref.Checksum != 0 && l.ref.Checksum != kafka.Checksum(record) {
			if err := p.alone(ctx, l, "its offset now has another record"); err != nil {
				return nil, err
			}
			continue
		}
		m, _ := p.topics.Message(record, 0) // its stamp has been read
		if l.ref.Table = message.OriginOf(m).Table; l.ref.Table != 0 {
			truncate := &kgo.Record{Topic: p.topic, Headers: []kgo.RecordHeader{{Key: "op", Value: []byte("t")}}}
			for _, name := range []string{"database", "schema", "table"} {
				truncate.Headers = append(truncate.Headers, kgo.RecordHeader{Key: name, Value: []byte(message.Meta(m, name))})
			}
			p.truncates[l.ref.Table] = truncate
		}
		stage, exact, _ := p.stageOf(l)
		if exact {
			m = l.message()
			m.MetaSetMut(message.MetaTimestampMs, record.Timestamp.UnixMilli())
			m.MetaSetMut(message.MetaTimestampUnix, record.Timestamp.Unix())
		} else {
			stage = ""
		}
		rows, err := p.absorb(ctx, stage, service.MessageBatch{m}, []step{{letters: []*Letter{l}}})
		if err != nil {
			return nil, err
		}
		for _, h := range rows {
			p.wide, p.touched[h] = p.wide || !h.isKeyedBy(record.Key), true
		}
		touched, p.byKey[string(record.Key)] = append(touched, rows...), append(p.byKey[string(record.Key)], l)
	}
	return touched, nil
}

// isKeyedBy reports whether the last event's row is named by the key of its record.
func (h *history) isKeyedBy(key []byte) bool {
	last := h.events[len(h.events)-1].message
	if message.Key(last) != string(key) || h.view == nil {
		return message.Key(last) == string(key) || message.Key(last) == "" && h.view == nil
	}
	_, err := new(change.Objects).Parse(key) // or the output takes the key from the value
	return err == nil
}

// takeControl handles what has removed or altered a table's rows with no events in this partition.
func (p *partition) takeControl(ctx context.Context, record *kgo.Record, table uint32) error {
	r, err := control.Parse(record.Value)
	if err != nil {
		return fmt.Errorf("topic %s partition %d offset %d: %w", p.topic, p.id, record.Offset, err)
	}
	if truncate := p.truncates[table]; r.Kind == control.Wait && truncate != nil { // the truncate itself is in partition 0
		m, _ := p.topics.Message(truncate, int64(len(p.batch))) // it has no stamp
		p.batch, p.steps = append(p.batch, m), append(p.steps, step{among: p.touched})
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	for h := range p.touched {
		ours := false
		h.eachLetter(func(l *Letter) { ours = ours || l.ref.Table == table })
		switch {
		case !ours || table == 0:
		case r.Kind == control.Start && r.Removes && !h.sent: // the re-read brings the row, or removes it
			h.follow(event{op: change.Truncate})
		case r.Kind == control.Alter && r.Ordered():
			h.warn("its table has been altered since")
		}
	}
	return nil
}

// findMoved looks in the other partitions for the keys that would not be placed in this one now, as after the topic has grown.
func (p *partition) findMoved(ctx context.Context, logs map[int32]*kafka.Log) error {
	moved := maps.Clone(p.byKey)
	maps.DeleteFunc(moved, func(key string, _ []*Letter) bool {
		return key == "" || kafka.PartitionOf(&kgo.Record{Key: []byte(key)}, p.count) == int(p.id)
	})
	for id, log := range logs {
		if id == p.id || len(moved) == 0 {
			continue
		}
		if err := log.LoadOffsets(ctx); err != nil {
			return err
		}
		from, err := log.OffsetAt(ctx, p.since)
		if err != nil {
			return err
		}
		if _, err := log.Each(ctx, from, func(records []*kgo.Record) error {
			for _, record := range records {
				for _, l := range moved[string(record.Key)] {
					l.hazard = fmt.Sprintf("partition %d has records with its key too", id)
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// locate gives a position to each letter of an earlier release whose record is in the input's topics, with the same key and value.
func (r *replay) locate(ctx context.Context, letters []*Letter) error {
	seed, wanted := maphash.MakeSeed(), map[uint64][]*Letter{}
	for _, l := range letters {
		if l.isOld() {
			hash := maphash.Bytes(seed, l.parts.Value)
			wanted[hash] = append(wanted[hash], l)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	topics, err := r.topics.Topics(ctx, r.client)
	for i := 0; i < len(topics) && err == nil; i++ {
		var logs map[int32]*kafka.Log
		logs, err = r.client.Logs(ctx, topics[i])
		for _, log := range logs {
			if err = cmp.Or(err, log.LoadOffsets(ctx)); err != nil {
				break
			}
			_, err = log.Each(ctx, log.Start, func(records []*kgo.Record) error {
				for _, record := range records {
					for _, l := range wanted[maphash.Bytes(seed, record.Value)] {
						if l.isFrom(record) { // the last is as good as any
							l.ref.Source, l.ref.Group, l.ref.Partition, l.ref.Offset = record.Topic, r.topics.Group(), record.Partition, record.Offset
						}
					}
				}
				return nil
			})
		}
	}
	return err
}

// isFrom reports whether a letter is a record, as far as it has been kept. A file has only its value.
func (l *Letter) isFrom(record *kgo.Record) bool {
	other := partsOf(record)
	if l.parts.Headers == nil && l.parts.Key == nil {
		return string(l.parts.Value) == string(other.Value)
	}
	differs := func(name string) bool { return l.parts.Header(name) != other.Header(name) }
	return l.Key == string(other.Key) && string(l.parts.Value) == string(other.Value) && !slices.ContainsFunc([]string{"op", "schema", "table", "lsn"}, differs)
}
