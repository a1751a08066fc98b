# Publishes the orders that are posted to /orders, keyed by their id. A caller
# gets 200 once its order is in Kafka. Benthos returns 502 for any failure,
# including malformed JSON and a missing id. The cause is in the log.
#
#   foz broker &
#   foz run config/http_to_kafka.yaml &
#   curl -i localhost:4195/orders -d '{"id":1,"total":"19.90"}'
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  http_server:
    path: /orders

pipeline:
  processors:
    - mapping: | # sets only metadata, so the value is unchanged
        meta kafka_key = {"id": this.id.not_null()}.string()
        meta op = "c"
        meta table = "orders"

output:
  kafka_franz:
    seed_brokers: [ "${BROKERS:localhost:9092}" ]
    topic: shop.orders
    metadata: # without this filter, the request's HTTP headers would become Kafka headers
      include_patterns: [ "^(op|table)$" ]
