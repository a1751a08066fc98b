# Publishes PostgreSQL's changes to Kafka, with one topic for each table.
input:
  postgres_cdc:
    dsn: ${SOURCE_DSN:postgres://localhost/shop}
    tables: [ sales.customers, sales.orders ]

pipeline:
  processors:
    - mapping: meta topic = "shop.%s.%s".format(@schema, @table)

output:
  kafka_franz:
    seed_brokers: [ "${BROKERS:localhost:9092}" ]
    topic: ${! @topic }
