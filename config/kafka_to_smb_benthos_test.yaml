tests:
  - name: the card number and deletes stay behind
    input_batch:
      - content: '{"card":"4111111111111111","id":7,"total":19.90}'
      - content: ''
    output_batches:
      - - content_equals: '{"id":7,"total":19.90}'
