package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/source/cdc"
)

const (
	// A worker is up to maxPieces ahead of the stream. A piece ends at pieceRows rows or pieceBytes bytes.
	maxPieces, pieceRows, pieceBytes = 64, 512, 128 << 10
	// rangeRows is the size of the key ranges that several workers share a table by.
	rangeRows = 100_000
	// idleTime is how long a worker keeps a connection that it doesn't use.
	idleTime = 2 * time.Second
)

// pool is the workers that read tables.
type pool struct {
	workers []*worker
	ranges  chan *keyRange
	// wake asks for the stream to be woken, after the WAL has been flushed if unflushed is set.
	wake      chan struct{}
	unflushed atomic.Bool
}

// worker reads chunks on a connection of its own.
type worker struct {
	*session
	monitor connMonitor
	conn    *pgx.Conn
	pieces  chan piece
	// next is the stream's: the chunk whose rows come next in pieces.
	next *chunk
}

// chunk is rows that were read in one snapshot, all of whose transactions were committed before lsn.
type chunk struct {
	*keyRange
	snapshot snapshot
	lsn      pglogrepl.LSN
	// unflushed is set if the stream can't reach lsn until more WAL is written.
	unflushed bool
	// outdated is set, and there are no rows, if the table has been altered.
	outdated bool
}

// piece is the start of a chunk, some of its rows, or its end.
type piece struct {
	chunk *chunk
	rows  []cdc.Encoded
	end   bool
	// key is the chunk's last, or nil if its range has no more rows.
	key []string
}

func newPool(s *session) *pool {
	p := &pool{ranges: make(chan *keyRange, 2*maxJobs), wake: make(chan struct{}, 1)}
	for range s.conf.SnapshotWorkers {
		p.workers = append(p.workers, &worker{session: s, pieces: make(chan piece, maxPieces)})
	}
	return p
}

// queue never blocks: the ranges of jobs that have ended may still be in the way.
func (p *pool) queue(r *keyRange) {
	select {
	case p.ranges <- r:
	default:
		go func() {
			select {
			case p.ranges <- r:
			case <-r.job.ctx.Done():
			}
		}()
	}
}

// startWorkers starts the pool. An error ends the session.
func (s *session) startWorkers() {
	for _, w := range s.pool.workers {
		s.workers.Go(func() { s.cancel(w.run(s.ctx)) })
	}
	s.workers.Go(func() { s.cancel(s.wakeStream(s.ctx)) })
}

// wakeStream has the server send how far the WAL has been read, as the stream looks for chunks only when a message comes.
func (s *session) wakeStream(ctx context.Context) (err error) {
	for err == nil {
		select {
		case <-s.pool.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
		if s.pool.unflushed.Swap(false) {
			s.mu.Lock()
			_, err = s.mark(ctx)
			s.mu.Unlock()
		}
		if err == nil {
			err = s.sendStatus(ctx, true)
		}
	}
	return err
}

func (w *worker) run(ctx context.Context) error {
	defer w.disconnect()
	for {
		select {
		case r := <-w.pool.ranges:
			if err := w.readRange(ctx, r); err != nil && r.job.ctx.Err() == nil {
				return fmt.Errorf("snapshot of %v: %w", r.job.table.name, err)
			} else if err != nil {
				w.disconnect()
			}
		case <-time.After(idleTime):
			w.disconnect()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *worker) disconnect() {
	if w.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		w.monitor.pid.Store(0)
		_ = w.conn.Close(ctx) // it wrote nothing
		w.conn = nil
	}
}

func (w *worker) readRange(ctx context.Context, r *keyRange) (err error) {
	j := r.job
	if err := j.ctx.Err(); err != nil {
		return err
	}
	l := w.newLayout(&j.table, j.shape, j.types)
	if w.conn == nil {
		w.conn, err = w.connect(j.ctx, &w.monitor, "0")
	}
	for after, first := r.after, true; err == nil && (first || after != nil); first = false {
		select {
		case r.unsent <- struct{}{}:
		case <-j.ctx.Done():
			return nil
		}
		var c *chunk
		if c, err = w.begin(r); client.SQLState(err) == client.LockNotAvailable { // other tables may be free
			return w.postpone(r, after)
		} else if err == nil && !c.outdated && !r.bounded {
			err = w.split(r, l)
		}
		if err == nil {
			after, err = w.readChunk(ctx, c, l, after)
		}
	}
	return err
}

// postpone queues the rest of a range again.
func (w *worker) postpone(r *keyRange, after []string) error {
	if !r.job.warnedLock.Swap(true) {
		w.log.Warnf("Snapshot of %v: waiting for a lock on the table", r.job.table.name)
	}
	<-r.unsent
	r.after = after
	_, err := w.conn.PgConn().Exec(r.job.ctx, "rollback").ReadAll()
	w.pool.queue(r)
	return err
}

// beginSQL locks the table before it takes its snapshot, to which a table that is rewritten later would look empty.
// A sort could fill the server's disk before it returned a row.
const beginSQL = `begin isolation level repeatable read, read only; set local lock_timeout = '1s'; set local enable_sort = off; lock table %s in access share mode;
select txid_current_snapshot(), pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn(),
  (select ` + signatureSQL + ` from pg_class c where oid = %d and oid = to_regclass(%s))`

// begin opens a transaction that sees all changes that were sent before the job began.
func (w *worker) begin(r *keyRange) (*chunk, error) {
	j, t := r.job, &r.job.table
	for script := ""; ; script = "rollback; " {
		c := &chunk{keyRange: r}
		results, err := w.conn.PgConn().Exec(j.ctx, script+fmt.Sprintf(beginSQL, t.only(), t.OID, literal(t.SQL))).ReadAll()
		if code := client.SQLState(err); code == client.UndefinedTable || code == client.UndefinedSchema {
			c.outdated = true
			return c, nil
		} else if err != nil {
			return nil, err
		}
		row := results[len(results)-1].Rows[0]
		if c.snapshot, err = parseSnapshot(string(row[0])); err == nil {
			c.lsn, err = pglogrepl.ParseLSN(string(row[1]))
		}
		if c.outdated = string(row[3]) != t.Signature; err != nil || c.snapshot.seesAll(j.mustSee) {
			c.unflushed = string(row[2]) == "t"
			return c, err
		}
		if err := retry.Sleep(j.ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// split leaves the rest of a large table to another worker.
func (w *worker) split(r *keyRange, l *layout) error {
	if r.bounded = true; len(w.pool.workers) == 1 || !r.job.ordered {
		return nil
	}
	sql, params := l.scanSQL(l.keyColumns(), r.after, nil)
	result := w.conn.PgConn().ExecParams(r.job.ctx, fmt.Sprintf("%s offset %d limit 1", sql, rangeRows), params, nil, nil, nil).Read()
	if len(result.Rows) > 0 {
		var last []string
		for _, text := range result.Rows[0] {
			last = append(last, string(text))
		}
		r.next, r.upTo = r.job.newRange(last), last
		w.pool.queue(r.next)
	}
	return result.Err
}

// readChunk returns the last key, or nil if the range has no more rows.
func (w *worker) readChunk(ctx context.Context, c *chunk, l *layout, after []string) (last []string, err error) {
	if err := w.send(ctx, piece{chunk: c}); err != nil {
		return nil, err
	}
	if c.unflushed {
		w.pool.unflushed.Store(true)
	}
	select {
	case w.pool.wake <- struct{}{}:
	default:
	}
	var end piece
	if !c.outdated {
		end, err = w.readRows(ctx, c, l, after)
	}
	if err == nil {
		_, err = w.conn.PgConn().Exec(c.job.ctx, "rollback").ReadAll()
	}
	if err != nil && c.job.ctx.Err() == nil { // the stream must not take the chunk for complete
		return nil, err
	}
	end.end = true
	return end.key, errors.Join(err, w.send(ctx, end))
}

// readRows returns the last piece, unsent. On an error the result is left unread, as the connection is closed.
func (w *worker) readRows(ctx context.Context, c *chunk, l *layout, after []string) (p piece, err error) {
	sql, params := l.scanSQL(l.quotedColumns(), after, c.upTo)
	limit := int64(-1)
	if c.job.ordered {
		limit = c.job.chunkRows.Load()
		sql += fmt.Sprint(" limit ", limit)
	}
	var slab cdc.Slab
	var bytes int
	result := w.conn.PgConn().ExecParams(c.job.ctx, sql, params, nil, nil, nil)
	for n := int64(1); result.NextRow(); n++ {
		if len(p.rows) == pieceRows || bytes >= pieceBytes {
			if err := w.send(ctx, p); err != nil {
				return p, err
			}
			p, bytes = piece{rows: make([]cdc.Encoded, 0, len(p.rows))}, 0
		}
		texts := result.Values()
		row, err := l.encode(&slab, texts)
		if err != nil {
			return p, err
		}
		p.rows, bytes = append(p.rows, row), bytes+row.Size()
		for i := 0; n == limit && i < len(l.Key); i++ {
			p.key = append(p.key, string(texts[l.Key[i]]))
		}
	}
	_, err = result.Close()
	return p, err
}

func (w *worker) send(ctx context.Context, p piece) error {
	select {
	case w.pieces <- p:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
