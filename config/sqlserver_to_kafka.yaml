# Publishes SQL Server's changes to one Kafka topic. The checkpoint is stored in
# Kafka too, so the container needs no disk.
kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS:localhost:9092}" ]

input:
  sqlserver_cdc:
    dsn: ${SQLSERVER_DSN:sqlserver://localhost?database=erp}
    tables: [ dbo.Customers, dbo.Orders ]
    checkpoint_cache: checkpoints

pipeline:
  processors:
    - mapping: meta source = "erp"

output:
  kafka_franz:
    topic: erp.changes

cache_resources:
  - label: checkpoints
    kafka_franz:
      topic: foz.checkpoints
