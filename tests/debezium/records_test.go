package debezium_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

var orders = table{name: "orders", columns: []column{{name: "total", declared: "decimal(6,2)"}}}

// The example reads only the tables' topics. A second Foz reads all that the connector writes.
func TestOnlyChangesReachTheReplica(t *testing.T) {
	forEach(t, emptySources, func(t *testing.T, s *source) {
		s.create(t, orders)
		s.run(t, "insert into orders values ('a', 1.5), ('b', 2.5)")
		s.connect(t, map[string]string{"heartbeat.interval.ms": "500", "provide.transaction.metadata": "true"})
		notices := map[string]string{"heartbeat": "__debezium-heartbeat." + s.prefix, "transaction": s.prefix + ".transaction"}
		if s.kind == "MySQL" {
			notices["schema_change"] = s.prefix
		} else {
			notices["message"] = s.prefix + ".message"
			s.run(t, "select pg_logical_emit_message(true, 'audit', 'hello')")
		}
		s.run(t, "delete from orders where id = 'a'", "alter table orders add due date", "insert into orders values ('c', 3.5, '2031-01-02')")
		for _, topic := range notices {
			s.waitForRecords(t, topic)
		}

		text, err := os.ReadFile(filepath.Join(rig.Root(), "config", "debezium_to_postgres.yaml"))
		rig.Check(t, err)
		example := strings.ReplaceAll(string(text), "erp", s.prefix)
		everything := strings.NewReplacer("^"+s.prefix+`(\.[^.]+){2,3}$`, ".*"+s.prefix+".*", "-replica", "-everything").Replace(example) + "metrics: { prometheus: {} }"
		var foz *rig.Process
		for _, config := range []string{example, everything} {
			db := rig.NewDatabase(t)
			foz = rig.Run(t, config, "BROKERS="+rig.NewKafka(t).Address, "PG_DSN="+db.DSN)
			db.WaitFor(t, "select * from "+s.schema+".orders order by id", "b|2.50|<null>", "c|3.50|2031-01-02")
		}
		foz.WaitMetric(1, "foz_dropped", `reason="tombstone"`)
		for reason := range notices {
			rig.Eventually(t, func() error {
				if foz.Metric("foz_dropped", fmt.Sprintf("reason=%q", reason)) == 0 {
					return fmt.Errorf("no %s is counted as dropped", reason)
				}
				return nil
			})
		}
		foz.WaitReady(200)
	})
}
