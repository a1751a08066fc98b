package e2e

import (
	"fmt"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestRetentionThatPassesAPartitionWhichWasEmptyStopsFoz(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	quiet := b.Topic(1)
	run := func() *rig.Process {
		return kafkaRun(t, b.Kafka, fmt.Sprintf("input: {kafka_franz: {topics: [%s, %s], consumer_group: %[1]s}}", b.topic, quiet), b.output())
	}
	foz := run()
	foz.WaitLog("Reading topic " + quiet)
	foz.Stop()
	b.Produce(quiet, rowEvents("sent", 1, 50)...)
	kafkaTrim(t, b.Kafka, quiet, 40)
	run().StopsWith("offsets 0 to 39 were removed")
}

func TestLatestIsOnlyForAGroupsFirstStart(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*testing.T, *changeBed){
		"partitions are added": func(_ *testing.T, b *changeBed) { b.GrowTopic(b.topic, 4) },
		"and the offsets expire": func(t *testing.T, b *changeBed) {
			b.GrowTopic(b.topic, 4)
			expire(t, b.Kafka, b.topic)
		},
		"the topic is made again": func(_ *testing.T, b *changeBed) {
			b.DeleteTopic(b.topic)
			b.CreateTopic(b.topic, 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := pgNewBed(t, 2, pgPlain).changeBed
			b.sendRange("early", 101, 120)
			foz := b.runWith("start_offset: latest")
			foz.WaitLog("Reading topic")
			b.sendRange("sent", 1, 10)
			b.want(countRows, "10")
			foz.Stop()

			meanwhile(t, b)
			b.sendRange("sent", 11, 60)
			b.runWith("start_offset: latest")
			b.want("select v, count(*) from t group by v", "sent|60")
		})
	}
}

// The last release stored positions, and no notes.
func TestABackupFromBeforeTheUpgradeIsRefilled(t *testing.T) {
	eachTarget(t, func(t *testing.T, b *changeBed) {
		foz, restore := restorable(t, b)
		foz.Stop()
		restore()
		b.sql.Exec(t, "delete from _foz_positions where output <> 'output'")
		foz = b.runWith("")
		foz.WaitLog("Going back", "from offset 200 to 99")
		b.sql.WaitFor(t, countRows, "200")
		foz.Stop()
		foz = b.runWith("")
		b.sendRange("sent", 201, 201)
		b.want(countRows, "201")
		stopsQuietly(t, foz)
	})
}
