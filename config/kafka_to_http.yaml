# Posts each order to a partner's API. Eight orders are sent in parallel, and the changes
# of each order stay in sequence. Orders that the API refuses go to the dead-letter topic
# shop.orders-dlq.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS:localhost:9092}" ]

input:
  kafka_franz:
    topics: [ shop.orders ]
    consumer_group: partner-api
    max_batch_count: 100 # a crash repeats about one batch

pipeline:
  processors:
    # A delete has no value, so the id comes from the key.
    - mapping: |
        meta order_id = @kafka_key.parse_json(use_number: true).id.not_null().string()

output:
  http_post:
    url: ${API_URL:http://localhost:8080}/orders/${! @order_id }
    bearer_token: ${API_TOKEN:example}
    headers:
      Idempotency-Key: ${! @kafka_topic }-${! @kafka_partition }-${! @kafka_offset }
    workers: 8
    on_error: dlq
    dlq: refused

output_resources:
  - label: refused
    kafka_franz:
      topic: shop.orders-dlq
