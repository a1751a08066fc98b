package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
)

// resumeKeyInterval is how many rows a resumed snapshot may repeat, besides those in flight.
const resumeKeyInterval = 1000

// snapshot is a transaction that sees all that was committed before lsn, and nothing else.
type snapshot struct {
	conn  *pgx.Conn
	lsn   pglogrepl.LSN
	taken time.Time
}

func (s *session) openSnapshot(ctx context.Context, name string, lsn pglogrepl.LSN) error {
	conn, err := s.connect(ctx, &s.monitors.snapshot, "0")
	if err != nil {
		return err
	}
	s.snapshot = &snapshot{conn: conn, lsn: lsn, taken: time.Now()}
	// A sort could fill the server's disk before it returned a row.
	_, err = conn.Exec(ctx, "begin isolation level repeatable read, read only; set transaction snapshot '"+strings.ReplaceAll(name, "'", "''")+"'; set local enable_sort = off; set local jit = off")
	return err
}

func (s *session) endSnapshot(ctx context.Context) {
	if s.snapshot != nil {
		_ = s.snapshot.conn.Close(ctx) // it wrote nothing
		s.snapshot = nil
	}
}

const (
	// A table that was rewritten after the snapshot was taken looks empty to it.
	// pg_class is read as of the snapshot, and the functions as of now.
	intactSQL = `
select coalesce(bool_and(relkind = 'p' or relfilenode = pg_relation_filenode(oid)), false) and $2::text::regclass = $1::oid,
  coalesce(sum(greatest(reltuples, 0)) filter (where relkind = 'r'), 0)::bigint
from pg_class where oid = $1 or oid in (select relid from pg_partition_tree($1::oid))`

	// Logical replication sends no generated columns.
	columnsSQL = `select attname::text, atttypid, atttypmod from pg_attribute where attrelid = $1 and attnum > 0 and not attisdropped and attgenerated = '' order by attnum`
)

// describe locks a table against DDL, and returns its layout and its estimated row count.
func (s *session) describe(ctx context.Context, t *table) (l *layout, estimate int64, err error) {
	conn := s.snapshot.conn
	if _, err := conn.Exec(ctx, "lock table "+t.only()+" in access share mode"); err != nil {
		return nil, 0, err
	}
	var intact bool
	if err := conn.QueryRow(ctx, intactSQL, t.oid, t.sql).Scan(&intact, &estimate); err != nil {
		return nil, 0, err
	} else if !intact {
		return nil, 0, errors.New("the table was rewritten or replaced after the snapshot began, so a new snapshot will be taken")
	}
	relations, err := relationsOf(ctx, conn, t)
	if err != nil {
		return nil, 0, err
	}
	rows, _ := conn.Query(ctx, columnsSQL, t.oid)
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	if err == nil {
		l, err = s.newLayout(ctx, conn, t, columns, relations[0].key())
	}
	return l, estimate, err
}

// order describes the key for [cdc.Dispatcher.StartTable].
func (l *layout) order() (key []string) {
	for _, i := range l.Key {
		if !l.types[i].ordered {
			return nil
		}
		key = append(key, l.Columns[i].Name+" "+l.Columns[i].Type)
	}
	return key
}

// scanSQL leaves it to the server to compare keys, as only it knows their collation.
func (l *layout) scanSQL(ordered, resumed bool) string {
	var columns, key, after []string
	for _, c := range l.Columns {
		columns = append(columns, pgx.Identifier{c.Name}.Sanitize())
	}
	for n, i := range l.Key {
		key, after = append(key, columns[i]), append(after, fmt.Sprintf("$%d", n+1))
	}
	sql := "select " + strings.Join(columns, ", ") + " from " + l.table.only()
	if resumed {
		sql += " where (" + strings.Join(key, ", ") + ") > (" + strings.Join(after, ", ") + ")"
	}
	if ordered {
		sql += " order by " + strings.Join(key, ", ")
	}
	return sql
}

func (s *session) snapshotTable(ctx context.Context, t *table) error {
	s.process.snapshot, s.process.epoch = s.snapshot.lsn, s.dispatcher.Epoch()
	l, estimate, err := s.describe(ctx, t)
	if err != nil {
		return err
	}
	order := l.order()
	snapshot, err := s.dispatcher.StartTable(ctx, l.Table, order, estimate)
	if err != nil {
		return err
	}
	var after [][]byte
	for _, text := range snapshot.After() {
		after = append(after, append([]byte{}, text...))
	}
	// On an error the result is left unread, as the connection is closed.
	result := s.snapshot.conn.PgConn().ExecParams(ctx, l.scanSQL(order != nil, after != nil), after, nil, nil, nil)
	for n := 1; result.NextRow(); n++ {
		l.reset()
		texts := result.Values()
		err = s.checkLease(ctx)
		for i := 0; i < len(texts) && err == nil; i++ {
			l.now[i], err = l.decode(i, value{text: texts[i]})
		}
		if err == nil {
			err = snapshot.Add(ctx, l.now)
		}
		if err != nil {
			return err
		}
		if n%resumeKeyInterval == 0 && order != nil {
			var key []string
			for _, i := range l.Key {
				key = append(key, string(texts[i]))
			}
			snapshot.Reached(key)
		}
	}
	if _, err := result.Close(); err != nil {
		return err
	}
	snapshot.Done()
	return nil
}
