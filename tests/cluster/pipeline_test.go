package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// connection is the config of the default connection.
func connection(brokers string, fields ...string) string {
	return fmt.Sprintf("kafka_connections: [{label: default, seed_brokers: [%q], %s}]\n", brokers, strings.Join(fields, ", "))
}

func input(topic, group string, fields ...string) string {
	return fmt.Sprintf("input: {kafka_franz: {topics: [%s], consumer_group: %s, commit_period: 100ms, heartbeat_interval: 300ms, %s}}\n", topic, group, strings.Join(fields, ", "))
}

func output(topic string) string { return fmt.Sprintf("output: {kafka_franz: {topic: %s}}\n", topic) }

// replica has table t, and notes each change that is applied to it.
type replica struct{ *rig.Database }

func newReplica(t *testing.T) replica {
	t.Helper()
	db := rig.NewDatabase(t)
	db.Exec(t, `create table t (id int primary key, n int);
		create table applied (turn serial, n int);
		create function note() returns trigger language plpgsql as 'begin insert into public.applied (n) values (new.n); return null; end';
		create trigger note after insert or update on t for each row execute function note()`)
	return replica{db}
}

func (r replica) output() string { return fmt.Sprintf("output: {postgres: {dsn: %q}}\n", r.DSN) }

// applied gives the numbers of the changes, in order.
func (r replica) applied(t *testing.T) (numbers []int) {
	t.Helper()
	for _, row := range r.Exec(t, "select n from applied order by turn") {
		var n int
		_, err := fmt.Sscan(row, &n)
		rig.Check(t, err)
		numbers = append(numbers, n)
	}
	return numbers
}

func (r replica) waitApplied(t *testing.T, n int) {
	t.Helper()
	r.WaitFor(t, "select count(*) from applied", fmt.Sprint(n))
}

// stopsQuietly stops Foz, and checks that it has raised no alarm about continuity.
func stopsQuietly(t *testing.T, foz *rig.Process) {
	t.Helper()
	status := foz.Stop()
	if noAlarm(t, foz); status != 0 {
		t.Fatalf("the exit status is %d", status)
	}
}

func noAlarm(t *testing.T, foz *rig.Process) {
	t.Helper()
	for line := range strings.Lines(foz.Log()) {
		for _, alarm := range []string{"Going back", "a gap", "lost records", "has lost them", "re-created", "another member"} {
			if strings.Contains(line, alarm) {
				t.Fatalf("a false alarm: %s", line)
			}
		}
	}
}
