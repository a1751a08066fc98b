# Keeps a search index in step with a table. Each key is one document, which a delete removes.
# A truncate has no key, so it goes to the dead-letter queue and its table's documents stay.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS:localhost:9092}" ]

input:
  kafka_franz:
    topics: [ erp.changes ]
    consumer_group: erp-search

pipeline:
  processors:
    - label: add_source
      go_function:
        file: functions/add_source/process.go

output:
  elasticsearch:
    urls: [ "${ELASTICSEARCH_URLS:http://localhost:9200}" ]
    api_key: "${ELASTICSEARCH_API_KEY:}"
    index: erp-${! @schema.lowercase() }-${! @table.lowercase() }
    id: ${! @kafka_key }
    deletes: true
    on_error: dlq
    dlq: refused

output_resources:
  - label: refused
    kafka_franz:
      topic: erp.search-refused
