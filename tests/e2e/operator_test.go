package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

type statusReport struct {
	Processes []struct {
		PID    int
		Inputs []struct {
			Reading    bool
			Messages   int
			Partitions []struct{ Lag int }
			Snapshots  []struct{ Table string }
		}
		Stuck       []struct{ Position, Cause, Command string }
		DeadLetters int `json:"dead_letters"`
	}
}

// answer runs foz skip with an answer on its standard input.
func answer(t *testing.T, text string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(rig.Binary(t), append([]string{"skip"}, args...)...)
	cmd.Stdin = strings.NewReader(text)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestStatusAndSkipGetPastABadMessage(t *testing.T) {
	t.Parallel()
	b := dlqNewBed(t, 1, "", "")
	foz := b.run()
	b.put(1, 10)
	b.has("1|10")
	fnContains(t, output(command(t, 0, "status", b.config)), "nothing is stuck", "consumer group "+b.topic, "Lag: 0 offsets in 1 partition")
	fnContains(t, output(command(t, 1, "skip", "--yes", b.config)), "nothing is stuck")

	b.put(2, -1)
	b.put(3, 30)
	b.put(4, -2)
	foz.WaitReady(503, `"command":"foz skip `+b.config, `"command":"foz status `+b.config)
	foz.WaitLog("Stuck at", "`foz skip "+b.config+"`")
	p := commandJSON[statusReport](t, 1, "status", "--format", "json", b.config).Processes[0]
	if p.PID != foz.Pid() || p.Inputs[0].Partitions[0].Lag < 3 || !strings.HasSuffix(p.Stuck[0].Position, "offset 1") || !strings.Contains(p.Stuck[0].Cause, "positive") {
		t.Errorf("the status is %+v", p)
	}
	for _, no := range []string{"", "n\n"} {
		if out, err := answer(t, no, b.config); err == nil || !strings.Contains(out, `{"id":2,"balance":-1}`) {
			t.Fatalf("with answer %q it says %s", no, out)
		}
	}
	b.has("1|10")
	if out, err := answer(t, "Y\r\n", b.config); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	b.has("1|10", "3|30")
	foz.WaitReady(503, "offset 3")
	fnContains(t, output(command(t, 1, "skip", "--yes", "--position", p.Stuck[0].Position, b.config)), "no bad message is stuck at")
	letter := b.k.Read(b.topic+"-dlq", 1)[0]
	fnContains(t, strings.Join(kafkaHeaders(letter), "\n"), "foz_component=output", "foz_position=topic "+b.topic+" partition 0 offset 1", "foz_time=2", "foz_error=")

	b.allow()
	foz.WaitReady(200)
	b.replay(0, "1 replayed")
	b.has("1|10", "2|-1", "3|30", "4|-2")
	fnSucceeds(t, foz.Stop())
	fnContains(t, output(command(t, 2, "status", b.config)), "no pipeline is running")
}

func output(_, all string) string { return all }

func TestSkipAFunctionsMessageAndOneThatWaits(t *testing.T) {
	t.Parallel()
	b := dlqNewBed(t, 2, dlqFunction(""), "constraint_wait: 100ms")
	b.db.Exec(t, "create table parents (id int primary key); insert into parents values (10), (30); alter table accounts add foreign key (balance) references parents")
	foz := b.run()
	for _, c := range []struct {
		balance int
		cause   string
	}{{13, "unlucky"}, {20, "foreign key"}} {
		b.put(1, 10)
		b.put(1, c.balance)
		b.put(1, 30)
		foz.WaitReady(503, c.cause, "foz skip")
		b.has("1|10")
		fnContains(t, output(command(t, 0, "skip", "--yes", b.config)), c.cause, "foz dlq replay")
		b.has("1|30")
		foz.WaitReady(200)
	}
	if n := b.k.Count(b.topic + "-dlq"); n != 2 {
		t.Errorf("there are %d dead letters", n)
	}
}

func TestSkipIsNoWayPastAnOutage(t *testing.T) {
	t.Parallel()
	b := dlqNewBed(t, 1, "", "create_tables: false")
	b.db.Exec(t, "drop table accounts")
	b.put(1, 1)
	b.run().WaitReady(503, "create_tables is false")
	fnContains(t, output(command(t, 1, "skip", "--yes", b.config)), "no message is to blame")
}

func TestSkipToAFileInASmallTransactionAndALargeOne(t *testing.T) {
	t.Parallel()
	const table = "create table t (id int primary key, v int)"
	r := following{source: table, replica: table + "; alter table t add constraint positive check (v >= 0)", tables: "t", input: "max_batch_count: 20, max_buffered_bytes: 64KiB"}.start(t, 0)
	r.input.WaitLog("The snapshot is read in full")
	saved := filepath.Join(t.TempDir(), "skipped.ndjson")
	for _, rows := range [][2]int{{1, 3}, {4, 500}} {
		r.source.Exec(t, fmt.Sprintf("insert into t select n, case when n in (2, 9) then -1 else 1 end from generate_series(%d, %d) n", rows[0], rows[1]))
		r.input.WaitReady(503, "positive", "foz skip")
		if rig.Check(t, r.replica.Has(fmt.Sprint("select count(*) from t where id >= ", rows[0]), "0")); rows[0] == 1 {
			fnContains(t, output(command(t, 1, "skip", "--yes", r.config)), "add --save FILE")
		}
		command(t, 0, "skip", "--yes", "--save", saved, r.config)
		r.replica.WaitFor(t, fmt.Sprint("select count(*) from t where id >= ", rows[0]), fmt.Sprint(rows[1]-rows[0]))
		r.input.WaitReady(200)
	}
	if info, err := os.Stat(saved); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	fnContains(t, output(command(t, 2, "dlq", "list", r.config)), "add --from FILE")
	r.replica.Exec(t, "alter table t drop constraint positive")
	fnContains(t, output(command(t, 0, "dlq", "replay", "--from", saved, r.config)), "2 replayed")
	r.equal("t")
}

func TestStatusShowsASnapshot(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, accounts+accountRows)
	config := rig.WriteFile(t, t.TempDir(), "config.yaml", b.input("accounts")+cdcHold("this.id == 200")+b.output())
	rig.RunFile(t, config).WaitLog("Snapshot of public.accounts: started")
	fnContains(t, output(command(t, 0, "status", config)), "input reads slot "+b.slot, "Snapshot of public.accounts: 0 of about", "Lag: ")
}
