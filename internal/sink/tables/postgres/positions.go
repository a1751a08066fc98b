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

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// metadataLock is the advisory lock of the metadata rows that all consumers write: "foznotes".
const metadataLock = 0x666f7a6e6f746573

var (
	errPartitionHeld = errors.New("another consumer's transaction holds a partition that is now ours")
	errMetadataHeld  = errors.New("another consumer's transaction holds the positions table")
)

// keyColumns gives the parameters $1 to $5 of a statement on these rows.
func keyColumns(keys []tables.PositionKey) []any {
	var outputs, readers, sources, ids []string
	var partitions []int32
	for _, k := range keys {
		outputs, readers, sources = append(outputs, k.Output), append(readers, k.Group), append(sources, k.Source.Name)
		ids, partitions = append(ids, k.Source.ID), append(partitions, k.Source.Partition)
	}
	return []any{outputs, readers, sources, ids, partitions}
}

const keyArrays = "$1::text[], $2::text[], $3::text[], $4::text[], $5::int[]"

func (d *dialect) ScanPositions(ctx context.Context, table, reader string, keys []tables.PositionKey) (stored []tables.StoredPosition, err error) {
	clause, args := "where reader in ($1, '')", []any{reader}
	if reader == tables.AllReaders {
		clause, args = "", nil
	} else if keys != nil {
		clause = "join unnest(" + keyArrays + ") as k (output, reader, source, source_id, partition) using (output, reader, source, source_id, partition)"
		args = keyColumns(keys)
	}
	rows, _ := d.conn.Query(ctx, `select p.tableoid::bigint, output, reader, source, source_id, partition, format, epoch, "offset", "row", messages from `+
		table+" p "+clause, args...)
	var row tables.StoredPosition
	key, v := &row.Key, &row.Values
	_, err = pgx.ForEachRow(rows, []any{
		&row.TableOID, &key.Output, &key.Group, &key.Source.Name, &key.Source.ID, &key.Source.Partition, &row.Format, &v[0], &v[1], &v[2], &v[3],
	}, func() error {
		stored = append(stored, row)
		return nil
	})
	return stored, err
}

// storeOffsets needs the locks of the batch's partitions.
func (d *dialect) storeOffsets(ctx context.Context, b *batch) error {
	rows, err := b.Offsets(ctx)
	if err != nil {
		return err
	}
	return d.storePositions(ctx, b.PositionsTable(), rows)
}

// storePositions adds rows to the open transaction.
func (d *dialect) storePositions(ctx context.Context, table string, rows tables.PositionRows) error {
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
	_, err := d.conn.Exec(ctx, `
		insert into `+table+` (output, reader, source, source_id, partition, epoch, "offset", "row", messages, format, updated_at)
		select m.*, $10::int, now() from unnest(`+keyArrays+`, $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[]) as m
		on conflict (reader, output, source, source_id, partition) do update
		set (epoch, "offset", "row", messages, format, updated_at) =
		  (excluded.epoch, excluded."offset", excluded."row", excluded.messages, excluded.format, excluded.updated_at)
		where excluded.reader <> ''`,
		append(keyColumns(keys), columns[0], columns[1], columns[2], columns[3], tables.PositionsFormat)...)
	if err != nil {
		return fmt.Errorf("writing the positions table, %s: %w", table, err)
	}
	return nil
}

// storeMetadata adds rows that other consumers write too. Its lock lets them find us if we freeze.
func (d *dialect) storeMetadata(ctx context.Context, b *batch) error {
	if err := d.storePositions(ctx, b.PositionsTable(), b.Marks()); err != nil {
		return err
	}
	rows := b.Metadata()
	if len(rows) == 0 {
		return nil
	}
	if _, err := d.conn.PgConn().Exec(ctx, lockSQL([]int64{metadataLock})).ReadAll(); client.SQLState(err) == client.LockNotAvailable {
		return errMetadataHeld
	} else if err != nil {
		return err
	}
	return d.storePositions(ctx, b.PositionsTable(), rows)
}

// lockIDs gives an advisory lock for each key, in an order that can't deadlock.
// Unlike a row's lock, it needs no row, and its holder can be found.
func (d *dialect) lockIDs(keys []dedup.Key) (ids []int64) {
	for _, k := range keys {
		hash := fnv.New64a()
		_, _ = fmt.Fprintf(hash, "%q %q %q %q %d", k.Group, d.conf.Dedup.Output, k.Source.Name, k.Source.ID, k.Source.Partition)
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
func (d *dialect) evict(ctx context.Context, locks []int64, held error) error {
	ended, err := d.conn.Exec(ctx, `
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
