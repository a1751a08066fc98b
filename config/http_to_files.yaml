# Writes the events that are posted to /events to a new file every five minutes.
# A caller gets 200 once its event is on disk.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  http_server:
    path: /events

pipeline:
  processors:
    - mapping: |
        root.type = @Type.or("unknown")
        root.event = this

output:
  file_roll:
    directory: ${LAKE:foz-lake}
    prefix: events/
