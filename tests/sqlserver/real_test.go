package sqlserver

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/foz-stream/foz/internal/source/sqlserver/tsql"
	"github.com/foz-stream/foz/tests/rig"
)

// realDSN is a sysadmin's, on a server whose Agent runs.
var realDSN = os.Getenv("FOZ_TEST_SQLSERVER")

// useRealServer has the bed make each change in a database of its own too, and Foz read that.
func (b *bed) useRealServer(t *testing.T) {
	config, err := tsql.ParseDSN(realDSN)
	rig.Check(t, err)
	master, name := sql.OpenDB(mssql.NewConnectorConfig(config)), rig.Name("foz")
	_, err = master.Exec("create database " + name + " collate Latin1_General_CI_AS")
	rig.Check(t, err)
	config.Database = name
	b.real, b.dial = sql.OpenDB(mssql.NewConnectorConfig(config)), tsql.Dialer(config)
	t.Cleanup(func() {
		defer master.Close()
		b.exec("exec sys.sp_cdc_disable_db")
		rig.Check(t, b.real.Close())
		_, err := master.Exec(fmt.Sprintf("alter database %s set single_user with rollback immediate; drop database %[1]s", name))
		rig.Check(t, err)
	})
	b.exec("exec sys.sp_cdc_enable_db")
	b.exec("create table mark (id int identity primary key)")
	b.exec("exec sys.sp_cdc_enable_table @source_schema = 'dbo', @source_name = 'mark', @role_name = null")
}

// exec does nothing where there is only the model.
func (b *bed) exec(format string, args ...any) {
	b.t.Helper()
	if b.real != nil {
		_, err := b.real.ExecContext(context.Background(), fmt.Sprintf(format, args...))
		rig.Check(b.t, err)
	}
}

// create makes a table. Its columns are as parseColumn reads them.
func (b *bed) create(name string, columns ...string) {
	b.t.Helper()
	b.model.create(name, columns...)
	var parts, key []string
	for _, text := range columns {
		c := parseColumn(text)
		if _, expression, _ := strings.Cut(text, " as "); c.Computed {
			text = c.Name + " as " + expression
		} else if strings.HasSuffix(text, " key") {
			text, key = strings.TrimSuffix(text, "key")+"not null", append(key, c.Name)
		}
		parts = append(parts, text)
	}
	if key != nil {
		parts = append(parts, "primary key ("+strings.Join(key, ", ")+")")
	}
	b.exec("create table %s (%s)", name, strings.Join(parts, ", "))
}

func (b *bed) addColumn(name, column string) {
	b.t.Helper()
	b.model.addColumn(name, column)
	b.exec("alter table %s add %s", name, column)
}

func (b *bed) enable(name, as string) {
	b.t.Helper()
	b.model.enable(name, as)
	b.exec("exec sys.sp_cdc_enable_table @source_schema = 'dbo', @source_name = '%s', @capture_instance = '%s', @role_name = null", name, as)
}

func (b *bed) disable(name, as string) {
	b.t.Helper()
	b.model.disable(as)
	b.exec("exec sys.sp_cdc_disable_table @source_schema = 'dbo', @source_name = '%s', @capture_instance = '%s'", name, as)
}

// write commits statements as one transaction, which the capture job has yet to see.
func (b *bed) write(statements ...statement) {
	b.t.Helper()
	b.model.commit(statements...)
	var texts []string
	for _, s := range statements {
		texts = append(texts, s.sql())
	}
	b.exec("set xact_abort on; begin transaction; %s; commit", strings.Join(texts, "; "))
}

// capture waits until the capture job has recorded all, and one commit more.
func (b *bed) capture() {
	b.t.Helper()
	b.model.commit()
	if b.model.capture(1 << 30); b.real == nil {
		return
	}
	b.exec("insert into mark default values")
	rig.Eventually(b.t, func() error {
		return b.real.QueryRow("select id from cdc.dbo_mark_CT where id = (select max(id) from mark)").Scan(new(int))
	})
}

// cleanUp removes all but the last commit.
func (b *bed) cleanUp(instance string) {
	b.t.Helper()
	b.model.cleanUp(b.model.captured())
	b.exec("declare @last binary(10) = sys.fn_cdc_get_max_lsn(); exec sys.sp_cdc_cleanup_change_table @capture_instance = '%s', @low_water_mark = @last", instance)
}

func (v values) sql(format string) (parts []string) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		literal := fmt.Sprint(v[name])
		switch value := v[name].(type) {
		case nil:
			literal = "null"
		case string:
			literal = "N'" + strings.ReplaceAll(value, "'", "''") + "'"
		case sample:
			literal = value.literal
		}
		parts = append(parts, fmt.Sprintf(format, name, literal))
	}
	return parts
}

func (s statement) sql() string {
	where := " where " + strings.Join(append(s.where.sql("%s = %s"), "1 = 1"), " and ")
	switch {
	case s.shift != 0:
		return fmt.Sprintf("update %s set id = id + %d", s.table, s.shift)
	case s.set == nil:
		return "delete from " + s.table + where
	case s.where == nil:
		return fmt.Sprintf("insert into %s (%s) values (%s)", s.table, strings.Join(s.set.sql("%[1]s"), ", "), strings.Join(s.set.sql("%[2]s"), ", "))
	}
	return "update " + s.table + " set " + strings.Join(s.set.sql("%s = %s"), ", ") + where
}
