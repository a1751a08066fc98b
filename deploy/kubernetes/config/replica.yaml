# Applies change events from Kafka to a PostgreSQL replica, through a Go function.
shutdown_timeout: 60s

kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS}" ]
    tls: { enabled: true }
    sasl:
      - mechanism: SCRAM-SHA-512
        username: ${KAFKA_USER}
        password: |- # a block scalar, so that the password can contain quotes and #
          ${KAFKA_PASSWORD}

input:
  kafka_franz:
    topics: [ erp.changes ]
    consumer_group: erp-replica
    instance_id: ${POD_NAME} # static membership: a quick restart causes no rebalance

pipeline:
  processors:
    - label: add_source
      go_function:
        code: |
          package main

          import (
            "github.com/tidwall/sjson"
            "go.uber.org/zap"
          )

          func process(value, key string, headers map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
            if value == "" { // a delete: pass it on
              return []ProcessResult{{Key: key}}, nil
            }
            value, err := sjson.Set(value, "source_table", headers["schema"]+"."+headers["table"])
            return []ProcessResult{{Value: value, Key: key}}, err
          }

output:
  postgres:
    dsn: ${PG_DSN}
