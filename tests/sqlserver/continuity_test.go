package sqlserver

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/foz-stream/foz/internal/model/message"
)

const afresh = "set another checkpoint_key"

// onModel runs a test on a clock of its own, with table a, which Foz follows, and another.
func onModel(t *testing.T, name string, test func(t *testing.T, b *bed)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			b := newModelBed(t)
			b.follow("a", "id int key", "v nvarchar(max)")
			b.follow("other", "id int key")
			test(t, b)
		})
	})
}

// settle waits until the checkpoint is at the last commit.
func (p *process) settle() {
	p.t.Helper()
	p.until(func() error {
		if state := p.checkpoint(); !p.hasReadAll(state) {
			return fmt.Errorf("the checkpoint is %s", state.Text())
		}
		return nil
	})
}

// streaming starts Foz, and lets the capture job pass its snapshot.
func (b *bed) streaming() *process {
	b.commit(insert("a", id(1)))
	foz := b.start("a")
	foz.take(1)
	foz.settle()
	time.Sleep(2 * b.conf.PollInterval) // only a commit after Foz has noted the server's time shows that the job has passed
	b.capture()
	foz.settle()
	return foz
}

func (b *bed) inserts(table string, from, to int64) {
	for n := from; n <= to; n++ {
		b.commit(insert(table, id(n)))
	}
}

// interruptions are the ways in which Foz can come to a database that has changed. A running one has its connection cut.
var interruptions = map[string]func(foz *process, meanwhile func()) *process{
	"stopped": func(foz *process, meanwhile func()) *process {
		foz.stop()
		meanwhile()
		return foz.start("a")
	},
	"killed": func(foz *process, meanwhile func()) *process {
		foz.kill()
		meanwhile()
		return foz.start("a")
	},
	"running": func(foz *process, meanwhile func()) *process {
		foz.model.cut()
		meanwhile() // no time passes
		return foz
	},
}

func TestForkBeforeASentChangeStopsIt(t *testing.T) {
	t.Parallel()
	for name, interrupt := range interruptions {
		for _, commits := range []int64{0, 1, 9} { // short of the checkpoint, at its very LSN, and past it
			for _, fork := range []string{"shown", ""} {
				onModel(t, fmt.Sprint(name, " ", commits, " ", fork), func(_ *testing.T, b *bed) {
					b.model.db.Fork = fork
					foz := b.streaming()
					restore := b.model.backUp()
					b.inserts("a", 2, 2)
					foz.take(1) // if it is killed now, no checkpoint has come since
					foz = interrupt(foz, func() {
						restore()
						b.inserts("a", 11, 10+commits)
					})
					foz.stopsWith("changes were sent up to LSN", "restored to an earlier point", afresh)
					foz.stop()
					b.start("a").stopsWith("restored to an earlier point")
				})
			}
		}
	}
}

func TestForkAfterAllThatWasSentIsFollowed(t *testing.T) {
	t.Parallel()
	for name, interrupt := range interruptions {
		for _, commits := range []int64{1, 9} {
			for _, fork := range []string{"shown", ""} {
				onModel(t, fmt.Sprint(name, " ", commits, " ", fork), func(t *testing.T, b *bed) {
					b.model.db.Fork = fork
					foz := b.streaming()
					b.inserts("a", 2, 2)
					foz.take(1)
					restore := b.model.backUp()
					b.inserts("other", 1, 4)
					foz.settle()
					epoch := foz.checkpoint().Epoch
					foz = interrupt(foz, func() {
						restore()
						b.inserts("a", 11, 10+commits)
					})
					foz.want(`c a {"id":11} {"id":11,"v":null}`)
					if at := message.OriginOf(foz.seen[foz.checked-1]).Position; at.Epoch <= epoch {
						t.Errorf("it comes in epoch %d, in which an output may have stored a later LSN", at.Epoch)
					}
					foz.same("a")
					foz.logged("Nothing that it lost was sent")
				})
			}
		}
	}
}

// Clean-up has long removed the last commit that was sent.
func TestForkOfADatabaseWhoseTablesAreIdle(t *testing.T) {
	t.Parallel()
	onModel(t, "for a month", func(t *testing.T, b *bed) {
		foz := b.streaming()
		var restore func()
		const hours, retention, lost = 30 * 24, 72, 20
		for hour := range hours {
			if hour == hours-lost {
				b.model.cleanUp(b.model.mapping[len(b.model.mapping)-retention].lsn)
				restore = b.model.backUp()
			}
			b.model.edit(func() { b.model.clock = b.model.clock.Add(time.Hour) })
			b.capture()
			time.Sleep(2 * b.conf.PollInterval)
		}
		foz.settle()
		if size := len(foz.cache["key"]); size > 3000 {
			t.Errorf("the checkpoint has %d bytes", size)
		}
		restore()
		b.inserts("a", 2, 30)
		foz.same("a")
	})
}

// A snapshot reads the table, which has commits that the capture job has yet to see.
func TestForkBeforeTheCaptureJobReachedTheSnapshotStopsIt(t *testing.T) {
	t.Parallel()
	for name, interrupt := range interruptions {
		onModel(t, name, func(_ *testing.T, b *bed) {
			restore := b.model.backUp()
			b.write(insert("a", id(1)))
			foz := b.start("a")
			foz.take(1)
			interrupt(foz, func() {
				restore()
				b.inserts("a", 2, 4)
			}).stopsWith("since rows were read from its tables", afresh)
		})
	}
}

func TestWhatLosesNothingIsNoAlarm(t *testing.T) {
	t.Parallel()
	for name, interrupt := range interruptions {
		for event, happen := range map[string]func(*bed){
			"a move to another server": func(b *bed) { b.model.backUp()() },
			"the clocks change":        func(b *bed) { b.model.edit(func() { b.model.offset = -time.Hour }) },
			"clean-up":                 func(b *bed) { b.cleanUp("a") },
		} {
			onModel(t, name+" "+event, func(t *testing.T, b *bed) {
				foz := b.streaming()
				foz = interrupt(foz, func() {
					happen(b)
					b.inserts("a", 2, 2)
				})
				foz.want(`c a {"id":2} {"id":2,"v":null}`)
				if log := foz.log.String(); strings.Contains(log, "restored") {
					t.Error(log)
				}
			})
		}
	}
}

func TestCDCDisabledAndEnabledAgainStopsIt(t *testing.T) {
	t.Parallel()
	for name, interrupt := range interruptions {
		onModel(t, name, func(_ *testing.T, b *bed) {
			interrupt(b.streaming(), func() {
				b.model.disableDB()
				b.write(remove("a", id(1)))
				b.model.disableDB()
				b.enable("a", "a")
				b.capture()
			}).stopsWith("CDC was disabled and enabled again", afresh)
		})
	}
}

func TestAnotherDatabaseStopsIt(t *testing.T) {
	t.Parallel()
	for name, differ := range map[string]func(*model){
		"with the same LSNs": func(*model) {},
		"with other table ids, and later LSNs": func(m *model) {
			m.ids, m.mapping = 100, nil
			m.end.Block += 1 << 20
		},
	} {
		onModel(t, name, func(t *testing.T, b *bed) {
			b.streaming().stop()
			other := newModelBed(t)
			differ(other.model)
			other.follow("a", "id int key", "v nvarchar(max)")
			other.inserts("a", 11, 20)
			other.cache = b.cache
			other.start("a").stopsWith("is another database", afresh)
		})
	}
}
