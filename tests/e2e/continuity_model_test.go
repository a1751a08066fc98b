package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// ordeal is a pipeline from a source that fails over, direct or through a topic, into a replica that gets restored.
type ordeal struct {
	*cdcBed
	*rand.Rand
	cluster *rig.Cluster
	kafka   *rig.Kafka // nil if direct
	topic   string
	// stages are the pipeline's processes, the one that writes the replica last.
	configs []string
	stages  []*rig.Process
	restore func()
	version int
	// harmed is set once a fault may have made a gap that can't be closed.
	harmed bool
}

const ordealRows = "select id, v from t order by id"

// After any run of faults the replica equals the source, or a process says why it doesn't.
func TestACopyIsRightOrFozSaysThatItIsNot(t *testing.T) {
	t.Parallel()
	for run := range uint64(6) { // enough to meet each harmful fault
		seed := 6*rig.Seed() + run
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			o := newOrdeal(t, seed)
			harmless := []func(){o.kill, o.failOver}
			harmful := []func(){o.failOverWithLoss}
			if o.kafka == nil {
				harmful = append(harmful, o.restoreReplica)
			} else {
				harmless = append(harmless, o.restoreReplica, o.expireOffsets)
				harmful = append(harmful, o.restoreAfterRetention, o.expireAfterRetention)
			}
			o.Shuffle(len(harmless), func(i, j int) { harmless[i], harmless[j] = harmless[j], harmless[i] })
			for _, fault := range append(harmless, harmful[int(seed/2)%len(harmful)]) {
				o.write()
				fault()
				o.write()
				if !o.settle() {
					return
				}
			}
		})
	}
}

func newOrdeal(t *testing.T, seed uint64) *ordeal {
	o := &ordeal{Rand: rand.New(rand.NewPCG(seed, 0)), cluster: rig.NewCluster(t)}
	o.cdcBed = cdcNewBedIn(t, o.cluster.Database(), pgPlain)
	o.configs = []string{o.input("t") + o.output()}
	if seed%2 == 1 {
		o.kafka = rig.NewKafka(t)
		o.topic = o.kafka.Topic(3)
		connection := fmt.Sprintf("kafka_connections: [{label: default, seed_brokers: [%q]}]\n", o.kafka.Address)
		o.configs = []string{connection + o.input("t") + kafkaOutput(o.topic), connection + kafkaInput(o.topic, "session_timeout: 2s") + o.output()}
	}
	o.write()
	for _, config := range o.configs {
		o.stages = append(o.stages, rig.Run(t, config))
	}
	o.settle()
	o.restore = backUp(t, o.replica.Querier)
	return o
}

// write makes changes that each leave a trace: a row that no later one touches.
func (o *ordeal) write() {
	for range 1 + o.IntN(5) {
		o.version++
		o.source.Exec(o.t, fmt.Sprintf(`insert into t select id, '%d' from generate_series(%d, %d) as id on conflict (id) do update set v = excluded.v;
			delete from t where id = %d; insert into t values (1000 + %[1]d, 'trace')`, o.version, 1+o.IntN(40), 40+o.IntN(40), o.IntN(80)))
	}
}

func (o *ordeal) writer() int { return len(o.stages) - 1 }

func (o *ordeal) start(stage int) { o.stages[stage] = rig.Run(o.t, o.configs[stage]) }

// maybeDown does work while a stage is killed, stopped or left running.
func (o *ordeal) maybeDown(stage int, work func()) { o.down(stage, o.IntN(3), true, work) }

func (o *ordeal) down(stage, how int, mayKill bool, work func()) {
	switch {
	case how == 0:
		work()
		return
	case how == 1 && mayKill:
		o.stages[stage].Kill()
	default:
		o.stages[stage].Stop()
	}
	work()
	o.start(stage)
}

func (o *ordeal) kill() {
	o.t.Log("kill -9")
	stage := o.IntN(len(o.stages))
	o.stages[stage].Kill()
	o.write()
	o.start(stage)
}

func (o *ordeal) failOver() {
	o.t.Log("failover")
	o.cluster.SyncSlots()
	// A topic can't tell a publisher that was killed what it had sent.
	o.down(0, o.IntN(3), o.kafka == nil, func() {
		o.cluster.SyncSlots()
		o.cluster.FailOver()
	})
}

func (o *ordeal) failOverWithLoss() {
	o.t.Log("failover to a standby that lags")
	o.cluster.SyncSlots()
	o.cluster.Pause()
	o.write()
	o.settle()
	o.harmed = true
	o.maybeDown(0, func() { o.cluster.FailOver() })
}

func (o *ordeal) restoreReplica() {
	o.t.Log("the replica is restored")
	o.settle()
	o.harmed = o.harmed || o.kafka == nil
	o.maybeDown(o.writer(), o.restore)
}

func (o *ordeal) expireOffsets() {
	o.t.Log("the offsets expire")
	o.stages[o.writer()].Kill()
	expire(o.t, o.kafka, o.topic)
	o.write()
	o.start(o.writer())
}

// retention removes all that the topic has, once the publisher has caught up.
func (o *ordeal) retention() {
	o.harmed = true
	o.confirmed()
	ends, err := o.kafka.Admin.ListEndOffsets(o.t.Context(), o.topic)
	rig.Check(o.t, err)
	_, err = o.kafka.Admin.DeleteRecords(o.t.Context(), ends.Offsets())
	rig.Check(o.t, err)
}

func (o *ordeal) restoreAfterRetention() {
	o.settle()
	o.retention()
	o.restoreReplica()
}

func (o *ordeal) expireAfterRetention() {
	o.t.Log("the offsets expire, and retention passes the replica")
	o.stages[o.writer()].Stop()
	expire(o.t, o.kafka, o.topic)
	o.write()
	o.retention()
	o.start(o.writer())
}

// settle waits until the replica is right, or reports false once Foz has rightly said that it is not.
func (o *ordeal) settle() (right bool) {
	o.t.Helper()
	want := o.source.Exec(o.t, ordealRows)
	rig.Eventually(o.t, func() error {
		differs := o.replica.Has(ordealRows, want...)
		i := slices.IndexFunc(o.stages, func(foz *rig.Process) bool {
			status, _ := foz.Get("/ready")
			return status != http.StatusOK && (strings.Contains(foz.Log(), "has stopped at a gap") || strings.Contains(foz.Log(), "To start over"))
		})
		if i >= 0 && !o.harmed {
			o.t.Fatalf("a false alarm:\n%s", o.stages[i].Log())
		}
		if right = differs == nil && i < 0; right || i >= 0 {
			return nil
		}
		return differs
	})
	return right
}
