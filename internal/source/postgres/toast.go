package postgres

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/change"
)

// fetchToast fills in a row's unchanged TOAST values from the table as it is now. If the row has
// since been changed or deleted, that change is in the WAL too, so the destination ends up right.
func (s *stream) fetchToast(ctx context.Context, l *layout, c *rowChange, r change.Row) error {
	if len(l.Key) == 0 {
		return nil
	}
	var absent []int
	var wanted, conditions []string
	var key [][]byte
	for i, v := range r {
		if v.Kind == change.Absent {
			absent, wanted = append(absent, i), append(wanted, pgx.Identifier{l.Columns[i].Name}.Sanitize())
		}
	}
	for _, i := range l.Key {
		value := c.now[i]
		if value.unchanged && c.old != nil {
			value = c.old[i]
		}
		key = append(key, value.text)
		conditions = append(conditions, fmt.Sprintf("%s = $%d", pgx.Identifier{l.Columns[i].Name}.Sanitize(), len(key)))
	}
	if err := s.awaitVisible(ctx); err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	sql := "select " + strings.Join(wanted, ", ") + ", pg_current_wal_insert_lsn() from " + l.table.only() + " where " + strings.Join(conditions, " and ")
	result := s.admin.PgConn().ExecParams(ctx, sql, key, nil, nil, nil).Read()
	if client.SQLState(result.Err) == client.UndefinedColumn {
		s.log.Warnf("A row of %v is sent without its unchanged TOAST values, because the table has since been altered: %v", l.Name, result.Err)
		return nil
	}
	if result.Err != nil || len(result.Rows) == 0 {
		return result.Err
	}
	if err := s.process.toastRead.Scan(result.Rows[0][len(absent)]); err != nil {
		return err
	}
	for n, i := range absent {
		var err error
		if r[i], err = l.decode(i, value{text: result.Rows[0][n]}); err != nil {
			return err
		}
	}
	return nil
}

// visibleSQL widens the WAL's 32-bit transaction id to the nearest 64-bit one.
const visibleSQL = `
select txid_visible_in_snapshot(latest + ($1::bigint - latest)::bit(32)::int, now)
from txid_current_snapshot() as now, txid_snapshot_xmax(now) as latest`

// awaitVisible waits until queries see the current transaction. A commit reaches the WAL before other sessions see it.
func (s *stream) awaitVisible(ctx context.Context) error {
	for s.visible != s.begun.Xid {
		var visible bool
		s.mu.Lock()
		err := s.admin.QueryRow(ctx, visibleSQL, int64(s.begun.Xid)).Scan(&visible)
		s.mu.Unlock()
		if visible {
			s.visible = s.begun.Xid
		} else if err == nil {
			err = retry.Sleep(ctx, 10*time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
