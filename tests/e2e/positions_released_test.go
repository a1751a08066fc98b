package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/foz-stream/foz/tests/rig"
)

// releasedPipelines are those whose positions are in the samples, by consumer group. Each read
// rows 1 to 4 of topic erp.changes. Their outputs have the three kinds of name.
func releasedPipelines(b *changeBed) map[string]string {
	inner := func(fields ...string) string {
		output, _, _ := strings.Cut(strings.TrimPrefix(b.output(fields...), "output: "), "\n")
		return output
	}
	input := func(group string) string {
		return fmt.Sprintf("input: {kafka_franz: {topics: [erp.changes], consumer_group: %s, commit_period: 100ms}}\n", group)
	}
	return map[string]string{
		"alone": input("alone") + "output: " + inner(),
		"routed": input("routed") + fmt.Sprintf("output: {switch: {cases: [{check: '@kafka_offset %% 2 == 0', output: %s}, output: {label: odd, %s]}}",
			inner("table: even"), inner("table: odd")[1:]),
	}
}

// The release was killed before its last commit, so what it had stored must be skipped, and raise no alarm.
func TestPositionsOfTheLastReleaseAreRead(t *testing.T) {
	eachTarget(t, func(t *testing.T, b *changeBed) {
		b.Kafka, b.topic = rig.FakeKafka(t), "erp.changes"
		b.CreateTopic(b.topic, 1)
		topics, err := b.Admin.ListTopics(t.Context(), b.topic)
		rig.Check(t, err)
		_, target, _ := strings.Cut(t.Name(), "/")
		sample, err := os.ReadFile("testdata/released/6b38d8c/positions_" + target + ".sql")
		rig.Check(t, err)
		b.sql.Exec(t, regexp.MustCompile(`[0-9a-f]{32}`).ReplaceAllString(string(sample), fmt.Sprintf("%x", [16]byte(topics[b.topic].ID))))
		b.sql.Exec(t, "create table even (id int primary key, v text); create table odd (id int primary key, v text)")
		b.sendRange("sent", 1, 6)

		for group, config := range releasedPipelines(b) {
			var commit kadm.Offsets
			commit.Add(kadm.Offset{Topic: b.topic, At: 1, Metadata: "foz-e5c4ca5844eeed572fa309aef37b8522"}) // its member id
			rig.Check(t, b.Admin.CommitAllOffsets(t.Context(), group, commit))
			foz := kafkaRun(t, b.Kafka, config)
			b.WaitCommitted(group, b.topic)
			stopsQuietly(t, foz)
		}
		for table, want := range map[string]string{"t": "5|6", "even": "5|5", "odd": "6|6"} {
			rig.Check(t, b.sql.Has("select min(id), max(id) from "+table, want))
		}
	})
}
