package cluster

import (
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/foz-stream/foz/tests/rig"
)

// forked is a pipeline whose topic loses offsets 100 to 199.
type forked struct {
	topic, output string
	foz           *rig.Process
}

func TestAnUncleanElectionStopsFoz(t *testing.T) {
	t.Parallel()
	c := useTrio(t)
	// The groups' offsets outlive the election.
	leader, follower := (c.coordinator()+1)%3, (c.coordinator()+2)%3
	run := func(t *testing.T, f *forked, fields ...string) *rig.Process {
		return rig.Run(t, connection(c.seeds)+input(f.topic, f.topic, fields...)+f.output)
	}
	var all []*forked
	var topics []string
	pipeline := func(output string) *forked {
		f := &forked{topic: c.topic("1", []int32{leader, follower}), output: output}
		c.Produce(f.topic, series(0, 100)...)
		f.foz = run(t, f)
		all, topics = append(all, f), append(topics, f.topic)
		return f
	}
	mirror := func() string { return output(c.topic("1", []int32{c.coordinator()})) }
	accepting, unharmed := newReplica(t), newReplica(t)
	running, runningMirror := pipeline(accepting.output()), pipeline(mirror())
	down, downMirror := pipeline(newReplica(t).output()), pipeline(mirror())
	overtaken, overtakenMirror := pipeline(newReplica(t).output()), pipeline(mirror())
	behind := pipeline(unharmed.output())
	waitCommitted(t, c.Kafka, behind.topic, behind.topic, 100)
	stopsQuietly(t, behind.foz)

	c.kill(follower)
	for _, f := range all {
		if c.Produce(f.topic, series(100, 200)...); f != behind {
			waitCommitted(t, c.Kafka, f.topic, f.topic, 200)
		}
	}
	for _, f := range []*forked{down, downMirror, overtaken, overtakenMirror} {
		f.foz.WaitReady(http.StatusOK)
		stopsQuietly(t, f.foz)
	}
	c.kill(leader)
	running.foz.WaitReady(http.StatusServiceUnavailable, running.topic, "has no leader")
	c.start(follower)
	c.elect(kadm.ElectLiveReplica, topics...)
	for _, topic := range topics {
		c.waitInSync(topic, 1)
	}

	t.Run("while it runs, and at the next start", func(t *testing.T) {
		for _, f := range []*forked{running, runningMirror} {
			f.foz.StopsWith("offsets 100 to 199 were read, but the cluster has lost them", "unclean leader election", "on_gap: skip")
			run(t, f).StopsWith("up to offset 199, but the log ends at 100", "on_gap: skip")
		}
	})
	t.Run("while it is down", func(t *testing.T) {
		for _, f := range []*forked{down, downMirror} {
			run(t, f).StopsWith("up to offset 199, but the log ends at 100", "unclean leader election", "on_gap: skip")
		}
	})
	t.Run("while it is down, and the log grows past its offset", func(t *testing.T) {
		for _, f := range []*forked{overtaken, overtakenMirror} {
			c.Produce(f.topic, series(1000, 1150)...)
			run(t, f).StopsWith("up to offset 199, but the log now has another record there", "unclean leader election", "on_gap: skip")
		}
	})
	t.Run("until the gap is accepted", func(t *testing.T) {
		c.Produce(running.topic, series(1000, 1050)...)
		foz := run(t, running, "on_gap: skip")
		accepting.WaitFor(t, "select count(*) from t where n >= 1000", "50")
		waitCommitted(t, c.Kafka, running.topic, running.topic, 150)
		foz.Stop()
		foz = run(t, running)
		c.Produce(running.topic, series(1050, 1100)...)
		accepting.WaitFor(t, "select count(*) from t where n >= 1050", "50")
		stopsQuietly(t, foz)
	})
	t.Run("unless it had read none of what was lost", func(t *testing.T) {
		c.Produce(behind.topic, series(100, 150)...)
		foz := run(t, behind)
		unharmed.waitApplied(t, 150)
		stopsQuietly(t, foz)
		onceInOrder(t, unharmed.applied(t), 150)
	})
}
