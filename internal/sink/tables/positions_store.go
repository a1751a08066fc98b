package tables

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sync/semaphore"

	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/model/message"
)

// positionStore reads the positions table, and decides what is written there.
//
// It is also the output's part in [continuity], so it shares the one connection with the inputs'
// checks. They call its exported methods, and the writer calls the others inside do.
type positionStore struct {
	db     Database
	rules  *rules
	tracks continuity.Tracks
	lock   *semaphore.Weighted
	// These are the writer's.
	connect func(context.Context) error
	open    func(ctx context.Context, create bool) (found bool, err error)
	write   func(context.Context, PositionRows) error

	// The positions table, as it was last seen.
	tableSQL string
	tableOID int64
	opened   bool
	// cache has the rows of a metered database, by reader. If it is stale, a [Swap] fails.
	cache map[string]PositionRows
	// database is the id that was last read.
	database string
	// held is what was last read or stored.
	held map[dedup.Key]continuity.Held
	// read has the offsets of the stored #read rows.
	read      map[dedup.Key]int64
	auditedAt time.Time
	// failingSince is set while Inspect fails.
	failingSince time.Time

	// loaded is what load has last read, and readers are those that it has read.
	loaded  PositionRows
	readers map[string]bool
	staged  stagedState
	stopped stoppedTables

	tables    writtenTables
	located   map[Name]TableID
	gone      *health.Slot
	goneSince time.Time
	// unchecked is set until the written tables have been looked for.
	unchecked bool
}

func newPositionStore(res *service.Resources, r *rules, db Database) *positionStore {
	return &positionStore{
		db: db, rules: r, tracks: continuity.TracksOf(res), lock: semaphore.NewWeighted(1),
		cache: map[string]PositionRows{}, held: map[dedup.Key]continuity.Held{}, read: map[dedup.Key]int64{},
		tables: writtenTables{bySource: map[dedup.Key]map[Name]*writtenTable{}}, located: map[Name]TableID{}, gone: health.NewSlot(res),
		readers: map[string]bool{}, stopped: stoppedTables{res, map[PositionKey]stoppedTable{}},
		staged: stagedState{open: map[dedup.Key]transaction{}},
	}
}

// register has the stream's inputs check this output, until the result is called.
func (s *positionStore) register(res *service.Resources, policy *failure.Policy) (unregister func()) {
	// An output that rejects may be down, and behind a buffer its positions are ahead of its rows.
	if s.rules.Dedup == nil || policy.Mode == failure.Reject || graph.ShapeOf(res).Buffered {
		return continuity.Register(res, nil)
	}
	leave := continuity.Register(res, s)
	return func() {
		leave()
		s.gone.Abandon()
	}
}

// do runs work with the connection to itself.
func (s *positionStore) do(ctx context.Context, work func() error) error {
	return withLock(ctx, s.lock, work)
}

// identified reports whether an input has inspected the positions table. The writer must then
// not create a missing one, which would hide the loss. The input decides whether it should be.
func (s *positionStore) identified() bool { return s.database != "" }

// scan is [Database.ScanPositions]. It returns nil if there is no table.
func (s *positionStore) scan(ctx context.Context, reader string, keys []PositionKey, create bool) (PositionRows, error) {
	if found, err := s.open(ctx, create); !found {
		return nil, err
	}
	stored, err := s.db.ScanPositions(ctx, s.tableSQL, reader, keys)
	s.opened = err == nil // it may have been dropped
	rows := PositionRows{}
	for _, row := range stored {
		if s.tableOID = row.TableOID; row.Format <= PositionsFormat {
			rows[row.Key] = row.Values
		} else if err == nil && s.rules.Dedup.owns(row.Key) {
			err = fmt.Errorf("a later release of Foz wrote format %d there; this one reads up to %d", row.Format, PositionsFormat)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the positions table, %s: %w", s.tableSQL, err)
	}
	if s.rules.Metered {
		s.cache[reader] = rows
	}
	return rows, nil
}

// lookUp gives the rows with these keys, or nil if there is no table.
// Unless reads cost money it uses no cache, so that it sees at once when the table has been restored.
func (s *positionStore) lookUp(ctx context.Context, keys []PositionKey) (PositionRows, error) {
	if !s.rules.Metered {
		return s.scan(ctx, "", keys, !s.identified())
	}
	found := PositionRows{}
	for _, key := range keys {
		if s.cache[key.Group] == nil {
			if rows, err := s.scan(ctx, key.Group, nil, !s.identified()); rows == nil {
				return nil, err
			}
		}
		if values, ok := s.cache[key.Group][key]; ok {
			found[key] = values
		}
	}
	return found, nil
}

// readOffsets gives the stored offsets of partitions, and those of the marks that exist. It refuses offsets that have gone back.
func (s *positionStore) readOffsets(ctx context.Context, partitions []dedup.Key, markKeys []PositionKey) (dedup.StoredOffsets, PositionRows, error) {
	if len(partitions) == 0 {
		return nil, nil, nil
	}
	output := s.rules.Dedup.Output
	keys := slices.Clone(markKeys)
	for _, key := range partitions {
		keys = append(keys, PositionKey{output, key}, PositionKey{output + writesSuffix, key})
	}
	rows, err := s.lookUp(ctx, keys)
	if err != nil {
		return nil, nil, err
	} else if rows == nil { // the table has been dropped
		s.database, err = continuity.Unidentified, continuity.ErrWentBack
	}
	offsets := dedup.StoredOffsets{}
	for _, key := range partitions {
		if values, ok := rows[PositionKey{output, key}]; ok {
			offsets[key] = values.offset()
		}
		delete(s.held, key)
		err = cmp.Or(s.observe(key, rows), err)
	}
	marks := PositionRows{}
	for _, key := range markKeys {
		if values, ok := rows[key]; ok {
			marks[key] = values
		}
		if key == s.rules.Dedup.stagedKey(key.Key) {
			s.staged.set(key.Key, rows[key].transaction())
		}
	}
	return offsets, marks, err
}

// observe adds to what is held of a partition, and tells its input.
func (s *positionStore) observe(key dedup.Key, stored PositionRows) error {
	held := s.held[key]
	if values, ok := stored[PositionKey{s.rules.Dedup.Output, key}]; ok {
		held.Offset = new(values.offset())
	}
	if values, ok := stored[PositionKey{s.rules.Dedup.Output + writesSuffix, key}]; ok {
		held.Writes = values[2]
	}
	s.held[key] = held
	if track := s.tracks.Of(key); track != nil {
		return track.Observe(s, s.database, held)
	}
	return nil
}

// offsetRows gives what a transaction with these messages stores for the offsets that it advances.
func (s *positionStore) offsetRows(msgs service.MessageBatch, advanced dedup.StoredOffsets) PositionRows {
	rows, d := PositionRows{}, s.rules.Dedup
	for key, offset := range advanced {
		rows[PositionKey{d.Output, key}] = offsetValues(offset)
		if last := offset.Last(key.Source); !key.Source.IsLog() && last.Offset >= 0 {
			rows[PositionKey{d.Output + readSuffix, key}] = readValues(last)
		}
	}
	if d.Tracker.Trails() { // so an offset alone would not show that this transaction was lost
		for _, key := range dedup.Keys(msgs) {
			rows[PositionKey{d.Output + writesSuffix, key}] = PositionValues{0, metadataOffset, s.held[key].Writes + 1, 0}
		}
	}
	// The #read row of a transaction log only shows a fork, so it needn't trail as an offset may.
	if n := len(msgs); n > 0 {
		o := message.OriginOf(msgs[n-1])
		if key, ok := dedup.KeyOf(o); ok && key.Source.IsLog() {
			rows[PositionKey{d.Output + readSuffix, key}] = readValues(o.Position)
		}
	}
	return rows
}

// committed takes rows that are now stored.
func (s *positionStore) committed(rows PositionRows) {
	for key, values := range rows {
		if cached := s.cache[key.Group]; cached != nil {
			cached[key] = values
		}
		if name, ok := s.rules.Dedup.tableOf(key.Output); ok {
			s.tables.markStored(key.Key, name)
		} else if key.Output == s.rules.Dedup.Output+readSuffix {
			s.read[key.Key] = values.read(key.Source).Offset
		} else if d := s.rules.Dedup; key == d.stagedKey(key.Key) {
			s.staged.set(key.Key, values.transaction())
		} else if key.Output == d.Output || key.Output == d.Output+writesSuffix {
			_ = s.observe(key.Key, rows) // the next write finds out too
		} else if !s.stopped.update(d, key, values) {
			s.tables.markFed(d, key, values)
		}
	}
}
