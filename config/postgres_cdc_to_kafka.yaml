# Publishes PostgreSQL's changes to Kafka, with one topic for each table.
input:
  postgres_cdc:
    dsn: ${SOURCE_DSN:postgres://localhost/shop}
    tables: [ sales.customers, sales.orders ]

output:
  kafka_franz:
    seed_brokers: [ "${BROKERS:localhost:9092}" ]
    topic: shop.${! @schema }.${! @table }
