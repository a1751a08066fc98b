tests:
  - name: an event gets its type
    input_batch:
      - content: '{"id":9007199254740993}'
        metadata: { Type: click }
    output_batches:
      - - content_equals: '{"event":{"id":9007199254740993},"type":"click"}'

  - name: broken JSON is an error, for which the caller gets no 200
    input_batch:
      - content: '{"id":'
    output_batches:
      - - bloblang: errored()
