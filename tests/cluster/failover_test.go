package cluster

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/foz-stream/foz/tests/rig"
)

// copies has a topic under load, which one pipeline applies to PostgreSQL and another copies to a second topic.
type copies struct {
	*trio
	from, to string
	replica  replica
	load     *load
	groups   []string
	configs  []string
	running  []*rig.Process
}

func startCopies(t *testing.T) *copies {
	t.Helper()
	c := &copies{trio: useTrio(t), replica: newReplica(t), groups: []string{rig.Name("replica"), rig.Name("mirror")}}
	c.from, c.to = c.spreadTopic(), c.spreadTopic()
	c.load = startLoad(t, c.seeds, c.from)
	for i, out := range []string{c.replica.output(), output(c.to)} {
		c.configs = append(c.configs, connection(c.seeds)+input(c.from, c.groups[i], "session_timeout: 10s")+out)
		c.running = append(c.running, rig.Run(t, c.configs[i]))
	}
	c.waitWell()
	return c
}

// waitWell waits until both pipelines move in each partition, and are ready.
func (c *copies) waitWell() {
	c.t.Helper()
	waitFlowing(c.t, c.Kafka, c.from, c.groups...)
	for _, foz := range c.running {
		foz.WaitReady(http.StatusOK)
	}
}

// bringBack starts a broker, and gives it its partitions again.
func (c *copies) bringBack(id int32) {
	c.t.Helper()
	c.start(id)
	for _, topic := range []string{offsetsTopic, c.from, c.to} {
		c.waitInSync(topic, 3)
	}
	c.elect(kadm.ElectPreferredReplica, c.from, c.to)
	c.waitWell()
}

// check ends the load and the pipelines. The replica must have had each change once, and the topic at least once.
func (c *copies) check() {
	c.t.Helper()
	n := c.load.stop()
	for i, foz := range c.running {
		waitCommitted(c.t, c.Kafka, c.groups[i], c.from, n)
		foz.WaitReady(http.StatusOK)
		stopsQuietly(c.t, foz)
	}
	onceInOrder(c.t, c.replica.applied(c.t), n)
	inOrder(c.t, numbersOf(c.t, rig.KafkaAt(c.t, shared.brokers[c.coordinator()].Address).Read(c.to, n)), n)
}

func TestALeaderAndThenTheCoordinatorAreKilledUnderLoad(t *testing.T) {
	t.Parallel()
	c := startCopies(t)
	leader := (c.coordinator() + 1) % 3
	c.kill(leader)
	c.waitWell()
	c.bringBack(leader)

	c.kill(c.coordinator())
	c.waitWell()

	// A start with one seed down compares the commits with the new leaders' logs.
	for i, foz := range c.running {
		stopsQuietly(t, foz)
		c.running[i] = rig.Run(t, c.configs[i])
	}
	c.waitWell()
	c.check()
}

func TestALeaderThatWasReplacedUnawaresIsNoGap(t *testing.T) {
	t.Parallel()
	c := useTrio(t)
	old, next := (c.coordinator()+1)%3, (c.coordinator()+2)%3
	topic := c.topic("2", []int32{old, next, c.coordinator()})
	c.Produce(topic, series(0, 100)...)
	run := func(seed int32, r replica, onGap string) *rig.Process {
		return rig.Run(t, connection(shared.brokers[seed].Address)+input(topic, r.Name, "on_gap: "+onGap)+r.output())
	}
	replicas, running := map[string]replica{"stop": newReplica(t), "skip": newReplica(t)}, map[string]*rig.Process{}
	catchUp := func(n int) {
		t.Helper()
		for onGap, r := range replicas {
			waitCommitted(t, c.Kafka, r.Name, topic, n)
			running[onGap].WaitReady(http.StatusOK)
		}
	}
	for onGap, r := range replicas {
		running[onGap] = run(next, r, onGap)
	}
	catchUp(100)

	c.isolate(old)
	c.Kafka = rig.KafkaAt(t, shared.brokers[next].Address)
	c.Produce(topic, series(100, 200)...)
	catchUp(200)

	// The only seed says that it leads, and that the log ends at 100.
	for onGap, r := range replicas {
		stopsQuietly(t, running[onGap])
		running[onGap] = run(old, r, onGap)
	}
	c.Produce(topic, series(200, 300)...)
	catchUp(300)
	for onGap, r := range replicas {
		stopsQuietly(t, running[onGap])
		onceInOrder(t, r.applied(t), 300)
	}
	meta, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), newClient(t, shared.brokers[old].Address).SeedBrokers()[0])
	if rig.Check(t, err); len(meta.Brokers) != 3 {
		t.Fatal("the old leader has heard that it is out, so this test shows nothing")
	}
}

// kfake plays a coordinator that can't reach its followers.
func TestACoordinatorThatStoresNoCommitsIsNamed(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t)
	from, to := k.Topic(1), k.Topic(1)
	k.Produce(from, series(0, 100)...)
	fault := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.RequestTimedOut, Count: -1})
	foz := rig.Run(t, connection(k.Address)+input(from, from)+output(to))
	waitsFor(foz, "is not accepting commits")
	fault.Remove()
	k.WaitCommitted(from, from)
	foz.WaitReady(http.StatusOK)
	stopsQuietly(t, foz)
	onceInOrder(t, numbersOf(t, k.Read(to, 100)), 100)
}

// The group waits for a dead member's session to end, and the others can't commit meanwhile.
func TestALongRebalanceIsNotBlamedOnTheCoordinator(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	from, to := k.Topic(2), k.Topic(1)
	start := func() *rig.Process {
		return rig.Run(t, connection(k.Address)+input(from, from, "session_timeout: 35s", "rebalance_timeout: 35s")+output(to))
	}
	survivor := start()
	survivor.WaitLog("Reading topic")
	dead := start()
	dead.WaitLog("Reading topic")
	dead.Kill()
	start()
	for _, state := range []string{"PreparingRebalance", "Stable"} {
		rig.Eventually(t, func() error {
			k.Produce(from, series(0, 10)...) // so that a commit is due
			if groups, _ := k.Admin.DescribeGroups(t.Context(), from); groups[from].State != state {
				return errors.New("the group is not " + state)
			}
			return nil
		})
	}
	k.WaitCommitted(from, from)
	if strings.Contains(survivor.Log(), "is not accepting commits") {
		t.Fatal("it has blamed the coordinator")
	}
}
