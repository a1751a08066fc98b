tests:
  - name: only real orders with a customer, and deletes, go on
    input_batch:
      - content: '{"id":1,"customer_id":7}'
      - content: '{"id":2,"customer_id":7,"test":true}'
      - content: '{"id":3}'
      - content: ''
        key: '{"id":4}'
    output_batches:
      - - content_equals: '{"id":1,"customer_id":7}'
        - content_equals: ''
          key_equals: '{"id":4}'
    dead_letters:
      - content_equals: '{"id":3}'
