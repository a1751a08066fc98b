package debezium_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestReplicaEqualsSourceUnderDefaultSettings(t *testing.T) {
	forEach(t, fullSources, func(t *testing.T, s *source) { replicate(t, s, "default", nil, "created", "declared") })
}

func TestReplicaEqualsSourceUnderAdvisedSettings(t *testing.T) {
	forEach(t, fullSources, func(t *testing.T, s *source) { replicate(t, s, "advised", s.advised(t), "created", "declared") })
}

func TestReplicaEqualsSourceWithoutSchemas(t *testing.T) {
	forEach(t, fullSources, func(t *testing.T, s *source) {
		replicate(t, s, "schemaless", s.advised(t, "Without a schema"), "declared")
	})
}

// The stand-in for Confluent's converter has no setting that keeps nulls.
func TestReplicaEqualsSourceThroughAvro(t *testing.T) {
	forEach(t, fullSources, func(t *testing.T, s *source) {
		s.registry = rig.NewRegistry(t).URL()
		settings := s.advised(t, "With a schema registry")
		for _, part := range []string{"key", "value"} {
			settings[part+".converter"], settings[part+".converter.schema.registry.url"] = "foz.AvroConverter", s.registry
		}
		replicate(t, s, "avro", settings, "created")
	})
}

func forEach(t *testing.T, sources map[string]func(*testing.T) *source, test func(*testing.T, *source)) {
	t.Parallel()
	for kind, newSource := range sources {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, newSource(t))
		})
	}
}

// stoppers are parts of the statements at whose rows the advised connector stops, where it would otherwise send null.
var stoppers = map[string][]string{
	"PostgreSQL": {"'{010}'", "'{NaN}'", "update large set n = 1"},
}

func (s *source) leaveOut(parts []string) {
	for _, part := range parts {
		has := func(statement string) bool { return strings.Contains(statement, part) }
		s.rows, s.changes = slices.DeleteFunc(s.rows, has), slices.DeleteFunc(s.changes, has)
	}
}

// replicate compares replicas with the source after the snapshot, and again after the stream.
func replicate(t *testing.T, s *source, name string, settings map[string]string, tables ...string) {
	if name == "advised" || name == "avro" {
		s.leaveOut(stoppers[s.kind])
	} else if settings != nil { // or the first value that stops the connector would hide the rest
		settings["event.converting.failure.handling.mode"] = "warn"
	}
	s.run(t, s.rows...)
	if settings["snapshot.fetch.size"] != "" { // MySQL's driver then fails at a vector
		s.run(t, "delete from kinds where a_vector_3 is not null")
	}
	s.connect(t, settings)
	var replicas []*replica
	for _, how := range tables {
		replicas = append(replicas, newReplica(t, s, how))
	}
	compare := func(phase string) {
		// A topic is in order, so a table that has its last row has all before it.
		last := quoted("end of " + phase)
		for _, table := range s.tables {
			if table.name == "defaults" { // a row with the default may be refused
				s.Exec(t, fmt.Sprintf("insert into defaults values (%s, 1)", last))
			} else {
				s.Exec(t, fmt.Sprintf("insert into %s (id) values (%s)", table.name, last))
			}
		}
		for _, r := range replicas {
			var differences []string
			for _, table := range s.tables {
				s.waitFor(t, func() error {
					return r.Has(fmt.Sprintf("select count(*) from %s.%s where id = %s", s.schema, table.name, last), "1")
				})
				differences = append(differences, r.differences(t, table)...)
			}
			wantDifferences(t, differences, s.kind, name, strings.Replace(name, "avro", "advised", 1), r.tables, phase)
		}
	}
	compare("snapshot")
	s.run(t, s.changes...)
	compare("stream")
}
