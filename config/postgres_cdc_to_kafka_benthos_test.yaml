tests:
  - name: each event is published as it is
    input_batch:
      - content: '{"id":9007199254740993,"total":"0.10"}'
        metadata: { kafka_key: '{"id":9007199254740993}', op: u, schema: sales, table: orders }
      - content: ''
        metadata: { kafka_key: '{"id":1}', op: d, schema: sales, table: customers }
    output_batches:
      - - content_equals: '{"id":9007199254740993,"total":"0.10"}'
          metadata_equals: { schema: sales, table: orders }
        - bloblang: content() == ""
          metadata_equals: { table: customers, kafka_key: '{"id":1}' }
