package tables

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/delivery/turn"
	"github.com/foz-stream/foz/internal/model/message"
)

// Ledger is a table output's part in [continuity]. It keeps the notes beside the
// positions, and shares the output's one connection with the input's checks.
//
// Inspect, Identify, Audit and Leftovers are the input's. The writer calls the other
// methods, and only inside Guard or Do.
type Ledger struct {
	store   Store
	conf    Config
	timeout time.Duration
	billed  bool
	tracks  continuity.Tracks
	turn    turn.Lock

	// database is the id that was last read.
	database string
	// held is what was last read or stored.
	held map[dedup.Key]continuity.Held
	// read has the offsets of the stored notes.
	read      map[dedup.Key]int64
	auditedAt time.Time
	// failingSince is set while Inspect fails.
	failingSince time.Time

	claims    claims
	gone      *health.Slot
	goneSince time.Time
	// unchecked is set until the tables have been looked for.
	unchecked bool
}

// NewLedger returns the ledger of the output that owns res. billed says that a query costs money.
func NewLedger(res *service.Resources, conf Config, store Store, timeout time.Duration, billed bool) *Ledger {
	return &Ledger{
		store: store, conf: conf, timeout: timeout, billed: billed, tracks: continuity.TracksOf(res), turn: turn.New(),
		held: map[dedup.Key]continuity.Held{}, read: map[dedup.Key]int64{},
		claims: claims{bySource: map[dedup.Key]map[Name]*claim{}}, gone: health.NewSlot(res),
	}
}

// Register has the stream's inputs check this output. Call leave when it closes.
func (l *Ledger) Register(res *service.Resources, policy *failure.Policy) (leave func()) {
	// An output that rejects may be down, and behind a buffer its positions are ahead of its rows.
	if l.conf.Fence == nil || policy.Mode == failure.Reject || graph.ShapeOf(res).Buffered {
		return continuity.Register(res, nil)
	}
	unregister := continuity.Register(res, l)
	return func() {
		unregister()
		l.gone.Abandon()
	}
}

// Do runs work with the connection to itself.
func (l *Ledger) Do(ctx context.Context, work func() error) error { return l.turn.Do(ctx, work) }

// Guard is Do for each call of an attempt.
func (l *Ledger) Guard(attempt failure.Attempt) failure.Attempt {
	return func(ctx context.Context, msgs service.MessageBatch) (rest service.MessageBatch, err error) {
		rest = msgs
		err = l.Do(ctx, func() (err error) {
			// The input may have gone back while we waited, and these would then leap over the gap.
			if !slices.ContainsFunc(msgs, func(m *service.Message) bool { return message.OriginOf(m).Revoked() }) {
				l.claims.startAttempt()
				rest, err = attempt(ctx, msgs)
			}
			return err
		})
		return rest, err
	}
}

// Identified reports whether the positions table is known to have existed. A writer
// must then not make it anew: the input does, if it should be.
func (l *Ledger) Identified() bool { return l.database != "" }

// RowKeys gives the rows that Observe needs for keys.
func (l *Ledger) RowKeys(keys []dedup.Key) (wanted []RowKey) {
	for _, key := range keys {
		wanted = append(wanted, RowKey{l.conf.Fence.Output, key}, RowKey{l.conf.Fence.Output + writesSuffix, key})
	}
	return wanted
}

// Observe takes what is stored for keys, and gives their positions. It refuses any that have gone back.
func (l *Ledger) Observe(keys []dedup.Key, stored Rows) (dedup.StoredOffsets, error) {
	marks := dedup.StoredOffsets{}
	for _, key := range keys {
		if numbers, ok := stored[RowKey{l.conf.Fence.Output, key}]; ok {
			marks[key] = numbers.Mark()
		}
	}
	return marks, l.observe(keys, stored)
}

func (l *Ledger) observe(keys []dedup.Key, stored Rows) (err error) {
	for _, key := range keys {
		delete(l.held, key)
		err = cmp.Or(err, l.advance(key, stored))
	}
	return err
}

// advance adds to what is held of a key, and tells its input.
func (l *Ledger) advance(key dedup.Key, stored Rows) error {
	held := l.held[key]
	if numbers, ok := stored[RowKey{l.conf.Fence.Output, key}]; ok {
		held.Offset = new(numbers.Mark())
	}
	if numbers, ok := stored[RowKey{l.conf.Fence.Output + writesSuffix, key}]; ok {
		held.Writes = numbers[2]
	}
	l.held[key] = held
	if track := l.tracks.Of(key); track != nil {
		return track.Observe(l, l.database, held)
	}
	return nil
}

// Lost tells the inputs that the positions table has gone.
func (l *Ledger) Lost(keys []dedup.Key) error {
	l.database = continuity.Unidentified
	return cmp.Or(l.observe(keys, nil), continuity.ErrWentBack)
}

// RowsFor gives what a transaction stores for marks that have moved, after these messages.
func (l *Ledger) RowsFor(msgs service.MessageBatch, moved dedup.StoredOffsets) Rows {
	rows, f := Rows{}, l.conf.Fence
	for key, mark := range moved {
		rows[RowKey{f.Output, key}] = NumbersOf(mark)
		if last := mark.Last(key.Source); !key.Source.IsLog() && last.Offset >= 0 {
			rows[RowKey{f.Output + readSuffix, key}] = readNote(last)
		}
	}
	if f.Tracker.Trails() { // so a position alone would not show that this transaction was lost
		for _, key := range dedup.Keys(msgs) {
			rows[RowKey{f.Output + writesSuffix, key}] = Numbers{0, noteOffset, l.held[key].Writes + 1, 0}
		}
	}
	// A log's note only shows a fork, so it needn't trail as a position may.
	if n := len(msgs); n > 0 {
		o := message.OriginOf(msgs[n-1])
		if key, ok := dedup.KeyOf(o); ok && key.Source.IsLog() {
			rows[RowKey{f.Output + readSuffix, key}] = readNote(o.Position)
		}
	}
	return rows
}

// Committed takes rows that are now stored.
func (l *Ledger) Committed(rows Rows) {
	for key, numbers := range rows {
		if name, ok := l.conf.Fence.tableOf(key.Output); ok {
			l.claims.stored(key.Key, name)
		} else if key.Output == l.conf.Fence.Output+readSuffix {
			l.read[key.Key] = numbers.read(key.Source).Offset
		} else if key != idKey {
			_ = l.advance(key.Key, rows) // the next write finds out too
		}
	}
}
