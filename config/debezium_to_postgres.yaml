# Applies Debezium's topics to a PostgreSQL replica. See docs/debezium.md for the connector's settings.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS:localhost:9092}" ]

input:
  kafka_franz:
    # Debezium writes one topic per table, each starting with the connector's topic.prefix. SQL Server's have the database too.
    topics: [ '^erp(\.[^.]+){2,3}$' ]
    regexp_topics: true
    consumer_group: erp-debezium-replica

pipeline:
  processors:
    - debezium: {}

output:
  postgres:
    dsn: ${PG_DSN:postgres://localhost/replica}
