package postgres

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// A table is read in chunks while its changes flow, much as in Netflix's DBLog paper. A worker (worker.go) reads each chunk
// in a transaction of its own, and notes where the WAL ends once it has its snapshot. The stream sends the chunk when it
// has passed that LSN, and so has sent every change that the chunk has seen. It leaves out the rows that have been changed
// by a transaction that the chunk has not seen, as the destination already has those in a later version.
//
// A table with no key, or with one that a query can't go on from, is a single chunk.

const (
	// maxJobs is how many tables are queued for the workers, so that small ones follow each other without a pause.
	maxJobs = 64
	// A job keeps up to this many changes, or bytes of them.
	maxNoted, maxNotedBytes = 20_000, 4 << 20

	// A chunk has as many rows as the outputs take in about chunkTime, which is what it can delay a change by.
	firstChunk, lastChunk, chunkTime = 1000, 32_000, 250 * time.Millisecond
)

// job is the reading of one table.
type job struct {
	// These never change, and workers use them.
	ctx        context.Context
	table      table
	shape      *cdc.Shape
	types      []*pgType
	ordered    bool
	mustSee    []uint32
	chunkRows  atomic.Int64
	warnedLock atomic.Bool

	cancel   context.CancelFunc
	snapshot *cdc.TableSnapshot
	// first is the first key range that has not been sent in full.
	first *keyRange
	// noted are the table's changes since the transactions in unnoted.
	noted      []notedChange
	notedBytes int
	unnoted    []uint32
	slab       cdc.Slab
}

// notedChange has a changed row's key, or the whole row if it has none.
type notedChange struct {
	xid     uint32
	key     string
	row     cdc.Encoded
	deleted bool
}

// keyRange is the part of a table that one worker reads: the keys past after, and up to upTo. Either is nil at an end of the table.
type keyRange struct {
	job   *job
	after []string
	// The worker sets these before it sends a chunk.
	bounded bool
	upTo    []string
	next    *keyRange
	// unsent has a token for each chunk that is read and not sent.
	unsent chan struct{}

	// These are the stream's.
	reached []string
	done    bool
}

func (j *job) newRange(after []string) *keyRange {
	return &keyRange{job: j, after: after, reached: after, unsent: make(chan struct{}, 2)}
}

func (j *job) note(xid uint32, l *layout, old, now change.Row, recent *recentCommits) error {
	if len(j.noted) >= maxNoted || j.notedBytes >= maxNotedBytes {
		j.forget(recent)
	}
	for i, r := range []change.Row{old, now} {
		if r == nil {
			continue
		}
		noted := notedChange{xid: xid, deleted: i == 0}
		if len(l.Key) > 0 {
			key, _ := l.AppendKey(nil, r) // if the new row lacks the key, it has that of the old one
			noted.key = string(key)
		} else if row, err := l.Encode(&j.slab, r); err != nil {
			return err
		} else {
			noted.row = row
		}
		j.noted, j.notedBytes = append(j.noted, noted), j.notedBytes+len(noted.key)+noted.row.Size()
	}
	return nil
}

// forget makes the job refuse any chunk that has not seen all transactions so far.
func (j *job) forget(recent *recentCommits) {
	j.noted, j.notedBytes, j.unnoted = nil, 0, slices.Clone(recent.xids)
}

func (s *stream) endJob(t *table) {
	s.jobs[t].cancel()
	delete(s.jobs, t)
	s.rescan = true
}

// startJobs ends the jobs that are of no more use, and queues the tables that are due.
func (s *stream) startJobs(ctx context.Context) error {
	due, changed, err := s.dispatcher.Due(ctx)
	if changed {
		s.due, s.rescan = due, true
	}
	if err != nil || !s.rescan {
		return err
	}
	for t, j := range s.jobs {
		if !j.snapshot.Current() {
			s.endJob(t)
		}
	}
	altered := s.latest()
	for _, i := range s.due {
		t := s.tables[i]
		if len(s.jobs) < maxJobs && s.jobs[t] == nil && altered[t.name] == nil && t.Readable && !t.RowSecurity && s.dispatcher.Table(t.name).Phase == cdc.Snapshotting {
			if err := s.startJob(ctx, t); err != nil {
				return err
			}
		}
	}
	s.rescan = false
	return nil
}

func (s *stream) startJob(ctx context.Context, t *table) (err error) {
	j := &job{table: *t, shape: s.dispatcher.Table(t.name).Shape, mustSee: slices.Concat(s.process.recent.xids, s.awaiting)}
	l, err := s.layoutOf(ctx, t, j.shape)
	if errors.Is(err, errAltered) {
		return nil // the next poll finds out how
	} else if err != nil {
		return err
	}
	rows := t.estimate()
	j.types = l.types
	order := l.order()
	if j.snapshot, err = s.dispatcher.StartTable(l.Table, order, rows); err != nil {
		return err
	}
	j.table.Rows, j.ordered, j.first = rows, order != nil, j.newRange(j.snapshot.After())
	j.chunkRows.Store(firstChunk)
	j.ctx, j.cancel = context.WithCancel(ctx)
	s.jobs[t] = j
	s.pool.queue(j.first)
	return nil
}

// sendChunks sends the chunks that the stream has reached.
func (s *stream) sendChunks(ctx context.Context, reached pglogrepl.LSN) error {
	for sent := true; sent; {
		sent = false
		for _, w := range s.pool.workers {
			if w.next == nil && len(w.pieces) > 0 {
				w.next = (<-w.pieces).chunk
			}
			if c := w.next; c != nil && (c.lsn <= reached || c.job.ctx.Err() != nil) {
				if err := s.sendChunk(ctx, w, c); err != nil {
					return err
				}
				w.next, sent = nil, true
			}
		}
	}
	return nil
}

func (s *stream) sendChunk(ctx context.Context, w *worker, c *chunk) error {
	j, t, start := c.job, s.byOID[c.job.table.OID], time.Now()
	usable := j.ctx.Err() == nil && j.snapshot.Current() && !c.outdated && c.snapshot.seesAll(j.unnoted)
	if !usable && s.jobs[t] == j {
		s.endJob(t)
	}
	if c.outdated {
		s.nextPoll = time.Time{}
	}
	unseen, changed := []notedChange(nil), map[string]bool{}
	for _, noted := range j.noted {
		if usable && !c.snapshot.sees(noted.xid) {
			unseen, changed[noted.key] = append(unseen, noted), true
		}
	}
	keyless := len(j.shape.Key) == 0
	var p piece
	for !p.end {
		var err error
		if p, err = s.nextPiece(ctx, w); err != nil {
			return err
		}
		for i := 0; i < len(p.rows) && usable; i++ {
			if keyless || !changed[string(p.rows[i].Key())] {
				if err := j.snapshot.AddEncoded(ctx, p.rows[i]); err != nil {
					return err
				}
			}
		}
	}
	if <-c.unsent; !usable {
		return nil
	} else if err := j.ctx.Err(); err != nil { // the worker may have been cut short
		return err
	}

	if took := time.Since(start); took < chunkTime/2 {
		j.chunkRows.Store(min(2*j.chunkRows.Load(), lastChunk))
	} else if took > 2*chunkTime {
		j.chunkRows.Store(max(j.chunkRows.Load()/2, firstChunk))
	}
	for c.reached, c.done = p.key, p.key == nil; j.first != nil && j.first.done; {
		j.first = j.first.next
	}
	if j.first != nil {
		j.snapshot.Reached(j.first.reached)
		return nil
	}
	s.endJob(t)
	return j.snapshot.Done(func() (err error) {
		for i := 0; i < len(unseen) && keyless && err == nil; i++ {
			err = j.snapshot.Repeat(ctx, unseen[i].deleted, unseen[i].row)
		}
		return err
	})
}

func (s *stream) nextPiece(ctx context.Context, w *worker) (piece, error) {
	if err := s.checkLease(ctx); err != nil {
		return piece{}, err
	}
	if len(w.pieces) == 0 {
		if err := s.dispatcher.Flush(ctx); err != nil {
			return piece{}, err
		}
	}
	select {
	case p := <-w.pieces:
		return p, nil
	case <-ctx.Done():
		return piece{}, ctx.Err()
	}
}
