//go:build long

package debezium_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestReplicaEqualsSourceUnderOtherModes(t *testing.T) {
	forEach(t, fullSources, func(t *testing.T, s *source) {
		settings := s.advised(t)
		maps.Copy(settings, map[string]string{
			"time.precision.mode": "isostring", "hstore.handling.mode": "map", "bigint.unsigned.handling.mode": "long",
			"decimal.handling.mode": "precise", "value.converter.decimal.format": "NUMERIC",
		})
		s.leaveOut([]string{"'NaN in the"}) // the converter stops at the null that this becomes
		replicate(t, s, "other", settings, "declared")
	})
}

// It is not parallel, as it kills the worker that the tests share.
func TestReplicaSurvivesKillsOfFozAndConnect(t *testing.T) {
	for kind, newSource := range emptySources {
		t.Run(kind, func(t *testing.T) {
			t.Logf("RAPID_SEED=%d", rig.Seed())
			s, random := newSource(t), rig.Random(0)
			accounts := table{name: "accounts", columns: []column{{name: "n", declared: "integer"}, {name: "total", declared: "decimal(12,2)"}}}
			s.create(t, accounts)
			s.run(t, "insert into accounts values ('first', 0, 0)")
			settings := s.advised(t)
			maps.Copy(settings, map[string]string{"topic.creation.default.partitions": "4", "topic.creation.default.replication.factor": "1"})
			s.connect(t, settings)
			r := newReplica(t, s, "created")

			faults := []string{"Foz", "Foz", "Connect", "Connect", "neither"}
			for round, fault := range random.Perm(len(faults)) {
				for n := range 1000 {
					id, other := fmt.Sprintf("'%d'", random.IntN(200)), fmt.Sprintf("'%d'", random.IntN(200))
					s.run(t, [][]string{
						{"delete from accounts where id = " + id},
						{"delete from accounts where id = " + id, fmt.Sprintf("insert into accounts values (%s, %d, 0.01)", id, n)},
						{"delete from accounts where id = " + other, "update accounts set id = " + other + " where id = " + id},
						{fmt.Sprintf("update accounts set total = total + 0.01 where n %% 20 = %d", n%20)},
					}[random.IntN(4)]...)
					switch {
					case n != 500:
					case faults[fault] == "Foz":
						r.foz.Kill()
						r.foz = rig.Run(t, r.config)
					case faults[fault] == "Connect":
						s.connector.Crash(t)
					}
				}
				// Until the round's row has come, an equal replica may yet get changes that Connect sends again.
				s.run(t, fmt.Sprintf("insert into accounts (id) values ('round %d')", round))
				r.WaitFor(t, fmt.Sprintf("select count(*) from %s.accounts where id = 'round %d'", s.schema, round), "1")
				s.waitFor(t, func() error {
					if differences := r.differences(t, accounts); differences != nil {
						return errors.New(strings.Join(differences, "\n"))
					}
					return nil
				})
			}
		})
	}
}
