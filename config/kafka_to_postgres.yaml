# Applies change events from Kafka to a PostgreSQL replica, through a Go function.
# `make demo` runs it.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS:localhost:9092}" ]

input:
  kafka_franz:
    topics: [ erp.changes ]
    consumer_group: erp-replica

pipeline:
  processors:
    - label: add_source
      go_function:
        file: functions/add_source/process.go

output:
  postgres:
    dsn: ${PG_DSN:postgres://localhost/replica}
