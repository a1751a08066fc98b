tests:
  - name: a row gains a field, and keeps its digits, key and headers
    input_batch:
      - content: '{"Id":9007199254740993,"Total":12345678901234567.89}'
        metadata: { kafka_key: '{"Id":9007199254740993}', op: c, schema: dbo, table: Orders }
    output_batches:
      - - content_equals: '{"Id":9007199254740993,"Total":12345678901234567.89,"source_table":"dbo.Orders"}'
          metadata_equals: { kafka_key: '{"Id":9007199254740993}', op: c, table: Orders }

  - name: a delete passes
    input_batch:
      - content: ''
        metadata: { kafka_key: '{"Id":1}', op: d, schema: dbo, table: Orders }
    output_batches:
      - - bloblang: content() == "" && !errored()
          metadata_equals: { kafka_key: '{"Id":1}', op: d }

  - name: broken JSON is an error
    input_batch:
      - content: '{"Id":'
    output_batches:
      - - bloblang: error().contains("not a JSON object")
