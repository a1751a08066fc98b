package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// pgModel makes random changes to table t, and knows what it must then hold.
// Each change has a version that is higher than all before it.
type pgModel struct {
	random  *rand.Rand
	rows    map[int]int
	version int
}

func pgNewModel() *pgModel { return &pgModel{random: rand.New(rand.NewPCG(1, 2)), rows: map[int]int{}} }

func (m *pgModel) changes(n int) (records []*kgo.Record) {
	for range n {
		m.version++
		id := m.random.IntN(3000)
		key, op := fmt.Sprintf(`{"id":%d}`, id), "u"
		if m.random.IntN(10) == 0 {
			delete(m.rows, id)
			records = append(records, pgEvent("d", "t", key, ""))
			continue
		}
		if m.rows[id] == 0 {
			op = "c"
		}
		m.rows[id] = m.version
		records = append(records, pgEvent(op, "t", key, fmt.Sprintf(`{"id":%d,"version":%d}`, id, m.version)))
	}
	return records
}

func (m *pgModel) table(suffix string) (rows []string) {
	for _, id := range slices.Sorted(maps.Keys(m.rows)) {
		rows = append(rows, fmt.Sprintf("%d|%d%s", id, m.rows[id], suffix))
	}
	return rows
}

// waitVersion waits until a change newer than version is in the table.
func (b *pgBed) waitVersion(version int) {
	b.t.Helper()
	b.db.WaitFor(b.t, "select max(version) > "+strconv.Itoa(version)+" from t", "t")
}

// pgVersions is table t. pgWatched also notes each write that is not newer than
// all before it, though its trigger keeps Foz from folding.
const (
	pgVersions = "create table t (id int primary key, version int); create table went_back (id int);"
	pgWatched  = pgVersions + `
		create table newest (id int primary key, version int);
		create function watch() returns trigger language plpgsql as $$ begin
		  insert into newest values (new.id, new.version) on conflict (id) do update set version = new.version where newest.version < new.version;
		  if not found then insert into went_back values (new.id); end if;
		  return null;
		end $$;
		create trigger watch after insert or update on t for each row execute function watch();`
)

// pgUnderFaults runs a test on both kinds of table, watches that no row goes
// back, and in the end compares the table with the model.
func pgUnderFaults(t *testing.T, newDatabase func(rig.Cleaner) *rig.Database, test func(*pgBed, *pgModel)) {
	t.Parallel()
	for name, setup := range map[string]string{"folded": pgVersions, "watched": pgWatched} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, model := pgNewBedIn(t, newDatabase(t), 3, setup), pgNewModel()
			var watcher sync.WaitGroup
			t.Cleanup(watcher.Wait)
			session := b.db.Session(t)
			watcher.Go(func() { pgWatch(t, session) })
			test(b, model)
			b.want("select id, version from t order by id", model.table("")...)
			b.want("select * from went_back")
		})
	}
}

func pgWatch(t *testing.T, db *rig.Database) {
	newest := map[string]int{}
	for ; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
		rows, _ := db.Try("select id, version from t") // the server may be down
		for _, row := range rows {
			id, text, _ := strings.Cut(row, "|")
			version, _ := strconv.Atoi(text)
			if version < newest[id] {
				t.Errorf("row %s went back from version %d to %d", id, newest[id], version)
				return
			}
			newest[id] = version
		}
	}
}

// sendAndSee sends changes, and returns once the first of them have landed.
func (b *pgBed) sendAndSee(model *pgModel, n int) {
	b.t.Helper()
	before := model.version
	b.send(model.changes(n)...)
	b.waitVersion(before)
}

// stall makes Foz's next transaction on table t wait, and returns once it does.
func (b *pgBed) stall(send func()) (release func()) {
	b.t.Helper()
	session := b.db.Session(b.t)
	session.Exec(b.t, "begin; lock t in exclusive mode")
	send()
	b.waitBlocked(1)
	return func() { session.Exec(b.t, "commit") }
}

func (b *pgBed) waitBlocked(sessions int) {
	b.t.Helper()
	b.db.WaitFor(b.t, `select count(*) from pg_stat_activity
		where datname = current_database() and application_name = 'foz' and wait_event_type = 'Lock'`, strconv.Itoa(sessions))
}
