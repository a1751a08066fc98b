package roll

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/format/parquet"
	"github.com/foz-stream/foz/internal/model/message"
)

// Write is a [failure.Attempt]. It makes one append.
func (r *Roller) Write(ctx context.Context, msgs service.MessageBatch) (rest service.MessageBatch, err error) {
	rest = msgs
	err = r.turn.Do(ctx, func() error {
		if err := r.tend(ctx); err != nil {
			return err
		}
		rest = r.withoutLanded(msgs)
		done, err := r.write(ctx, rest)
		rest = rest[done:]
		return err
	})
	return rest, err
}

func (r *Roller) withoutLanded(msgs service.MessageBatch) service.MessageBatch {
	if r.landed == nil {
		return msgs
	}
	landed := map[*service.Message]bool{}
	for _, m := range r.landed {
		landed[m] = true
	}
	r.landed = nil
	return slices.DeleteFunc(slices.Clone(msgs), func(m *service.Message) bool { return landed[m] })
}

func (r *Roller) write(ctx context.Context, msgs service.MessageBatch) (done int, err error) {
	f := r.term.open
	if f == nil {
		if err := r.term.awaitRoom(ctx); err != nil {
			return 0, err
		}
		if f, err = r.newFile(); err != nil {
			return 0, err
		}
	}
	marks := r.marksOf(msgs)
	for len(msgs) > 1 && len(mustJSON(storedOf(marks))) > maxMarks {
		msgs = msgs[:len(msgs)/2]
		marks = r.marksOf(msgs)
	}
	b := r.encode(f, msgs)
	if b.taken < len(msgs) {
		marks = r.marksOf(msgs[:b.taken])
	}
	if len(b.data) > 0 {
		r.term.open = f
		if err := r.term.append(ctx, f, b.data, storedOf(marks)); err != nil {
			f.failed, f.schema = slices.Clone(msgs[:b.taken]), nil // the schema has seen rows that the log may lack
			return 0, err
		}
		f.written = time.Now()
		merge(f.marks, marks)
		r.addMarks(marks)
	}
	r.report(f, b)
	return b.taken, b.refusal
}

func (r *Roller) marksOf(msgs service.MessageBatch) dedup.StoredOffsets {
	if r.config.Tracker == nil {
		return nil
	}
	return r.config.Tracker.After(msgs).Beyond(r.marks)
}

// batch is the messages that go into one append.
type batch struct {
	data  []byte
	taken int
	// refusal is why the next message is bad.
	refusal error

	replayed, empty, notObject drops
}

type drops struct {
	count int64
	first *service.Message
	cause error
}

func (d *drops) add(m *service.Message, cause error) {
	if d.count++; d.first == nil {
		d.first, d.cause = m, cause
	}
}

func (d drops) from() string {
	if where := message.Where(d.first); where != "" {
		return " from " + where + " on"
	}
	return ""
}

// encode takes messages until one is bad, or belongs in the next file.
func (r *Roller) encode(f *file, msgs service.MessageBatch) (b batch) {
	b.data = r.data[:0]
	defer func() { r.data = b.data }()
	check := dedup.Filter{Stored: r.marks}
	asItIs := f.schema == nil || f.schema.Knows(len(msgs), func(i int) ([]byte, string) { return valueOf(msgs[i]), typesOf(msgs[i]) })
	for ; b.taken < len(msgs); b.taken++ {
		m := msgs[b.taken]
		if len(r.marks) > 0 && check.IsDuplicate(m) {
			b.replayed.add(m, nil)
			continue
		}
		value := valueOf(m)
		staged := f.sum.Size + int64(len(b.data))
		if f.full = staged > 0 && staged+int64(len(value)) >= r.config.Limits.Bytes; f.full {
			break
		}
		if len(value) == 0 && f.schema != nil {
			b.data = f.schema.Reject(b.data, rejectedLine(m, errEmpty))
			b.empty.add(m, nil)
			continue
		}
		if asItIs {
			b.data = append(append(b.data, value...), '\n')
			continue
		}
		var err error
		switch b.data, err = f.schema.Stage(b.data, value, typesOf(m)); {
		case err == nil:
			continue
		case errors.Is(err, parquet.ErrFull):
			f.full = true
		case !errors.Is(err, parquet.ErrNotObject):
			b.refusal = failure.Bad(err)
		case r.config.SetAside:
			b.refusal = failure.Unwanted(err)
		default:
			b.data = f.schema.Reject(b.data, rejectedLine(m, err))
			b.notObject.add(m, err)
			continue
		}
		break
	}
	return b
}

func typesOf(m *service.Message) string { return message.TypesHeader(message.ViewOf(m)) }

// valueOf compacts JSON that spans lines, and leaves all else as it is.
func valueOf(m *service.Message) []byte {
	value, _ := m.AsBytes() // never fails
	if bytes.IndexByte(value, '\n') < 0 && bytes.IndexByte(value, '\r') < 0 {
		return value
	}
	var compact bytes.Buffer
	if json.Compact(&compact, bytes.TrimPrefix(value, []byte("\uFEFF"))) != nil {
		return value
	}
	return compact.Bytes()
}

func (r *Roller) report(f *file, b batch) {
	if d := b.replayed; d.count > 0 {
		r.dropped.Incr(d.count, "already_applied")
		r.log.Infof("Skipped %d message(s)%s that were written before", d.count, d.from())
	}
	if d := b.empty; d.count > 0 {
		r.dropped.Incr(d.count, "empty")
		r.log.Warnf("Dropped %d message(s)%s, and will keep them in %s: Parquet has no row for an empty value", d.count, d.from(), rejectedName(f.Name))
	}
	if d := b.notObject; d.count > 0 {
		r.dropped.Incr(d.count, "not_object")
		r.log.Warnf("Dropped %d message(s)%s, and will keep them in %s: %v", d.count, d.from(), rejectedName(f.Name), d.cause)
	}
}
