package sqlserver

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/model/message"
)

const read = "The snapshot is read"

func TestEvents(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key", "v nvarchar(9)", "twice int as id * 2")
	b.follow("b", "x nvarchar(5) key", "id int key")
	b.follow("other", "id int key")
	b.commit(insert("a", id(2).with("v", "b")), insert("a", id(1).with("v", "é\"")))
	foz := b.start("A", "b")
	foz.want(`r a {"id":1} {"id":1,"v":"é\""}`, `r a {"id":2} {"id":2,"v":"b"}`)
	foz.logged(read)

	b.commit(insert("a", id(3)), insert("b", id(1).with("x", "k")), insert("other", id(1)), update("a", id(1), values{"v": "A"}),
		remove("b", id(1)), update("a", id(2), id(4)), remove("a", id(3)))
	foz.want(`c a {"id":3} {"id":3,"v":null}`, `c b {"x":"k","id":1} {"x":"k","id":1}`, `u a {"id":1} {"id":1,"v":"A"}`,
		`d b {"x":"k","id":1}`, `d a {"id":2}`, `c a {"id":4} {"id":4,"v":"b"}`, `d a {"id":3}`)

	headers := ""
	for _, h := range message.AppendHeaders(nil, foz.seen[len(foz.seen)-1]) {
		headers += fmt.Sprintf("%s=%s ", h.Name, h.Value)
	}
	if !regexp.MustCompile(`^commit_time=20\S{24}Z database=erp lsn=\w{8}:\w{8}:\w{4} op=d order=\w{32} schema=dbo table=a types={"id":"int","v":"nvarchar\(9\)"} $`).MatchString(headers) {
		t.Errorf("the headers are %s", headers)
	}

	foz.stop()
	b.commit(insert("a", id(5)))
	b.start("a", "b").want(`c a {"id":5} {"id":5,"v":null}`)
}

func TestIgnoreDeletesAndNoSnapshot(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key")
	b.commit(insert("a", id(1)), insert("a", id(2)))
	b.conf.Snapshot, b.conf.IgnoreDeletes = false, true
	foz := b.start("a")
	b.commit(remove("a", id(1)), update("a", id(2), id(3)))
	foz.want(`c a {"id":3} {"id":3}`)
}

// By __$seqval alone, the insert of 2 would come before the delete of 2.
func TestDeferredUpdate(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key", "v int")
	for n := range int64(5) {
		b.write(insert("a", id(n).with("v", n)))
	}
	b.capture()
	foz := b.start("a")
	foz.logged(read)
	b.commit(statement{table: "a", shift: 1}, insert("a", id(9)))
	foz.same("a")
}

func TestLargeValuesPastTheEighthColumn(t *testing.T) {
	b := newBed(t)
	b.model.sparse = true
	b.follow("a", "id int key", "first nvarchar(max)", "c int", "d int", "e int", "f int", "g int", "h int", "n int", "tenth nvarchar(max)")
	foz := b.start("a")
	foz.logged(read)
	large := strings.Repeat("x", 9000)
	b.commit(insert("a", id(1).with("first", large).with("tenth", large)), insert("a", id(2).with("first", large).with("tenth", large)))
	// The two have the same bit, of different bytes.
	b.commit(update("a", id(1), values{"first": nil}), update("a", id(2), values{"tenth": nil}), update("a", id(1), values{"n": int64(1)}))
	foz.same("a")
}

func TestTransactionIsRepeatedWholeUnlessAllOfItIsAcknowledged(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key")
	foz := b.start("a")
	foz.logged(read)
	b.commit(insert("a", id(0)))
	foz.want(`c a {"id":0} {"id":0}`)
	var statements []statement
	var events []string
	for n := int64(1); n <= 8; n++ {
		statements, events = append(statements, insert("a", id(n))), append(events, fmt.Sprintf(`c a {"id":%d} {"id":%[1]d}`, n))
	}
	b.commit(statements...)
	foz.want(events[:4]...)
	foz.stop()

	again := b.start("a")
	again.want(events...)
	if was, now := message.Where(foz.seen[4]), message.Where(again.seen[3]); was != now || !strings.HasSuffix(now, "change 4") {
		t.Errorf("a change that was at %s comes again at %s", was, now)
	}
}

// The server's order of these keys is not that of their bytes.
func TestSnapshotResumes(t *testing.T) {
	b := newBed(t)
	b.follow("a", "name nvarchar(5) key", "id int key", "v int")
	for _, name := range strings.Fields("a B c D e F g H i J") {
		b.write(insert("a", id(1).with("name", name)), insert("a", id(2).with("name", name)))
	}
	b.capture()
	foz := b.start("a")
	foz.take(7)
	foz.stop()
	b.commit(update("a", values{"name": "a"}, values{"v": int64(1)}), remove("a", values{"name": "B"}))
	foz = b.start("a")
	foz.logged("resumed after", "all 20 rows are read")
	foz.same("a")
	if len(foz.seen) > 4+14 {
		t.Errorf("%d events came after the restart", len(foz.seen))
	}
}

// The snapshot has rows that the change tables don't have yet.
func TestSnapshotAheadOfTheCaptureJob(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key", "v int")
	b.write(insert("a", id(1)), insert("a", id(2)))
	b.write(update("a", id(1), values{"v": int64(1)}))
	foz := b.start("a")
	foz.same("a")
	b.commit(remove("a", id(2)), insert("a", id(3)))
	foz.same("a")
}

func TestCleanUpPastTheCheckpointStopsIt(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key")
	foz := b.start("a")
	foz.logged(read)
	foz.stop()
	b.commit(insert("a", id(1)))
	b.cleanUp("a")
	b.commit(insert("a", id(2)))
	b.start("a").stopsWith("changes of dbo.a have been missed", "cleanup job", "set another checkpoint_key")
}

func TestCheckpointAdvancesWhileOurTablesAreIdle(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key")
	b.follow("busy", "id int key")
	foz := b.start("a")
	foz.logged(read)
	first := foz.checkpoint().LSN
	b.commit(insert("busy", id(1)))
	foz.until(func() error {
		if foz.checkpoint().LSN == first {
			return errors.New("the checkpoint has not moved")
		}
		return nil
	})
}

func TestSecondCaptureInstance(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key")
	foz := b.start("a")
	foz.logged(read)
	foz.stop()
	b.addColumn("a", "v int")
	b.commit(insert("a", id(1)))
	foz = b.start("a")
	foz.logged("leaves out these columns of dbo.a: v", "@capture_instance = N'a_2'")
	foz.want(`c a {"id":1} {"id":1}`)
	foz.stop()

	b.commit(insert("a", id(2)))
	b.enable("a", "a_2")
	b.commit(insert("a", id(3).with("v", int64(7))))
	foz = b.start("a")
	foz.want(`c a {"id":2} {"id":2}`, `c a {"id":3} {"id":3,"v":7}`)
	foz.logged("is read from capture instance a_2")
	foz.want(`r a {"id":1} {"id":1,"v":null}`, `r a {"id":2} {"id":2,"v":null}`, `r a {"id":3} {"id":3,"v":7}`)
	b.disable("a", "a")
	b.commit(insert("a", id(4)))
	foz.want(`c a {"id":4} {"id":4,"v":null}`)
}

func TestInstanceRecreatedIsAGap(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key")
	foz := b.start("a")
	foz.logged(read)
	foz.stop()
	b.disable("a", "a")
	b.commit(insert("a", id(1)))
	b.enable("a", "a")
	b.capture()
	b.start("a").stopsWith("changes of dbo.a have been missed")
}

func TestTableAddedLater(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key")
	foz := b.start("a")
	foz.logged(read)
	foz.stop()
	b.follow("b", "id int key")
	b.commit(insert("b", id(1)), insert("a", id(1)))
	foz = b.start("a", "b")
	foz.want(`c a {"id":1} {"id":1}`, `r b {"id":1} {"id":1}`)
	b.commit(insert("b", id(2)))
	foz.want(`c b {"id":2} {"id":2}`)
}

func TestTablesThatCannotBeFollowed(t *testing.T) {
	b := newBed(t)
	b.create("plain", "id int key")
	b.follow("bare", "v int")
	b.follow("loose", "id int key", "v sql_variant")
	b.start("plain", "bare", "loose", "missing").logged(
		"run `exec sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'plain', @role_name = null;`",
		"dbo.bare has no key", `column "v" of dbo.loose is a sql_variant`, "DBO.missing is not in database")
}

func TestSecondProcessWaitsToTakeOver(t *testing.T) {
	b := newBed(t)
	b.follow("a", "id int key")
	first := b.start("a")
	first.logged(read)
	second := b.start("a")
	second.logged("another Foz process is reading")
	first.stop()
	b.commit(insert("a", id(1)))
	second.same("a")
}

func TestTextInAnotherCodePageThanTheDatabases(t *testing.T) {
	const greek = " varchar(9) collate Greek_CI_AS"
	b := newBed(t)
	b.follow("a", "id int key", "v"+greek, "n int")
	foz := b.start("a")
	foz.logged(read)
	b.commit(insert("a", id(1).with("v", "Ωμέγα")), update("a", id(1), values{"n": int64(1)}))
	foz.want(`c a {"id":1} {"id":1,"v":"Ωμέγα","n":null}`, `u a {"id":1} {"id":1,"v":"Ωμέγα","n":1}`)
	b.commit(insert("a", id(2).with("v", "old")), update("a", id(2), values{"v": "new"}))
	foz.want(`c a {"id":2} {"id":2,"v":"old","n":null}`, `u a {"id":2} {"id":2,"v":"new","n":null}`)
	foz.stop()

	b.follow("b", "name"+greek+" key")
	b.start("a", "b").logged(`column "name" of dbo.b has another code page`, "make it nvarchar")
}
