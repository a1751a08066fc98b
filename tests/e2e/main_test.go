// Package e2e tests the built binary against servers that the tests start.
package e2e

import (
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
