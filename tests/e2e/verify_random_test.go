package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// The long tests raise these. Each is for one route.
var healthyRuns, damageRounds = 10, 2

// busyChurn leaves the accounts up to quietAccounts alone. It also has rows that flip between two values, and rows that come and go.
const (
	quietAccounts = 5000
	busyChurn     = `\set a random(5001, 20000)
\set delta random(-5000, 5000)
\set teller random(1, 10)
begin;
update pgbench_accounts set abalance = abalance + :delta where aid = :a;
update pgbench_tellers set tbalance = 1 - tbalance where tid = :teller;
update pgbench_branches set bbalance = bbalance + :delta;
insert into pgbench_history (tid, bid, aid, delta, mtime) values (:teller, 1, :a, :delta, current_timestamp);
delete from pgbench_accounts where aid = 30000 + :a % 50;
insert into pgbench_accounts values (30000 + (:a + 7) % 50, 1, 0) on conflict do nothing;
end;
`
)

// eachBusyRoute runs a test under pgbench's load: directly, and behind a mapping through a topic.
func eachBusyRoute(t *testing.T, test func(*testing.T, *route)) {
	t.Parallel()
	for partitions, processors := range map[int32]string{0: "", 4: `{mutation: 'root.filler = if @op != "d" || @table == "pgbench_history" { "masked" }'}`} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			t.Parallel()
			t.Logf("RAPID_SEED=%d", rig.Seed())
			r := following{tables: "public.pgbench_*", processors: processors, source: `
				create table pgbench_branches (bid int primary key, bbalance int, filler char(88)); insert into pgbench_branches values (1, 0);
				create table pgbench_tellers (tid int primary key, bid int, tbalance int, filler char(84)); insert into pgbench_tellers select generate_series(1, 10), 1, 0;
				create table pgbench_accounts (aid int primary key, bid int, abalance int, filler char(84)); insert into pgbench_accounts select generate_series(1, 20000), 1, 1234567;
				create table pgbench_history (tid int, bid int, aid int, delta int, mtime timestamp, filler char(22)); alter table pgbench_history replica identity full`}.start(t, partitions)
			writer := exec.CommandContext(t.Context(), rig.PostgresProgram(t, "pgbench"), "--no-vacuum", "--time=7200", "--rate=100", "--client=2", "--max-tries=10",
				fmt.Sprint("--random-seed=", rig.Seed()), "--file="+rig.WriteFile(t, t.TempDir(), "churn.sql", busyChurn), r.dsn)
			rig.Check(t, writer.Start())
			t.Cleanup(func() { _ = writer.Wait() }) // it has been killed
			r.replica.WaitFor(t, "select count(*) > 50 from pgbench_history", "t")
			test(t, r)
			written := r.source.Exec(t, "select count(*) from pgbench_history")[0]
			r.replica.WaitFor(t, "select count(*) > "+written+" from pgbench_history", "t") // the load has lasted
		})
	}
}

func TestVerifyRaisesNoAlarmOnABusyReplica(t *testing.T) {
	eachBusyRoute(t, func(_ *testing.T, r *route) {
		for range healthyRuns {
			r.verify(0)
		}
	})
}

func TestVerifyFindsRandomDamageUnderLoad(t *testing.T) {
	eachBusyRoute(t, func(t *testing.T, r *route) {
		random := rig.Random(18)
		r.verify(0)
		for range damageRounds {
			var want []string
			for _, n := range random.Perm(quietAccounts)[:1+random.IntN(40)] {
				id := n + 1
				damage := [][2]string{
					{"delete from pgbench_accounts where aid = %d", `missing {"aid":%d}`},
					{"insert into pgbench_accounts values (-%d, 1, 0)", `extra {"aid":-%d}`},
					{fmt.Sprintf("update pgbench_accounts set abalance = abalance + 1e%d where aid = %%d", random.IntN(7)), `different {"aid":%d} abalance`},
					{"update pgbench_accounts set bid = null, filler = 'x' where aid = %d", `different {"aid":%d} bid,filler`},
				}[random.IntN(4)]
				r.replica.Exec(t, fmt.Sprintf(damage[0], id))
				want = append(want, "pgbench_accounts "+fmt.Sprintf(damage[1], id))
			}
			r.finds(want...)
			if v := r.verify(0, "--repair"); fmt.Sprint(v.Repairs) != fmt.Sprintf("[Sent %d row(s) of public.pgbench_accounts again]", len(want)) {
				t.Errorf("the repairs are %q", v.Repairs)
			}
			rig.Check(t, r.replica.Has(fmt.Sprint("select count(*), min(aid), sum(bid), min(abalance), max(abalance) from pgbench_accounts where aid <= ", quietAccounts), "5000|1|5000|1234567|1234567"))
		}
	})
}

// An update leaves out a large value that it doesn't change, so damage to one outlasts any number of them.
func TestVerifyFindsDamageInARowThatKeepsChanging(t *testing.T) {
	t.Parallel()
	r := following{tables: "t", source: `create table t (id int primary key, n int, large text); alter table t alter large set storage external;
		insert into t select id, 0, repeat('x', 9000) from generate_series(1, 30) id`}.start(t, 0)
	writer := exec.CommandContext(t.Context(), rig.PostgresProgram(t, "pgbench"), "--no-vacuum", "--time=7200", "--rate=100",
		"--file="+rig.WriteFile(t, t.TempDir(), "churn.sql", "update t set n = n + 1 where id = 1"), r.dsn)
	rig.Check(t, writer.Start())
	t.Cleanup(func() { _ = writer.Wait() }) // it has been killed
	r.verify(0)
	r.replica.Exec(t, "update t set large = 'y' where id = 1")
	r.finds(`t different {"id":1} large`)
	r.verify(0, "--repair")
}
