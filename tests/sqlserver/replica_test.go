package sqlserver

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/lifecycle"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/source/cdc"
	ms "github.com/foz-stream/foz/internal/source/sqlserver"
	"github.com/foz-stream/foz/tests/rig"
)

// The input is registered here with the model in place of a server, so its traits are declared here too.
func init() { graph.Declare(graph.Input, graph.Source, "sqlserver_cdc") }

// replicaBed has table a of the model copied to a real PostgreSQL, by a whole pipeline.
type replicaBed struct {
	*bed
	t        *testing.T
	db       *rig.Database
	cacheDir string
	// res is that of the last input.
	res *service.Resources
}

// newReplicaBed returns once the replica has a snapshot, and a change after it.
func newReplicaBed(t *testing.T) (*replicaBed, *pipeline) {
	b := &replicaBed{bed: oneTable(t), t: t, db: rig.NewDatabase(t), cacheDir: t.TempDir()}
	b.follow("other", "id int key")
	b.inserts("a", 1, 2)
	foz := b.run()
	b.same()
	b.inserts("a", 3, 3)
	foz.settle()
	return b, foz
}

type pipeline struct {
	*replicaBed
	stream *service.Stream
	log    rig.Buffer
	ended  chan struct{}
}

func (b *replicaBed) config() string {
	return fmt.Sprintf(`
input: {sqlserver_cdc: {}}
output: {postgres: {dsn: %q}}
cache_resources: [{label: cache, file: {directory: %q}}]`, b.db.DSN, b.cacheDir)
}

func (b *replicaBed) settings() ms.Config {
	conf := b.conf
	conf.Selection.Listed, conf.Dial = []cdc.Name{{Schema: "dbo", Table: "a"}}, b.dial
	return conf
}

func (b *replicaBed) run() *pipeline {
	b.t.Helper()
	config := b.config()
	root, err := configfile.Parse(config)
	rig.Check(b.t, err)

	env, start := service.NewEnvironment(), make(chan func(), 1)
	rig.Check(b.t, env.RegisterBatchInput("sqlserver_cdc", service.NewConfigSpec(), func(_ *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
		graph.Build(root).Publish(res, "", false) // foz run does these two
		start <- lifecycle.HoldStart(res)
		b.res = res
		return ms.NewInput(res, b.settings()), nil
	}))
	p, builder := &pipeline{replicaBed: b, ended: make(chan struct{})}, env.NewStreamBuilder()
	rig.Check(b.t, builder.SetYAML(config))
	builder.SetLogger(slog.New(slog.NewTextHandler(&p.log, nil)))
	p.stream, err = builder.Build()
	rig.Check(b.t, err)
	go func() {
		defer close(p.ended)
		_ = p.stream.Run(context.Background()) // its log has the cause
	}()
	b.t.Cleanup(func() {
		if p.stop(); b.t.Failed() {
			b.t.Log(p.log.String())
		}
	})
	p.logged("The output is connected")
	(<-start)()
	p.logged("Reading database")
	return p
}

func (p *pipeline) stop() {
	p.t.Helper()
	rig.Check(p.t, p.stream.StopWithin(rig.Patience))
	<-p.ended
}

func (p *pipeline) logged(texts ...string) {
	p.t.Helper()
	rig.Eventually(p.t, func() error {
		for _, text := range texts {
			if !strings.Contains(p.log.String(), text) {
				return fmt.Errorf("the log lacks %q", text)
			}
		}
		return nil
	})
}

func (p *pipeline) stopsWith(texts ...string) {
	p.t.Helper()
	p.logged(texts...)
	select {
	case <-p.ended:
	case <-time.After(rig.Patience):
		p.t.Fatal("it has not ended")
	}
}

// settle waits until the replica is equal, and the checkpoint is at the last commit.
func (p *pipeline) settle() {
	p.t.Helper()
	p.same()
	rig.Eventually(p.t, func() error {
		text, _ := os.ReadFile(filepath.Join(p.cacheDir, "key")) // it may be cut short for a moment
		if state, _ := cdc.ParseState(text); !p.hasReadAll(state) {
			return fmt.Errorf("the checkpoint is %s", text)
		}
		return nil
	})
}

const replicaRows = "select id, coalesce(v, '') from dbo.a order by id"

func (b *replicaBed) same() {
	b.t.Helper()
	var want []string
	b.model.edit(func() {
		for _, row := range b.model.table("a").rows {
			v, _ := row["v"].(string)
			want = append(want, fmt.Sprint(row["id"], "|", v))
		}
	})
	b.db.WaitFor(b.t, replicaRows, want...)
}

// backUpReplica copies the table and the stored positions. restore puts both back at once.
func (b *replicaBed) backUpReplica() (restore func()) {
	b.db.Exec(b.t, "create schema backup; create table backup.a as table dbo.a; create table backup.positions as table _foz_positions")
	return func() {
		b.db.Exec(b.t, "delete from _foz_positions; delete from dbo.a; insert into dbo.a table backup.a; insert into _foz_positions table backup.positions")
	}
}

// backUpCache must come while Foz is down, as must restore.
func (b *replicaBed) backUpCache() (restore func()) {
	kept := b.t.TempDir()
	rig.Check(b.t, os.CopyFS(kept, os.DirFS(b.cacheDir)))
	return func() {
		b.cacheDir = b.t.TempDir()
		rig.Check(b.t, os.CopyFS(b.cacheDir, os.DirFS(kept)))
	}
}

func TestRestoredReplicaIsReadAgain(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"stopped", "running"} {
		t.Run(state, func(t *testing.T) {
			b, foz := newReplicaBed(t)
			restore := b.backUpReplica()
			b.commit(insert("a", id(4)), update("a", id(1), values{"v": "later"}))
			b.commit(remove("a", id(2)))
			if foz.settle(); state == "stopped" {
				foz.stop()
			}
			restore()
			if b.inserts("a", 5, 5); state == "stopped" {
				foz = b.run()
			}
			b.same()
			foz.logged("Going back in database erp")
		})
	}
}

func TestRestoredReplicaIsReadAgainIfTheChangesAreGone(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*replicaBed){
		"to clean-up":             func(b *replicaBed) { b.cleanUp("a") },
		"with a capture instance": func(b *replicaBed) { b.disable("a", "a") },
	} {
		t.Run(name, func(t *testing.T) {
			b, foz := newReplicaBed(t)
			restore := b.backUpReplica()
			b.commit(remove("a", id(2)))
			b.enable("a", "a_2")
			b.capture()
			foz.settle()
			foz.stop()
			lose(b)
			restore()
			b.inserts("a", 4, 4)
			b.conf.Snapshot = false
			b.run().stopsWith("holds less than it had stored", "It ends at database erp LSN", "can't read what follows from the source again")
			rig.Check(t, b.db.Has(replicaRows, "1|", "2|", "3|"))
			b.conf.Snapshot = true
			b.run()
			b.db.WaitFor(t, replicaRows, "1|", "3|", "4|")
		})
	}
}

// The checkpoint goes back with the database, as when both are on one virtual machine, so only the replica can tell.
func TestReplicaAheadOfARestoredDatabaseStopsIt(t *testing.T) {
	t.Parallel()
	for name, commits := range map[string]int64{"a shorter log": 0, "a longer log": 20} {
		t.Run(name, func(t *testing.T) {
			b, foz := newReplicaBed(t)
			foz.stop()
			restoreDatabase, restoreCache := b.model.backUp(), b.backUpCache()
			foz = b.run()
			b.inserts("a", 4, 6)
			foz.settle()
			foz.stop()
			restoreDatabase()
			restoreCache()
			b.inserts("other", 1, commits)
			for range 2 {
				b.run().stopsWith("the destination has changes up to LSN", "as after the source was restored")
			}
		})
	}
}

// Several commits share a block of the log, which is all that the replica notes of their LSNs.
func TestReplicaThatMissedNothingIsNoAlarm(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(b *replicaBed, loseCheckpoints func()){
		"a restart": func(*replicaBed, func()) {},
		"a crash":   func(_ *replicaBed, loseCheckpoints func()) { loseCheckpoints() },
		"a crash as the clocks change": func(b *replicaBed, loseCheckpoints func()) {
			loseCheckpoints()
			b.model.edit(func() { b.model.offset = -time.Hour })
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, foz := newReplicaBed(t)
			foz.stop()
			loseCheckpoints := b.backUpCache()
			foz = b.run()
			b.model.edit(func() { b.model.end, b.model.slots = cdc.LSN{Block: b.model.end.Block + 8}, 9 }) // a block for these three
			b.inserts("a", 4, 6)
			foz.settle()
			foz.stop()
			meanwhile(b, loseCheckpoints)
			b.inserts("a", 7, 7)
			foz = b.run()
			if foz.settle(); strings.Contains(foz.log.String(), "gap") || strings.Contains(foz.log.String(), "Going back") {
				t.Error("it has raised an alarm")
			}
		})
	}
}
