package tsql

import (
	"context"

	"github.com/foz-stream/foz/internal/source/sqlserver"
)

// Before SQL Server 2022, UNMASK is only for a whole database.
const maskedSQL = `
select c.name from sys.masked_columns c
where c.object_id = @p1 and c.is_masked = 1
  and coalesce(has_perms_by_name(quotename(db_name()), 'DATABASE', 'UNMASK'), 0) = 0
  and coalesce(has_perms_by_name(quotename(object_schema_name(c.object_id)) + '.' + quotename(object_name(c.object_id)), 'OBJECT', 'UNMASK', quotename(c.name), 'COLUMN'), 0) = 0
order by c.column_id`

func (s *server) Masked(ctx context.Context, objectID int64) ([]string, error) {
	return s.names(ctx, maskedSQL, objectID)
}

// A predicate of type 0 filters; the others block writes.
const policiesSQL = `
select p.name from sys.security_policies p join sys.security_predicates f on f.object_id = p.object_id
where f.target_object_id = @p1 and f.predicate_type = 0 and p.is_enabled = 1 order by p.name`

func (s *server) Policies(ctx context.Context, objectID int64) ([]string, error) {
	return s.names(ctx, policiesSQL, objectID)
}

// names reads a view that was added in SQL Server 2016. Earlier servers also lack the feature that it lists.
func (s *server) names(ctx context.Context, statement string, objectID int64) (names []string, err error) {
	var name string
	err = s.query(ctx, statement, []any{objectID}, []any{&name}, func() bool {
		names = append(names, name)
		return true
	})
	return names, ignoring(err, noSuchObject)
}

const storedSQL = `select coalesce(sum(p.rows), 0) from sys.partitions p where p.object_id = @p1 and p.index_id < 2`

// Count reads the catalog before and after, as the table may be written to in between.
func (s *server) Count(ctx context.Context, t sqlserver.Table) (visible, stored int64, err error) {
	var before, after int64
	if err := s.row(ctx, storedSQL, []any{t.ID}, &before); err != nil {
		return 0, 0, err
	}
	if err := s.row(ctx, "select count_big(*) from "+sqlserver.Quote(t.Name.Schema, t.Name.Table), nil, &visible); err != nil {
		return 0, 0, err
	}
	err = s.row(ctx, storedSQL, []any{t.ID}, &after)
	return visible, min(before, after), err
}
