package sqlserver

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// These need control over the server, so they run only on the model.

func oneTable(t *testing.T) *bed {
	t.Parallel()
	b := newModelBed(t)
	b.follow("a", "id int key", "v nvarchar(max)")
	return b
}

// stopped leaves a checkpoint.
func (b *bed) stopped() *bed {
	foz := b.start("a")
	foz.logged(read)
	foz.stop()
	return b
}

func TestCleanUpDuringARead(t *testing.T) {
	b := oneTable(t).stopped()
	b.commit(insert("a", id(1)))
	b.commit(insert("a", id(2)))
	once := sync.OnceFunc(func() { b.cleanUp("a") })
	b.model.before = func(call string) {
		if call == "Changes" {
			once()
		}
	}
	b.start("a").stopsWith("was cleaned up or dropped while it was read", "have been missed")
}

func TestCleanUpUpToTheCheckpointIsNoGap(t *testing.T) {
	b := oneTable(t).stopped()
	b.cleanUp("a")
	b.commit(insert("a", id(1)))
	b.start("a").want(`c a {"id":1} {"id":1,"v":null}`)
}

func TestRestoredDatabaseStopsIt(t *testing.T) {
	b := oneTable(t).stopped()
	b.model.latest.Block -= 8
	b.start("a").stopsWith("it has been restored")
}

func TestUnchangedLargeValueIsLeftOutUnlessTheKeyChanges(t *testing.T) {
	b := oneTable(t)
	b.model.sparse, b.model.inPlace = true, true
	b.commit(insert("a", id(1).with("v", "large")))
	foz := b.start("a")
	foz.take(1)
	b.commit(update("a", id(1), id(1)), update("a", id(1), id(2)))
	foz.want(`u a {"id":1} {"id":1}`, `d a {"id":1}`, `c a {"id":2} {"id":2,"v":"large"}`)
}

func TestServerWithNoCommandID(t *testing.T) {
	b := oneTable(t)
	b.model.noCommands = true
	foz := b.start("a")
	foz.logged("has no __$command_id", read)
	b.commit(insert("a", id(1)), insert("a", id(2)), update("a", id(1), values{"v": "x"}), remove("a", id(2)))
	foz.want(`c a {"id":1} {"id":1,"v":null}`, `c a {"id":2} {"id":2,"v":null}`, `u a {"id":1} {"id":1,"v":"x"}`, `d a {"id":2}`)
}

func TestPagesOfLargeRows(t *testing.T) {
	b := oneTable(t)
	b.conf.PageRows = 100
	var statements []statement
	for n := range int64(7) {
		statements = append(statements, insert("a", id(n).with("v", strings.Repeat("x", 3<<20))))
	}
	b.commit(statements...)
	foz := b.start("a")
	foz.take(7)
	b.commit(statement{table: "a", shift: 1})
	foz.take(14)
	foz.same("a")
}

func TestSaysWhatToFix(t *testing.T) {
	t.Parallel()
	for advice, spoil := range map[string]func(*model){
		"`use [erp]; exec sys.sp_cdc_enable_db;`":       func(m *model) { m.db.Enabled = false },
		"`grant select on schema::cdc to [foz];`":       func(m *model) { m.db.Readable = false },
		"`grant select on [dbo].[a] to [foz];`":         func(m *model) { m.tables[0].Readable = false },
		"`alter role ROLE add member [foz];`":           func(m *model) { m.instances[0].Min = cdc.LSN{} },
		"add database=NAME":                             func(m *model) { m.db.Name = "master" },
		"recorded nothing yet: start SQL Server":        func(m *model) { m.latest = cdc.LSN{} },
		"Stuck: the capture job has recorded no commit": func(m *model) { m.latestAt = m.latestAt.Add(-2 * time.Hour) },
		"If the job has stopped, start SQL Server A":    func(m *model) { m.latestAt = m.latestAt.Add(-time.Hour) },
	} {
		t.Run(advice, func(t *testing.T) {
			b := oneTable(t)
			spoil(b.model)
			b.start("a").logged(advice)
		})
	}
}

func TestCheckpointThatIsCutShort(t *testing.T) {
	b := oneTable(t).stopped()
	b.cache["key"] = b.cache["key"][:20]
	b.commit(insert("a", id(1)))
	foz := b.start("a")
	foz.want(`c a {"id":1} {"id":1,"v":null}`)
	foz.stop()

	b.cache["key"], b.cache["key.copy"] = nil, nil
	b.start("a").logged("checkpoint key in cache cache: it is not a valid Foz checkpoint")
}

func TestCheckpointOfAnotherPipeline(t *testing.T) {
	b := oneTable(t).stopped()
	b.follow("b", "id int key")
	b.start("b").logged("this checkpoint_key is in use for other tables (dbo.a)")
}

// A replica would refuse a new row without it, if its column is NOT NULL.
func TestChangeOfARowNotYetCopiedHasItsLargeValue(t *testing.T) {
	b := oneTable(t)
	b.model.sparse = true
	for n := range int64(30) {
		b.commit(insert("a", id(n).with("v", "large")))
	}
	foz := b.start("a")
	foz.take(1)
	foz.stop()
	b.commit(update("a", id(29), id(29)))
	b.start("a").want(`u a {"id":29} {"id":29,"v":"large"}`)
}
