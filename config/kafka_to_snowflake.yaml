# Applies change events from Kafka to Snowflake, with soft deletes. Rows that a
# table can't store go to a dead-letter topic.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS:localhost:9092}" ]

input:
  kafka_franz:
    topics: [ erp.changes ]
    consumer_group: erp-warehouse

pipeline:
  processors:
    - label: add_source
      go_function:
        file: functions/add_source/process.go

output:
  snowflake:
    account: ${SNOWFLAKE_ACCOUNT:myorg-myaccount}
    user: ${SNOWFLAKE_USER:FOZ}
    private_key_file: ${SNOWFLAKE_KEY_FILE:rsa_key.p8}
    role: FOZ
    warehouse: LOADING
    database: ERP
    deletes: soft
    on_error: dlq
    dlq: dead_letters

output_resources:
  - label: dead_letters
    kafka_franz:
      topic: erp.changes-dlq
