package tsql

import (
	"context"
	"database/sql"
	"time"

	"github.com/foz-stream/foz/internal/source/cdc"
	"github.com/foz-stream/foz/internal/source/sqlserver"
)

const databaseSQL = `
select name, user_name(), is_cdc_enabled, coalesce(has_perms_by_name('cdc.change_tables', 'OBJECT', 'SELECT'), 0),
  coalesce(has_perms_by_name(quotename(db_name()), 'DATABASE', 'VIEW DEFINITION'), 0)
from sys.databases where name = db_name()`

// A managed service may lack these two views, or hide them from the user.
// Editions 5 and 12, Azure SQL Database and Fabric, don't let the option be set.
const (
	forkSQL    = `select coalesce(cast(recovery_fork_guid as varchar(36)), '') from sys.database_recovery_status where database_id = db_id()`
	maxTextSQL = `
select cast(value_in_use as bigint) from sys.configurations
where name = 'max text repl size (B)' and cast(serverproperty('EngineEdition') as int) not in (5, 12)`
)

func (s *server) Database(ctx context.Context) (db sqlserver.Database, err error) {
	if err := s.row(ctx, databaseSQL, nil, &db.Name, &db.User, &db.Enabled, &db.Readable, &db.SeesPolicies); err != nil {
		return db, err
	}
	if err := ignoring(s.row(ctx, forkSQL, nil, &db.Fork), viewUnavailable...); err != nil {
		return db, err
	}
	err = ignoring(s.row(ctx, maxTextSQL, nil, &db.MaxText), viewUnavailable...)
	return db, err
}

// tablesSQL has a row for each foreign key of a table, or else one.
const tablesSQL = `
select t.object_id, s.name, t.name, coalesce(has_perms_by_name(quotename(s.name) + '.' + quotename(t.name), 'OBJECT', 'SELECT'), 0),
  coalesce((select sum(p.rows) from sys.partitions p where p.object_id = t.object_id and p.index_id < 2), 0), coalesce(f.referenced_object_id, 0)
from sys.tables t join sys.schemas s on s.schema_id = t.schema_id left join sys.foreign_keys f on f.parent_object_id = t.object_id
where t.is_ms_shipped = 0 order by t.object_id`

func (s *server) Tables(ctx context.Context) (tables []sqlserver.Table, err error) {
	var t sqlserver.Table
	var parent int64
	err = s.query(ctx, tablesSQL, nil, []any{&t.ID, &t.Name.Schema, &t.Name.Table, &t.Readable, &t.Rows, &parent}, func() bool {
		if len(tables) == 0 || tables[len(tables)-1].ID != t.ID {
			tables = append(tables, t)
		}
		if last := &tables[len(tables)-1]; parent != 0 {
			last.Parents = append(last.Parents, parent)
		}
		return true
	})
	return tables, err
}

const codePageSQL = `cast(collationproperty(cast(databasepropertyex(db_name(), 'Collation') as nvarchar(128)), 'CodePage') as int)`

// Built-in types have ids below 256, and every CLR type is of system type 240.
// 35, 167 and 175 are text, varchar and char. Code page 65001 is UTF-8, which loses nothing.
const columnsSQL = `
select c.name,
  case when c.user_type_id < 256 then type_name(c.user_type_id) when c.system_type_id = 240 then '` + sqlserver.CLRType + `' else type_name(c.system_type_id) end,
  c.max_length, c.precision, c.scale, coalesce(c.collation_name, ''), c.is_computed, coalesce(captured.column_ordinal, 0), coalesce(pk.key_ordinal, ix.index_ordinal, 0),
  case when c.system_type_id in (35, 167, 175) and ` + codePageSQL + ` not in (65001, cast(collationproperty(c.collation_name, 'CodePage') as int)) then 1 else 0 end
from sys.columns c
left join cdc.captured_columns captured on captured.object_id = c.object_id and captured.column_name = c.name collate database_default
left join cdc.index_columns ix on ix.object_id = c.object_id and ix.column_name = c.name collate database_default
left join sys.indexes i on i.object_id = c.object_id and i.is_primary_key = 1
left join sys.index_columns pk on pk.object_id = c.object_id and pk.index_id = i.index_id and pk.column_id = c.column_id
where c.object_id = @p1 order by c.column_id`

func (s *server) Columns(ctx context.Context, objectID int64) (columns []sqlserver.Column, err error) {
	var c sqlserver.Column
	fields := []any{&c.Name, &c.Type, &c.Length, &c.Precision, &c.Scale, &c.Collation, &c.Computed, &c.Ordinal, &c.KeyOrdinal, &c.Recoded}
	err = s.query(ctx, columnsSQL, []any{objectID}, fields, func() bool {
		columns = append(columns, c)
		return true
	})
	return columns, err
}

// committedSQL applies the current UTC offset to the server's local time, so it is an hour off across a daylight saving change.
const committedSQL = "todatetimeoffset(m.tran_end_time, datepart(tzoffset, sysdatetimeoffset()))"

// latestSQL is sys.fn_cdc_get_max_lsn, with the time.
const latestSQL = `select top (1) m.start_lsn, ` + committedSQL + ` from cdc.lsn_time_mapping m order by m.start_lsn desc`

func (s *server) Latest(ctx context.Context) (cdc.LSN, time.Time, error) {
	return s.commit(ctx, latestSQL)
}

const commitFromSQL = `select top (1) m.start_lsn, ` + committedSQL + ` from cdc.lsn_time_mapping m where m.start_lsn >= @p1 order by m.start_lsn`

func (s *server) CommitFrom(ctx context.Context, lsn cdc.LSN) (cdc.LSN, time.Time, error) {
	return s.commit(ctx, commitFromSQL, sqlserver.LSNBytes(lsn))
}

func (s *server) commit(ctx context.Context, statement string, args ...any) (cdc.LSN, time.Time, error) {
	var lsn []byte
	var at sql.NullTime
	err := s.row(ctx, statement, args, &lsn, &at)
	return sqlserver.ParseLSN(lsn), at.Time, err
}

func (s *server) Now(ctx context.Context) (now time.Time, err error) {
	err = s.row(ctx, "select sysdatetimeoffset()", nil, &now)
	return now, err
}

const instancesSQL = `
select object_id, source_object_id, capture_instance, sys.fn_cdc_get_min_lsn(capture_instance)
from cdc.change_tables order by create_date`

func (s *server) Instances(ctx context.Context) (instances []sqlserver.Instance, err error) {
	var instance sqlserver.Instance
	var lsn []byte
	err = s.query(ctx, instancesSQL, nil, []any{&instance.ID, &instance.Source, &instance.Name, &lsn}, func() bool {
		instance.Min = sqlserver.ParseLSN(lsn)
		instances = append(instances, instance)
		return true
	})
	return instances, err
}
