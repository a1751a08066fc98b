// Package cluster tests the built binary against what only Apache Kafka itself shows:
// elections, authentication and ACLs, transactions and compaction, and its Java clients.
package cluster

import (
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
