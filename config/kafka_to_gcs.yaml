# Writes every change to orders to a data lake, as sorted, Hive-partitioned Parquet.
# It authenticates with Google's Application Default Credentials.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  kafka_franz:
    seed_brokers: [ "${BROKERS:localhost:9092}" ]
    topics: [ erp.orders ]
    consumer_group: orders-lake

pipeline:
  processors:
    - mapping: | # a delete has no value, so use its key as the row
        root = if content() == "" { @kafka_key.parse_json(use_number: true) } else { this }
        root._op = @op

output:
  gcs_roll:
    bucket: ${BUCKET:lake}
    prefix: erp/orders/
    name_template: 'day={{ now | date "2006-01-02" }}/part_{{ now | date "20060102T150405Z" }}.parquet'
    format: parquet
    columns: { id: bigint, total: "decimal(20,2)", placed_at: timestamptz }
    sort_columns: [ id ]
