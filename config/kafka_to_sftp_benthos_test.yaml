tests:
  - name: only shipped orders go on, as they are
    input_batch:
      - content: '{"status":"new","id":1}'
      - content: '{"status":"shipped","id":2,"total":1.50}'
      - content: ''
    output_batches:
      - - content_equals: '{"status":"shipped","id":2,"total":1.50}'
