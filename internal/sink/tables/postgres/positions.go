package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/sink/tables"
)

const positionsColumns = `(
  reader text, output text, source text, source_id text, partition integer,
  epoch bigint not null, "offset" bigint not null, "row" bigint not null, messages bigint not null,
  format integer not null, updated_at timestamptz not null,
  primary key (reader, output, source, source_id, partition))`

// notesLock is the advisory lock of the notes on the database and its tables: "foznotes".
const notesLock = 0x666f7a6e6f746573

var (
	// errOvertaken means that the marks have moved since we read them.
	errOvertaken     = errors.New("another consumer has written the same partition meanwhile")
	errPartitionHeld = errors.New("another consumer's transaction holds a partition that is now ours")
	errNotesHeld     = errors.New("another consumer's transaction holds the table of positions")
)

// positions is what we know of the table that holds the fence's marks.
type positions struct {
	sql string // its quoted name; "" until it is found
	oid uint32
	// written is what the open transaction has stored.
	written tables.Rows
}

// findPositions reports whether the table exists, which with create it then does.
func (w *Writer) findPositions(ctx context.Context, create bool) (found bool, err error) {
	for tries := 0; w.positions.sql == ""; tries++ {
		at, oid, err := resolve(ctx, w.conn, tableName{w.conf.Positions.Schema, w.conf.Positions.Table})
		switch {
		case err != nil:
			return false, fmt.Errorf("positions_table: %s", err.Error()) // never a message's own fault
		case oid != 0:
			t, err := w.catalog.load(ctx, w.conn, oid)
			if err != nil {
				return false, err
			}
			w.positions.sql, w.positions.oid = t.sql, oid
			continue
		case !create:
			return false, nil
		case tries > 0:
			return false, errors.New("positions_table: an index, a sequence or a type has its name")
		}
		script := []string{"create table " + quote(at.schema.Name, naming.Fold(w.conf.Positions.Table)) + " " + positionsColumns}
		if !at.schemaExists {
			script = slices.Insert(script, 0, "create schema if not exists "+quote(at.schema.Name))
		}
		if _, err := w.define(ctx, script); err != nil {
			return false, fmt.Errorf("creating the table of positions, %s.%s: %w: allow it, or set positions_table to a schema.table that this user may create",
				at.schema.Name, w.conf.Positions.Table, err)
		}
	}
	return true, nil
}

// keyColumns gives the parameters $1 to $5 of a statement on these rows.
func keyColumns(keys []tables.RowKey) []any {
	var outputs, readers, sources, ids []string
	var partitions []int32
	for _, k := range keys {
		outputs, readers, sources = append(outputs, k.Output), append(readers, k.Group), append(sources, k.Source.Name)
		ids, partitions = append(ids, k.Source.ID), append(partitions, k.Source.Partition)
	}
	return []any{outputs, readers, sources, ids, partitions}
}

const keyArrays = "$1::text[], $2::text[], $3::text[], $4::text[], $5::int[]"

// queryPositions gives the rows that a clause on the table picks.
func (w *Writer) queryPositions(ctx context.Context, clause string, args ...any) (tables.Rows, error) {
	found, _ := w.conn.Query(ctx, `select p.tableoid, output, reader, source, source_id, partition, format, epoch, "offset", "row", messages from `+
		w.positions.sql+" p "+clause, args...)
	rows := tables.Rows{}
	var key tables.RowKey
	var n tables.Numbers
	var format int
	_, err := pgx.ForEachRow(found, []any{
		&w.positions.oid, &key.Output, &key.Group, &key.Source.Name, &key.Source.ID, &key.Source.Partition, &format, &n[0], &n[1], &n[2], &n[3],
	}, func() error {
		if format <= tables.PositionsFormat {
			rows[key] = n
		} else if w.conf.Fence.Owns(key) {
			return fmt.Errorf("a later release of Foz wrote format %d there; this one reads up to %d", format, tables.PositionsFormat)
		}
		return nil
	})
	if err != nil {
		err = fmt.Errorf("reading the table of positions, %s: %w", w.positions.sql, err)
		w.positions.sql = "" // it may have been dropped
	}
	return rows, err
}

// readMarks keeps no copy, so that it sees at once when the table has gone back.
func (w *Writer) readMarks(ctx context.Context, keys []dedup.Key) (dedup.StoredOffsets, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	if found, err := w.findPositions(ctx, !w.ledger.Identified()); err != nil {
		return nil, err
	} else if !found {
		return nil, w.ledger.Lost(keys)
	}
	rows, err := w.queryPositions(ctx, "join unnest("+keyArrays+") as k (output, reader, source, source_id, partition) using (output, reader, source, source_id, partition)",
		keyColumns(w.ledger.RowKeys(keys))...)
	if err != nil {
		return nil, err
	}
	return w.ledger.Observe(keys, rows)
}

func (w *Writer) advanceOver(ctx context.Context, b batch) error {
	if len(b.keys) == 0 {
		return nil
	}
	return w.advance(ctx, b, w.conf.Fence.Tracker.After(b.msgs))
}

// advance stores marks, under the locks of the batch's keys, unless they have
// moved since the batch was compared with them.
func (w *Writer) advance(ctx context.Context, b batch, marks dedup.StoredOffsets) error {
	if now, err := w.readMarks(ctx, b.keys); err != nil {
		return err
	} else if !maps.Equal(now, b.stored) {
		return errOvertaken
	}
	return w.storePositions(ctx, w.ledger.RowsFor(b.msgs, marks.Beyond(b.stored)))
}

// storePositions adds rows to the open transaction.
func (w *Writer) storePositions(ctx context.Context, rows tables.Rows) error {
	if len(rows) == 0 {
		return nil
	}
	keys := slices.Collect(maps.Keys(rows))
	var columns [4][]int64
	for _, key := range keys {
		for i, n := range rows[key] {
			columns[i] = append(columns[i], n)
		}
	}
	_, err := w.conn.Exec(ctx, `
		insert into `+w.positions.sql+` (output, reader, source, source_id, partition, epoch, "offset", "row", messages, format, updated_at)
		select m.*, $10::int, now() from unnest(`+keyArrays+`, $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[]) as m
		on conflict (reader, output, source, source_id, partition) do update
		set (epoch, "offset", "row", messages, format, updated_at) =
		  (excluded.epoch, excluded."offset", excluded."row", excluded.messages, excluded.format, excluded.updated_at)
		where excluded.reader <> ''`,
		append(keyColumns(keys), columns[0], columns[1], columns[2], columns[3], tables.PositionsFormat)...)
	if err != nil {
		return fmt.Errorf("writing the table of positions, %s: %w", w.positions.sql, err)
	}
	maps.Copy(w.positions.written, rows)
	return nil
}

// storeNotes adds rows that other consumers write too. Its lock lets them find us if we freeze.
func (w *Writer) storeNotes(ctx context.Context, rows tables.Rows) error {
	if len(rows) == 0 {
		return nil
	}
	if _, err := w.conn.PgConn().Exec(ctx, lockSQL([]int64{notesLock})).ReadAll(); sqlState(err) == lockNotAvailable {
		return errNotesHeld
	} else if err != nil {
		return err
	}
	return w.storePositions(ctx, rows)
}

// MarkSettled stores the marks that no batch will bring.
func (w *Writer) MarkSettled(ctx context.Context) error {
	// Taken under the ledger, as the input may otherwise go back before they are stored.
	return w.ledger.Do(ctx, func() (err error) {
		marks := w.conf.Fence.Tracker.Settled()
		if len(marks) == 0 {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, slowAfter)
		defer cancel()
		b := batch{keys: slices.Collect(maps.Keys(marks))}
		if err := w.Connect(ctx); err != nil {
			return err
		}
		if b.stored, err = w.readMarks(ctx, b.keys); err != nil {
			return err
		}
		return w.transact(ctx, b, func() ([]row, error) { return nil, w.advance(ctx, b, marks) })
	})
}

// lockIDs gives an advisory lock for each key, in an order that can't deadlock.
// Unlike a row's lock, it needs no row, and its holder can be found.
func (w *Writer) lockIDs(keys []dedup.Key) (ids []int64) {
	for _, k := range keys {
		hash := fnv.New64a()
		_, _ = fmt.Fprintf(hash, "%q %q %q %q %d", k.Group, w.conf.Fence.Output, k.Source.Name, k.Source.ID, k.Source.Partition)
		ids = append(ids, int64(hash.Sum64()>>1))
	}
	slices.Sort(ids)
	return ids
}

func lockSQL(ids []int64) string {
	if len(ids) == 0 {
		return ""
	}
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.FormatInt(id, 10)
	}
	return "select pg_advisory_xact_lock(id) from unnest('{" + strings.Join(texts, ",") + "}'::bigint[]) as id; "
}

// evict ends the sessions that hold these locks and wait for their client:
// those of a consumer that froze, or was cut off, inside a transaction.
func (w *Writer) evict(ctx context.Context, locks []int64, held error) error {
	ended, err := w.conn.Exec(ctx, `
		select pg_terminate_backend(pid) from pg_stat_activity
		where datname = current_database() and wait_event_type = 'Client' and xact_start < now() - interval '4s' and pid in (
		  select pid from pg_locks where locktype = 'advisory' and granted and objsubid = 1
		    and (classid::bigint << 32 | objid::bigint) = any($1::bigint[]))`, locks)
	switch {
	case err != nil:
		return fmt.Errorf("%w, and ending it failed: %w", held, err)
	case ended.RowsAffected() == 0:
		return held
	}
	return fmt.Errorf("%w; it was waiting for its client, so its session has been ended", held)
}

func (w *Writer) reportSkips(b batch, rows []row) {
	skips, last := 0, 0
	for i, r := range rows {
		if r.skipped {
			skips, last = skips+1, i
		}
	}
	if skips > 0 {
		w.reporter.Skipped(skips, b.msgs[last], w.positions.sql, literal)
	}
}
