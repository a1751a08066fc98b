package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	client "github.com/foz-stream/foz/internal/client/postgres"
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
	if code := client.SQLState(result.Err); code == client.UndefinedColumn || code == client.UndefinedTable {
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
