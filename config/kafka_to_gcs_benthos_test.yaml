tests:
  - name: a row keeps its digits, and a delete becomes one
    input_batch:
      - content: '{"id":9007199254740993,"total":12345678901234567.89}'
        metadata: { op: c }
      - content: ''
        metadata: { op: d, kafka_key: '{"id":9007199254740993}' }
    output_batches:
      - - content_equals: '{"_op":"c","id":9007199254740993,"total":12345678901234567.89}'
        - content_equals: '{"_op":"d","id":9007199254740993}'
