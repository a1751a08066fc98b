# Copies orders, except test orders, to a partner's cluster. Orders with no customer
# go to the dead-letter topic orders-dlq on that cluster.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS:localhost:9092}" ]
  - label: partner
    seed_brokers: [ "${PARTNER_BROKERS:localhost:9092}" ]

input:
  kafka_franz:
    topics: [ shop.orders ]
    consumer_group: partner-feed

pipeline:
  processors:
    - label: check_order
      go_function:
        file: functions/check_order/process.go

output:
  kafka_franz:
    connection: partner
    topic: orders
