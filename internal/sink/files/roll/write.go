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

// Write is a [failure.Attempt]. It makes one append to the open file's staging log.
func (r *Roller) Write(ctx context.Context, msgs service.MessageBatch) (rest service.MessageBatch, err error) {
	if err := r.lock.Acquire(ctx, 1); err != nil {
		return msgs, err
	}
	defer r.lock.Release(1)
	if err := r.maintain(ctx); err != nil {
		return msgs, err
	}
	rest = r.withoutAppended(msgs)
	done, err := r.write(ctx, rest)
	return rest[done:], err
}

func (r *Roller) withoutAppended(msgs service.MessageBatch) service.MessageBatch {
	if r.appended == nil {
		return msgs
	}
	appended := map[*service.Message]bool{}
	for _, m := range r.appended {
		appended[m] = true
	}
	r.appended = nil
	return slices.DeleteFunc(slices.Clone(msgs), func(m *service.Message) bool { return appended[m] })
}

func (r *Roller) write(ctx context.Context, msgs service.MessageBatch) (done int, err error) {
	f := r.session.open
	if f == nil {
		if err := r.session.awaitRoom(ctx); err != nil {
			return 0, err
		}
		if f, err = r.newFile(); err != nil {
			return 0, err
		}
	}
	offsets := r.offsetsOf(msgs)
	for len(msgs) > 1 && len(mustJSON(packOffsets(offsets))) > maxOffsetsSize {
		msgs = msgs[:len(msgs)/2]
		offsets = r.offsetsOf(msgs)
	}
	b := r.encode(f, msgs)
	if b.taken < len(msgs) {
		offsets = r.offsetsOf(msgs[:b.taken])
	}
	if len(b.data) > 0 {
		r.session.open = f
		if err := r.session.append(ctx, f, b.data, packOffsets(offsets)); err != nil {
			f.failed, f.schema = slices.Clone(msgs[:b.taken]), nil // the schema has seen rows that the log may lack
			return 0, err
		}
		f.written = time.Now()
		merge(f.offsets, offsets)
		merge(r.offsets, offsets)
	}
	r.report(f, b)
	return b.taken, b.bad
}

func (r *Roller) offsetsOf(msgs service.MessageBatch) dedup.StoredOffsets {
	if r.config.Tracker == nil {
		return nil
	}
	return r.config.Tracker.After(msgs).Beyond(r.offsets)
}

// batch is the messages that go into one append.
type batch struct {
	data  []byte
	taken int
	// bad is why the next message is a bad message.
	bad error

	duplicates, empty, notObject drops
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
	check := dedup.Filter{Stored: r.offsets}
	verbatim := f.schema == nil || f.schema.Covers(len(msgs), func(i int) ([]byte, string) { return valueOf(msgs[i]), typesOf(msgs[i]) })
	for ; b.taken < len(msgs); b.taken++ {
		m := msgs[b.taken]
		if len(r.offsets) > 0 && check.IsDuplicate(m) {
			b.duplicates.add(m, nil)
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
		if message.IsFramed(m) { // every record of its topic would be garbage, or rejected
			b.bad = failure.Badf("the value is not text")
			break
		}
		if verbatim {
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
			b.bad = failure.Bad(err)
		case r.config.DeadLetter:
			b.bad = failure.Unwanted(err)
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
	if d := b.duplicates; d.count > 0 {
		r.dropped.Incr(d.count, "already_applied")
		r.log.Infof("Skipped %d message(s)%s as duplicates, which were written before", d.count, d.from())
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
