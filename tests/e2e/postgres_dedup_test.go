package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

const pgPlain = "create table t (id int primary key, v text)"

func TestPostgresDedupKeepsPipelinesAndOutputsApart(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "")
	b.sendRows("sent", 1, 2)
	const both = "output: {broker: {outputs: [postgres: {dsn: %q, table: a}, postgres: {dsn: %[1]q, table: b, batching: {period: 500ms}}]}}"
	foz := kafkaRun(t, b.Kafka, kafkaInput(b.topic), fmt.Sprintf(both, b.db.DSN))
	b.want("select count(*) from a natural join b", "2")

	b.rewind(foz)
	b.run("table: c")
	b.want("select count(*) from c", "2")

	b.db.Exec(t, "truncate c")
	kafkaRun(t, b.Kafka, strings.Replace(kafkaInput(b.topic), "consumer_group: ", "consumer_group: other_", 1), b.output("table: c"))
	b.db.WaitFor(t, "select count(*) from c", "2")
}

func TestPostgresDedupIsNotInheritedByAnotherCaseOfASwitch(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	b.sendRows("sent", 1, 2, 3)
	const only = `output: {switch: {cases: [{check: '@kafka_key.parse_json().id == %d', output: {postgres: {dsn: %q}}}, output: {drop: {}}]}}`
	foz := kafkaRun(t, b.Kafka, kafkaInput(b.topic), fmt.Sprintf(only, 3, b.db.DSN))
	b.want("select id from t", "3")

	b.rewind(foz)
	kafkaRun(t, b.Kafka, kafkaInput(b.topic), fmt.Sprintf(only, 1, b.db.DSN))
	b.want("select id from t order by id", "1", "3")
}

// The second message of a record blocks the partition, and Foz is killed meanwhile.
func TestPostgresDedupResumesInsideARecord(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, "create table t (id int primary key constraint not_yet check (id <> 2), v text)")
	b.send(rig.Record("", `[{"id":1,"v":"sent"},{"id":2,"v":"sent"},{"id":3,"v":"sent"}]`))
	start := func() *rig.Process {
		return kafkaRun(t, b.Kafka, kafkaInput(b.topic, "instance_id: only"),
			"pipeline: {processors: [unarchive: {format: json_array}, split: {size: 1}]}", b.output("table: t", "batching: {count: 1}"))
	}
	foz := start()
	foz.WaitLog("not_yet")
	foz.Kill()
	b.db.Exec(t, "update t set v = 'edited'; alter table t drop constraint not_yet")
	start()
	b.want("select * from t order by id", "1|edited", "2|sent", "3|sent")
}

func TestPostgresDedupSkipsNothingNewWhenProcessorsReorder(t *testing.T) {
	t.Parallel()
	b := pgNewBed(t, 1, pgPlain)
	b.sendRows("sent", 1, 2, 3, 4, 5, 6)
	start := func() *rig.Process {
		return kafkaRun(t, b.Kafka, kafkaInput(b.topic),
			"pipeline: {processors: [group_by_value: {value: '${! @kafka_offset % 2 }'}]}", b.output("batching: {count: 1}"))
	}
	foz := start()
	b.want("select count(*) from t", "6")
	b.db.WaitFor(t, `select max("offset") from _foz_positions`, "6")
	b.rewind(foz)
	b.db.Exec(t, "truncate t")
	start()
	b.want("select count(*) from t", "0")
}

func TestPostgresStoresNoPositionsWithoutDedup(t *testing.T) {
	t.Parallel()
	for name, config := range map[string][2]string{
		"by choice":             {"fence: false", ""},
		"a processor may merge": {"table: t", "pipeline: {processors: [archive: {format: lines}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := pgNewBed(t, 1, pgPlain)
			b.sendRows("sent", 1)
			kafkaRun(t, b.Kafka, kafkaInput(b.topic), config[1], b.output(config[0]))
			b.want("select count(*), to_regclass('_foz_positions') from t", "1|<null>")
		})
	}
}
