// Package kafka adds the top-level kafka_connections list to a Benthos
// distribution. Without it, each Kafka component names its own brokers.
package kafka

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/client/kafka"
)

// ConnectionsField is the field to add to the schema that is given to
// [service.CLIOptSetMainSchemaFrom].
func ConnectionsField() *service.ConfigField { return kafka.ConnectionsField() }

// LoadConnections makes the list known to components. Call it from
// [service.CLIOptOnConfigParse].
func LoadConnections(conf *service.ParsedConfig) error {
	return kafka.LoadConnections(conf, conf.Resources())
}
