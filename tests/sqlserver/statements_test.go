package sqlserver

import (
	"bytes"
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/foz-stream/foz/internal/source/cdc"
	ms "github.com/foz-stream/foz/internal/source/sqlserver"
	"github.com/foz-stream/foz/internal/source/sqlserver/tsql"
	"github.com/foz-stream/foz/tests/rig"
)

// recorder is a database/sql driver that keeps the statements, and answers each with rows.
type recorder struct {
	driver.Conn
	sent []sent
	rows [][]driver.Value
	// views has the one value, or the error, that a statement which names one gets instead.
	views map[string]any
}

type sent struct {
	SQL  string `json:"sql"`
	Args []any  `json:"args"`
}

func (r *recorder) Connect(context.Context) (driver.Conn, error) { return r, nil }
func (r *recorder) Driver() driver.Driver                        { return &mssql.Driver{} }
func (r *recorder) Close() error                                 { return nil }

func (r *recorder) QueryContext(_ context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	s := sent{SQL: sql, Args: []any{}}
	for _, arg := range args {
		s.Args = append(s.Args, arg.Value)
	}
	r.sent = append(r.sent, s)
	for view, value := range r.views {
		if err, fails := value.(error); fails && strings.Contains(sql, view) {
			return nil, err
		} else if strings.Contains(sql, view) {
			return &answer{[][]driver.Value{{value}}}, nil
		}
	}
	return &answer{r.rows}, nil
}

type answer struct{ rows [][]driver.Value }

func (a *answer) Close() error { return nil }

func (a *answer) Columns() []string {
	if len(a.rows) == 0 {
		return nil
	}
	return make([]string, len(a.rows[0]))
}

func (a *answer) Next(dst []driver.Value) error {
	if len(a.rows) == 0 {
		return io.EOF
	}
	copy(dst, a.rows[0])
	a.rows = a.rows[1:]
	return nil
}

func record(t *testing.T) (*recorder, ms.Server) {
	t.Parallel()
	r := &recorder{}
	server, err := tsql.Open(t.Context(), r)
	rig.Check(t, err)
	t.Cleanup(server.Close)
	return r, server
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf(" got %+v\nwant %+v", got, want)
	}
}

// judge has sqlglot parse the statements. If there is a setup, DuckDB runs them after it.
func judge(t *testing.T, setup string, statements []sent) (results []string) {
	t.Helper()
	rig.NeedsServer(t)
	input, err := json.Marshal(statements)
	rig.Check(t, err)
	cmd := exec.Command(filepath.Join(rig.Root(), "scripts/readers"), "-B", "testdata/judge.py", setup)
	var log bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	rig.Check(t, json.Unmarshal(out, &results))
	return results
}

func TestStatementsAreTSQL(t *testing.T) {
	r, server := record(t)
	ctx, odd := t.Context(), `x]; drop table "y' --`
	_, err1 := server.Database(ctx)
	_, err2 := server.Tables(ctx)
	_, err3 := server.Columns(ctx, 1)
	_, _, err4 := server.Latest(ctx)
	_, err5 := server.Instances(ctx)
	_, _, err6 := server.CommitFrom(ctx, cdc.LSN{})
	_, err7 := server.Now(ctx)
	_, err8 := server.Masked(ctx, 1)
	_, err9 := server.Policies(ctx, 1)
	_, _, err10 := server.Count(ctx, ms.Table{Name: cdc.Name{Schema: odd, Table: odd}})
	rig.Check(t, errors.Join(err1, err2, err3, err4, err5, err6, err7, err8, err9, err10))
	for _, s := range samples {
		c := parseColumn("c " + s.typ)
		if c.Name = odd; s.typ == "nvarchar(2)" {
			c.Collation = "Latin1_General_CI_AS"
		}
		q := ms.RowQuery{Table: cdc.Name{Schema: odd, Table: odd}, Columns: []ms.Column{c}, Key: []ms.Column{c, c}, Values: []any{odd, odd}, Exact: c.Length < 0}
		rig.Check(t, server.Rows(ctx, q, nil))
	}
	rig.Check(t, server.Changes(ctx, ms.ChangeQuery{Instance: odd, Columns: []ms.Column{{Name: odd}}, Commands: true, After: &ms.ChangePosition{}}, nil))

	tables := judge(t, "", r.sent)
	equal(t, len(tables), 15+len(samples))
	equal(t, tables[len(tables)-2:], []string{odd + "." + odd, "cdc.lsn_time_mapping cdc." + odd + "_CT"})
}

func TestPagesGoOnAfterTheLastRow(t *testing.T) {
	r, server := record(t)
	lsn := func(slot uint16) cdc.LSN { return cdc.LSN{Slot: slot} }
	// Each row's v is its turn.
	const setup = `create schema cdc; create schema dbo;
create macro lsn(n) as unhex(lpad(hex(n), 20, '0')); create table cdc.lsn_time_mapping (start_lsn blob, tran_end_time timestamp);
create table cdc.a_CT as select lsn(l) "__$start_lsn", c "__$command_id", lsn(s) "__$seqval", o "__$operation", null "__$update_mask", v from (values
  (3, 4, 2, 2, 7), (3, 1, 1, 1, 4), (4, 1, 1, 2, 8), (2, null, 2, 4, 3), (3, 3, 1, 2, 6), (2, null, 1, 2, 1), (1, 1, 1, 2, 0), (3, 2, 2, 1, 5), (2, null, 2, 3, 2)) t (l, c, s, o, v);
create table dbo.a as from (values (2, 1, 3), (1, 2, 2), (2, 3, 4), (1, 1, 1), (3, 0, 5)) t (x, y, v)`
	v, key := []ms.Column{{Name: "v"}}, []ms.Column{parseColumn("x int"), parseColumn("y int")}
	// The recorder gives no rows, so a page sends all its statements, each with the whole limit.
	type page struct {
		want       string
		end, limit int
	}
	var pages []page
	changes := func(rows string, commands bool, limit int, after *ms.ChangePosition) {
		rig.Check(t, server.Changes(t.Context(), ms.ChangeQuery{Instance: "a", Columns: v, Commands: commands, From: lsn(1), To: lsn(3), After: after, Limit: limit}, nil))
		pages = append(pages, page{rows, len(r.sent), limit})
	}
	changes("1 2 3 4 5 6 7", true, 9, nil)
	changes("3 4", true, 2, &ms.ChangePosition{LSN: lsn(2), Command: ms.NoCommand, Sequence: lsn(2), Op: ms.OpBefore})
	changes("6 7", true, 9, &ms.ChangePosition{LSN: lsn(3), Command: 2, Sequence: lsn(2), Op: ms.OpDelete})
	changes("6 5 7", false, 9, &ms.ChangePosition{LSN: lsn(3), Command: ms.NoCommand, Sequence: lsn(1), Op: ms.OpDelete})
	rows := func(rows string, exact bool, after ...any) {
		rig.Check(t, server.Rows(t.Context(), ms.RowQuery{Table: cdc.Name{Schema: "dbo", Table: "a"}, Columns: v, Key: key, Values: after, Exact: exact, Limit: 3}, nil))
		pages = append(pages, page{rows, len(r.sent), 3})
	}
	rows("1 2 3", false)
	rows("3 4 5", false, 1, 2)
	rows("4 5", false, 2, 1)
	rows("3", true, 2, 1)
	results, start := judge(t, setup, r.sent), 0
	for _, p := range pages {
		got := strings.Fields(strings.Join(results[start:p.end], " "))
		equal(t, strings.Join(got[:min(len(got), p.limit)], " "), p.want)
		start = p.end
	}
}

// Under an OR, the server may scan from the start of the index for every page.
func TestEachStatementOfAPageIsOneSeek(t *testing.T) {
	r, server := record(t)
	key := []ms.Column{parseColumn("x int"), parseColumn("y int"), parseColumn("z int")}
	q := ms.RowQuery{Table: cdc.Name{Schema: "dbo", Table: "a"}, Columns: key[:1], Key: key, Values: []any{int64(7), int64(8), int64(9)}, Limit: 4}
	r.rows = [][]driver.Value{{int64(1)}, {int64(2)}}
	rig.Check(t, server.Rows(t.Context(), q, func([]any) bool { return true }))
	equal(t, r.sent, []sent{
		{"select top (@p4) [x] from [dbo].[a] where [x] = cast(@p1 as int) and [y] = cast(@p2 as int) and [z] > cast(@p3 as int) order by [x], [y], [z]", []any{int64(7), int64(8), int64(9), int64(4)}},
		{"select top (@p3) [x] from [dbo].[a] where [x] = cast(@p1 as int) and [y] > cast(@p2 as int) order by [x], [y], [z]", []any{int64(7), int64(8), int64(2)}},
	})

	r.sent = nil
	rig.Check(t, server.Rows(t.Context(), q, func([]any) bool { return false }))
	equal(t, len(r.sent), 1)
}

func TestAnswersAreReadFromTheDriversTypes(t *testing.T) {
	r, server := record(t)
	ctx, lsn, at := t.Context(), cdc.LSN{Block: 0x2a000001f0, Slot: 3}, time.Unix(1e9, 0)
	raw := []byte{0, 0, 0, 0x2a, 0, 0, 1, 0xf0, 0, 3}

	r.rows = [][]driver.Value{{"erp", "foz", true, int64(1), int64(1)}}
	r.views = map[string]any{"sys.database_recovery_status": "guid", "sys.configurations": int64(-1)}
	db, err1 := server.Database(ctx)
	equal(t, db, ms.Database{Name: "erp", User: "foz", Enabled: true, Readable: true, SeesPolicies: true, Fork: "guid", MaxText: -1})

	r.rows = [][]driver.Value{{int64(7), "dbo", "a", int64(1), int64(9), int64(5)}, {int64(7), "dbo", "a", int64(1), int64(9), int64(6)}, {int64(8), "dbo", "b", int64(0), int64(0), int64(0)}}
	tables, err2 := server.Tables(ctx)
	equal(t, tables, []ms.Table{{ID: 7, Name: cdc.Name{Schema: "dbo", Table: "a"}, Readable: true, Rows: 9, Parents: []int64{5, 6}}, {ID: 8, Name: cdc.Name{Schema: "dbo", Table: "b"}}})

	r.rows = [][]driver.Value{{"n", "decimal", int64(9), int64(18), int64(2), "", true, int64(3), int64(1), int64(1)}}
	columns, err3 := server.Columns(ctx, 7)
	equal(t, columns, []ms.Column{{Name: "n", Type: "decimal", Length: 9, Precision: 18, Scale: 2, Computed: true, Ordinal: 3, KeyOrdinal: 1, Recoded: true}})

	r.rows = [][]driver.Value{{int64(1), int64(7), "a", raw}, {int64(2), int64(7), "a_2", nil}}
	instances, err4 := server.Instances(ctx)
	equal(t, instances, []ms.Instance{{ID: 1, Source: 7, Name: "a", Min: lsn}, {ID: 2, Source: 7, Name: "a_2"}})

	r.rows = [][]driver.Value{{raw, int64(5), raw, int64(4), []byte{1}, at, "x"}, {raw, nil, raw, int64(1), nil, nil, nil}}
	var changes []ms.Change
	err5 := server.Changes(ctx, ms.ChangeQuery{Columns: columns, Limit: 9}, func(c ms.Change) bool {
		changes = append(changes, c)
		return true
	})
	equal(t, changes, []ms.Change{
		{ChangePosition: ms.ChangePosition{LSN: lsn, Command: 5, Sequence: lsn, Op: ms.OpAfter}, Committed: at, Mask: []byte{1}, Values: []any{"x"}},
		{ChangePosition: ms.ChangePosition{LSN: lsn, Command: ms.NoCommand, Sequence: lsn, Op: ms.OpDelete}, Values: []any{nil}},
	})
	rig.Check(t, errors.Join(err1, err2, err3, err4, err5))
}

func TestViewsThatAServerLacksOrKeepsFromTheUser(t *testing.T) {
	r, server := record(t)
	missing, denied := mssql.Error{Number: 208}, mssql.Error{Number: 229}
	r.views = map[string]any{"sys.database_recovery_status": missing, "sys.configurations": denied, "sys.masked_columns": missing, "sys.security_policies": missing}
	db, err1 := server.Database(t.Context())
	masked, err2 := server.Masked(t.Context(), 1)
	policies, err3 := server.Policies(t.Context(), 1)
	rig.Check(t, errors.Join(err1, err2, err3))
	equal(t, db, ms.Database{})
	equal(t, len(masked)+len(policies), 0)

	r.views["sys.masked_columns"] = denied
	if _, err := server.Masked(t.Context(), 1); err == nil {
		t.Error("a refusal is taken for no masks")
	}
}
