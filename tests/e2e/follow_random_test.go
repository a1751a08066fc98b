package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/foz-stream/foz/tests/rig"
)

// followSeeds is how many rounds of work, each with a seed and a fault of its own, the tests below run.
var followSeeds = 16

// The replica starts with the same definitions, but for the partitions.
const followSchema = `
create table checking (id int primary key, balance int not null, memo varchar(5));
create table savings (id int primary key, balance int not null, memo varchar(5));
create table customers (id int primary key, email text unique, name varchar(8) not null);
create table orders (id int primary key, customer int references customers on delete cascade, total numeric(8,2));
create table notes (body text, stars int);
alter table notes replica identity full;`

const followRows = `
create table events (id int primary key, kind text) partition by range (id);
create table events_0 partition of events for values from (0) to (100);
insert into checking select n, 100 from generate_series(1, 400) n;
insert into savings select n, 100 from generate_series(1, 400) n;
insert into customers select n, 'e' || n, 'c' from generate_series(1, 20) n;
insert into orders select n, 1 + n % 20, n from generate_series(1, 2500) n;
insert into notes select 'n' || n % 3, n % 2 from generate_series(1, 30) n;
insert into events select n, 'k' from generate_series(1, 50) n;`

const followTables = "checking savings customers orders notes events"

// application changes a database at random.
type application struct {
	*rand.Rand
	b *cdcBed
	// columns are those that migrations have added to each table, and names counts all that they have made up.
	columns    map[string][]string
	partitions []int
	names      int
}

func (a *application) pick(options ...string) string { return options[a.IntN(len(options))] }

// run passes over a statement that the source's constraints refuse.
func (a *application) run(format string, args ...any) bool {
	sql := fmt.Sprintf(format, args...)
	_, err := a.b.source.Try(sql)
	if err != nil && !strings.Contains(err.Error(), "SQLSTATE 23") && !strings.Contains(err.Error(), "SQLSTATE 22") {
		a.b.t.Fatalf("%s: %v", sql, err)
	}
	a.b.t.Log(sql, err)
	return err == nil
}

func (a *application) write() {
	id, other := 1+a.IntN(25), 1+a.IntN(25)
	switch a.IntN(12) {
	case 0, 1: // a transfer, which may be larger than a batch
		a.run("update checking set balance = balance - 1 where id <= %d; update savings set balance = balance + 1 where id <= %[1]d", []int{1, 3, 400}[a.IntN(3)])
	case 2: // a unique value is used again
		a.run("delete from customers where email = 'e%d'; insert into customers (id, email, name) values (%d, 'e%[1]d', 'n')", id%4, 100+a.IntN(1000))
	case 3:
		a.run("update customers set email = null where id = %d; update customers set email = 'e%[1]d' where id = %d", id, other)
	case 4:
		a.run("insert into orders (id, customer, total) select %d + id, id, 1.5 from customers on conflict do nothing", a.IntN(5000))
	case 5:
		a.run("update orders set total = total + 1, id = id + %d where id %% 25 = %d", a.IntN(2)*10000, id)
	case 6:
		a.run("insert into notes (body, stars) select 'n%d', 1 from generate_series(1, 3)", id%3)
	case 7:
		a.run(a.pick("update notes set stars = stars + 1 where body = 'n%d'", "delete from notes where ctid in (select ctid from notes where body = 'n%d' limit 2)"), id%3)
	case 8:
		a.run("insert into events (id, kind) values (%d, 'x') on conflict (id) do update set kind = 'y'", 100*a.partitions[a.IntN(len(a.partitions))]+id)
	case 9:
		a.run(a.pick("delete from events where id %% 25 = %d", "delete from orders where id %% 25 = %d", "delete from customers where id = %d"), id)
	default:
		if table := a.pick("customers", "orders", "notes", "events"); len(a.columns[table]) > 0 {
			a.run("update %s set %s = '%d' where hashtext(ctid::text) %% 4 = 0", table, a.pick(a.columns[table]...), id)
		}
	}
}

func (a *application) migrate() {
	table := a.pick("customers", "orders", "notes", "events")
	columns := a.columns[table]
	a.names++
	name := a.pick(fmt.Sprint("c", a.names), "again") // the second may have been dropped before
	if slices.Contains(columns, name) {
		name = fmt.Sprint("c", a.names)
	}
	i := a.IntN(max(len(columns), 1))
	switch choice := a.IntN(14); {
	case choice < 3 && len(columns) < 4 || choice < 8 && len(columns) == 0:
		a.run("alter table %s add %s %s", table, name, a.pick("int", "varchar(3)", "int not null default 7", "text default '8'", "int default (random() * 9)::int"))
		a.columns[table] = append(columns, name)
	case choice < 4:
		a.run("alter table %s drop %s", table, columns[i])
		a.columns[table] = slices.Delete(columns, i, i+1)
	case choice < 6:
		a.run("alter table %s rename %s to %s", table, columns[i], name)
		columns[i] = name
	case choice < 8:
		a.run("alter table %s alter %s drop default, alter %[2]s type %s", table, columns[i],
			fmt.Sprintf(a.pick("bigint using %s::numeric + 1", "text using %s", "numeric(12,2) using %s::numeric", "varchar(20) using %s"), columns[i]))
	case choice == 8:
		a.run("alter table %s alter memo type varchar(%d)", a.pick("checking", "savings"), 5+a.names)
	case choice == 9:
		a.run("%s", a.pick("truncate notes", "truncate events", "vacuum full", "alter table orders alter total type numeric(10,2) using total / 2"))
	case choice == 10:
		a.partitions = append(a.partitions, a.names)
		a.run("create table events_%d partition of events for values from (%d) to (%d)", a.names, 100*a.names, 100*a.names+100)
	case choice == 11:
		a.partitions = append(a.partitions, a.names)
		a.run("create table events_%d (like events including defaults); insert into events_%[1]d (id, kind%s) select %d + n, 'a'%s from generate_series(1, 9) n",
			a.names, strings.Join(append([]string{""}, a.columns["events"]...), ", "), 100*a.names, strings.Repeat(", '1'", len(a.columns["events"])))
		a.run("alter table events attach partition events_%d for values from (%d) to (%d)", a.names, 100*a.names, 100*a.names+100)
	case choice == 12 || len(a.partitions) == 1:
		a.run("truncate events_%d", a.partitions[a.IntN(len(a.partitions))])
	default:
		i = a.IntN(len(a.partitions))
		a.run(a.pick("drop table events_%d", "alter table events detach partition events_%d"), a.partitions[i])
		a.partitions = slices.Delete(a.partitions, i, i+1)
	}
}

// equal waits until the replica has the source's rows, in the source's columns.
func (b *cdcBed) equal(tables string) {
	b.t.Helper()
	for table := range strings.FieldsSeq(tables) {
		columns := b.source.Exec(b.t, "select quote_ident(attname) from pg_attribute where attrelid = '"+table+"'::regclass and attnum > 0 and not attisdropped order by attnum")
		query := fmt.Sprintf("select row(%s)::text from %s order by 1", strings.Join(columns, ", "), table)
		b.replica.WaitFor(b.t, query, b.source.Exec(b.t, query)...)
	}
}

// followAtRandom kills one of the processes in each round. watch is called once the first snapshot is in.
func followAtRandom(t *testing.T, b *cdcBed, configs []string, watch func()) {
	t.Logf("RAPID_SEED=%d", rig.Seed())
	b.replica.Exec(t, followSchema)
	running := make([]*rig.Process, len(configs))
	for i, config := range configs {
		running[i] = rig.Run(t, config)
	}
	b.equal(followTables)
	watch()
	a := &application{b: b, columns: map[string][]string{}, partitions: []int{0}}
	for seed := range followSeeds {
		a.Rand = rig.Random(uint64(seed))
		victim, killAt := a.IntN(len(configs)), a.IntN(20)
		for step, startAt := 0, killAt+a.IntN(20-killAt); step < 20; step++ {
			if a.IntN(5) == 0 {
				a.migrate()
			} else {
				a.write()
			}
			if time.Sleep(time.Duration(a.IntN(100)) * time.Millisecond); step == killAt {
				running[victim].Kill()
			}
			if step == startAt {
				running[victim] = rig.Run(t, configs[victim])
			}
		}
		if seed%4 == 3 || seed == followSeeds-1 {
			b.equal(followTables)
		}
	}
	for _, foz := range running {
		foz.WaitReady(200)
	}
}

func (b *cdcBed) smallBatches() string {
	return fmt.Sprintf("output: {postgres: {dsn: %q, session_replication_role: replica, batching: {count: 100}}}\n", b.replica.DSN)
}

func TestReplicaFollowsMigrationsThroughKills(t *testing.T) {
	t.Parallel()
	b := cdcNewBed(t, followSchema+followRows)
	var reader sync.WaitGroup
	done := make(chan struct{})
	defer reader.Wait()
	defer close(done)
	followAtRandom(t, b, []string{b.input("*", "max_batch_count: 50", "snapshot_workers: 2", "exclude_tables: ['public.events_*']") + b.smallBatches()}, func() {
		session := b.replica.Session(t)
		reader.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(5 * time.Millisecond):
				}
				if err := session.Has("select (select sum(balance) from checking) + (select sum(balance) from savings)", "80000"); err != nil && !strings.Contains(err.Error(), "deadlock") {
					t.Errorf("a reader saw a part of a transfer: %v", err)
					return
				}
			}
		})
	})
}

// consumer reads a topic into the replica, as one of a group whose members take over from each other at once.
func (b *cdcBed) consumer(k *rig.Kafka, topic string, n int) string {
	return fmt.Sprintf("input: {kafka_franz: {seed_brokers: [%q], topics: [%s], consumer_group: %[2]s, instance_id: i%d}}\n", k.Address, topic, n)
}

func (b *cdcBed) publisher(k *rig.Kafka, topic string) string {
	return fmt.Sprintf("output: {kafka_franz: {seed_brokers: [%q], topic: %s}}\n", k.Address, topic)
}

func TestReplicaFollowsMigrationsThroughKafkaAndKills(t *testing.T) {
	t.Parallel()
	b, k := cdcNewBed(t, followSchema+followRows), rig.NewKafka(t)
	topic := k.Topic(4)
	followAtRandom(t, b, []string{
		b.input(followTables, "max_batch_count: 50") + b.publisher(k, topic),
		b.consumer(k, topic, 1) + b.smallBatches(),
		b.consumer(k, topic, 2) + b.smallBatches(),
	}, func() {})
}
