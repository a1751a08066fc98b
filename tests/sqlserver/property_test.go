package sqlserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// trial is a database that is written, captured and cleaned up while Foz reads it and is killed.
type trial struct {
	*process
	t      *rapid.T
	tables []string
	serial int64
	// With deduplicates, the replica skips what is not past last, as the table outputs do.
	deduplicates bool
	last         message.Position
	// lossy is set once clean-up may have passed the checkpoint, or a restore has undone what was sent.
	lossy   bool
	restore func()
}

func (tr *trial) statement() statement {
	t, table := tr.t, rapid.SampledFrom([]string{"a", "b"}).Draw(tr.t, "table")
	has := func(n int64) bool {
		return slices.ContainsFunc(tr.model.table(table).rows, func(r values) bool { return r["id"] == n })
	}
	tr.serial++
	n, other := rapid.Int64Range(0, 9).Draw(t, "id"), rapid.Int64Range(0, 9).Draw(t, "other id")
	switch kind := rapid.IntRange(0, 5).Draw(t, "kind"); {
	case !has(n):
		return insert(table, id(n).with("v", tr.serial).with("large", fmt.Sprint("first ", tr.serial)))
	case kind == 0:
		return remove(table, id(n))
	case kind == 1 && !has(other):
		return update(table, id(n), id(other))
	case kind == 2:
		return statement{table: table, shift: 1 - other%2*2}
	case kind == 3:
		return update(table, id(n), values{"large": rapid.SampledFrom([]any{nil, fmt.Sprint(tr.serial)}).Draw(t, "large")})
	}
	return update(table, id(n), values{"v": tr.serial})
}

func (tr *trial) transaction() {
	tr.model.commit(tr.statement())
	for range rapid.IntRange(0, 3).Draw(tr.t, "more statements") {
		tr.model.commit(tr.statement())
		tr.model.joinLastCommits()
	}
}

func (m *model) joinLastCommits() {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := len(m.uncaptured)
	m.uncaptured = append(m.uncaptured[:n-2], m.numbered(append(m.uncaptured[n-2].changes, m.uncaptured[n-1].changes...)))
}

// deliver applies a batch, and acknowledges it unless the answer is lost.
func (tr *trial) deliver(answer error) bool {
	batch, ack := tr.next()
	for _, m := range batch {
		at := message.OriginOf(m).Position
		if tr.deduplicates && at.Source == tr.last.Source && cmp.Or(cmp.Compare(at.Epoch, tr.last.Epoch), cmp.Compare(at.Offset, tr.last.Offset), cmp.Compare(at.Row, tr.last.Row)) <= 0 {
			continue
		}
		tr.t.Logf("epoch %d %v: %s", at.Epoch, at, line(m))
		tr.last = at
		tr.replica.apply(tr.t, m)
	}
	return batch != nil && ack(context.Background(), answer) == nil
}

func (tr *trial) step() {
	t := tr.t
	switch rapid.SampledFrom(strings.Fields("write write write capture capture deliver deliver deliver deliver refuse wait cut kill stop add instance clean overclean backup restore")).Draw(t, "step") {
	case "write":
		tr.transaction()
	case "capture":
		tr.model.capture(rapid.IntRange(1, 4).Draw(t, "commits"))
	case "deliver":
		for range rapid.IntRange(1, 4).Draw(t, "batches") {
			tr.deliver(nil)
		}
	case "refuse":
		tr.deliver(errors.New("the answer was lost"))
	case "wait":
		time.Sleep(time.Second)
	case "cut":
		tr.model.cut()
	case "kill":
		tr.kill()
		tr.process = tr.start(tr.tables...)
	case "add":
		tr.tables = []string{"a", "b"}
		fallthrough
	case "stop":
		tr.stop()
		tr.process = tr.start(tr.tables...)
	case "instance":
		tr.turnInstance()
	case "clean":
		tr.model.cleanUp(tr.checkpoint().LSN)
	case "backup":
		tr.restore = tr.model.backUp()
	case "restore":
		if tr.restore != nil && rapid.Bool().Draw(t, "really") {
			tr.lossy = true
			tr.restore()
		}
	case "overclean":
		if rapid.IntRange(0, 3).Draw(t, "really") == 3 {
			tr.lossy = true
			tr.model.cleanUp(tr.model.captured())
		}
	}
	time.Sleep(time.Duration(rapid.IntRange(0, 12).Draw(t, "milliseconds")) * time.Millisecond)
}

// turnInstance gives table a its second instance, or drops the first once the checkpoint is past it.
func (tr *trial) turnInstance() {
	var ours []instance
	tr.model.edit(func() {
		for _, in := range tr.model.instances {
			if in.table.Name.Table == "a" {
				ours = append(ours, *in)
			}
		}
	})
	if tr.serial++; len(ours) == 1 {
		tr.enable("a", fmt.Sprint("a_", tr.serial))
	} else if tr.checkpoint().LSN.Compare(ours[1].start) > 0 {
		tr.disable("a", ours[0].Name)
	}
}

func TestReplicaEndsIdentical(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			b := newModelBed(t)
			b.model.latency, b.model.sparse, b.model.inPlace = time.Millisecond, rapid.Bool().Draw(t, "sparse"), rapid.Bool().Draw(t, "in place")
			b.conf.PageRows, b.conf.Limits.Budget, b.conf.PollInterval = rapid.IntRange(1, 4).Draw(t, "page"), rapid.IntRange(1, 8).Draw(t, "budget")<<10, 20*time.Millisecond
			b.follow("a", "id int key", "v int", "large nvarchar(max)")
			b.follow("b", "id int key", "v int", "large nvarchar(max)")
			tr := &trial{process: &process{bed: b}, t: t, tables: []string{"a", "b"}[:rapid.IntRange(1, 2).Draw(t, "tables")], deduplicates: rapid.Bool().Draw(t, "deduplicates")}
			for range rapid.IntRange(0, 8).Draw(t, "early transactions") {
				tr.transaction()
			}
			b.model.capture(rapid.IntRange(0, 8).Draw(t, "captured early"))
			tr.process = b.start(tr.tables...)
			for range rapid.IntRange(10, 80).Draw(t, "steps") {
				tr.step()
			}

			b.capture()
			for deadline := time.Now().Add(time.Minute); !tr.ended && !tr.caughtUp(tr.checkpoint()); {
				if !tr.deliver(nil) {
					time.Sleep(100 * time.Millisecond)
				}
				if time.Now().After(deadline) {
					t.Fatalf("it does not catch up:\n%s", tr.log.String())
				}
			}
			if err := b.differs(tr.tables...); tr.ended && !tr.lossy || !tr.ended && err != nil {
				t.Fatalf("%v\n%s", err, tr.log.String())
			}
		})
	})
}

func (tr *trial) caughtUp(state cdc.State) bool {
	return tr.hasReadAll(state) && !slices.ContainsFunc(tr.tables, func(name string) bool { return state.Tables["dbo."+name].Phase != cdc.Streaming })
}
