package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// prepare leaves a slot whose snapshot is done.
func (b *cdcBed) prepare(tables string) {
	b.t.Helper()
	foz := b.print(tables)
	foz.WaitLog("The snapshot is read")
	fnSucceeds(b.t, foz.Stop())
}

func TestPostgresCDCChildrenKeepTheirRowsWhenAParentIsReadAgain(t *testing.T) {
	t.Parallel()
	const schema = `create table a (id int primary key); create table b (id int primary key references a on update cascade on delete cascade);
create table c (id int primary key references b);`
	b := cdcNewBed(t, schema+"insert into a values (1); insert into b values (1); insert into c values (1)")
	b.replica.Exec(t, schema)
	foz := rig.Run(t, b.input("c b a")+fmt.Sprintf("output: {postgres: {dsn: %q, session_replication_role: origin}}", b.replica.DSN))
	foz.WaitLog("public.b follows key changes of public.a", "session_replication_role: replica")
	b.same("a b c")
	written := b.replica.Exec(t, "select xmin::text from c")
	b.source.Exec(t, "alter publication "+b.slot+" drop table a; insert into a values (2)")
	foz.WaitLog("Table public.a has been re-read")
	b.same("a b c")
	rig.Check(t, b.replica.Has("select xmin::text from c", written...))
}

func TestPostgresCDCChangesKeepTheKeyOfTheirTime(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, `create table narrowed (a int, b int, primary key (a, b));
create table renamed (v int, id int primary key); alter table renamed replica identity full`)
	b.prepare("narrowed renamed")
	b.source.Exec(t, "insert into narrowed values (1, 2); delete from narrowed; insert into renamed values (0, 1); update renamed set v = 1")
	b.source.Exec(t, "alter table narrowed drop constraint narrowed_pkey, add primary key (a); alter table renamed rename id to n; update renamed set v = 2")
	foz := b.print("narrowed renamed", "columns: {public.renamed: [v, id, n]}")
	kafkaEqual(t, cdcEvents(t, foz, 5)[:5], `c narrowed {"a":1,"b":2} {"a":1,"b":2}`, `d narrowed {"a":1,"b":2}`,
		`c renamed {"id":1} {"v":0,"id":1}`, `u renamed {"id":1} {"v":1,"id":1}`, `u renamed {"n":1} {"v":2,"n":1}`)
	foz.WaitLog(`Column "id" of public.renamed has been renamed`)
}

func TestPostgresCDCRenamedTableKeepsItsSlot(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key); insert into t values (1)")
	b.prepare("t")
	b.source.Exec(t, "alter table t rename to u")
	cdcWant(t, b.print("u"), `r u {"id":1} {"id":1}`)
}

func TestPostgresCDCTellsOfAPartitionWithNoIdentity(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int) partition by list (id); alter table t replica identity full")
	foz := b.print("t")
	foz.WaitLog("each new partition needs a replica identity")
	b.source.Exec(t, "create table late partition of t default")
	foz.WaitReady(503, "public.late has no replica identity")
}

// PostgreSQL 18 refuses to update such a table once it is published.
func TestPostgresCDCSparesAFullIdentityWithAGeneratedColumn(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, "create table t (id int primary key, twice int generated always as (id * 2) stored); alter table t replica identity full; insert into t values (1)")
	if foz := b.print("t"); b.source.Has("select current_setting('server_version_num')::int >= 180000", "t") == nil {
		foz.WaitReady(http.StatusServiceUnavailable, "replica identity full and a generated column")
	} else {
		foz.WaitReady(http.StatusOK)
	}
	rig.Check(t, b.source.Has("update t set id = 2 returning twice", "4"))
}
