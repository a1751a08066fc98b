package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/model/change"
)

// sequencesSQL gives a sequence once for the column that owns it, and once for each other whose default uses it.
const sequencesSQL = `
select format('%I.%I', n.nspname, c.relname), coalesce(a.attrelid, 0), coalesce(a.attname, ''), s.seqincrement,
  has_schema_privilege(n.oid, 'usage') and has_sequence_privilege(c.oid, 'select')
from pg_sequence s join pg_class c on c.oid = s.seqrelid join pg_namespace n on n.oid = c.relnamespace
  left join lateral (
    select refobjid, refobjsubid from pg_depend
    where classid = 'pg_class'::regclass and objid = c.oid and refclassid = 'pg_class'::regclass and deptype in ('a', 'i')
    union select adrelid, adnum from pg_depend join pg_attrdef d on d.oid = objid
    where classid = 'pg_attrdef'::regclass and refclassid = 'pg_class'::regclass and refobjid = c.oid) as used (relation, number) on true
  left join pg_attribute a on a.attrelid = relation and a.attnum = number
where c.relpersistence <> 't' order by 1`

// Sequences lists a database's sequences.
func Sequences(ctx context.Context, conn *pgx.Conn) ([]change.Sequence, error) {
	rows, _ := conn.Query(ctx, sequencesSQL) // its error comes with the rows
	all, err := pgx.CollectRows(rows, func(r pgx.CollectableRow) (s change.Sequence, _ error) {
		return s, r.Scan(&s.Name, &s.Table, &s.Column, &s.Increment, &s.Readable)
	})
	for i := 0; i < len(all) && err == nil; i++ {
		if s := &all[i]; s.Readable { // pg_sequences would not show where an unused one has been restarted
			err = conn.QueryRow(ctx, "select last_value, is_called from "+s.Name).Scan(&s.Last, &s.Called)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the sequences: %w", err)
	}
	return all, nil
}
